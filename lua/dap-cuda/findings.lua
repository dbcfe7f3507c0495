-- The faults and findings of the last run, with their related places, as a quickfix list.
local adapter = require("dap-cuda.adapter")

local M = {}

local TITLE = "dap-cuda: findings"
local items, seen = {}, {}
-- A stop whose stack nvim-dap has yet to read.
local awaited = setmetatable({}, { __mode = "k" })

local function is_current_list()
  return vim.fn.getqflist({ title = true }).title == TITLE
end

local function fill_list()
  vim.fn.setqflist({}, is_current_list() and "r" or " ", { title = TITLE, items = items })
end

---@param stop table The body of a `stopped` event.
---@param frames table[] The stack of its thread.
---@param worker? string
function M.add(stop, frames, worker)
  local frame = vim.iter(frames):find(function(each)
    return each.source and each.source.path and not each.source.sourceReference
  end)
  local text = ("%s%s. %s"):format(worker and worker .. ": " or "", stop.description, stop.text)
  local item = { type = "E", text = text, filename = frame and frame.source.path }
  item.lnum = frame and frame.line
  -- A move back to the thread, or a refused step, sends the same stop again.
  local key = vim.inspect(item)
  if seen[key] then
    return
  end
  seen[key] = true
  table.insert(items, item)
  for _, place in ipairs(stop.related or {}) do
    local thread = place.focus and (" by thread %s"):format(table.concat(place.focus.thread, ","))
    local words = place.role .. (thread or "")
    table.insert(items, { type = "N", text = words, filename = place.path, lnum = place.line })
  end
  if is_current_list() then
    fill_list()
  end
end

function M.open()
  if #items == 0 then
    return vim.notify("The last run has had no fault or finding.")
  end
  fill_list()
  vim.cmd("botright copen")
end

local function forget(session)
  if not session.parent then
    items, seen = {}, {}
    if is_current_list() then
      fill_list()
    end
  end
end

function M.follow(dap)
  adapter.listen(dap.listeners.before, "initialize", forget)
  adapter.listen(dap.listeners.before, "restart", forget)
  adapter.listen(dap.listeners.before, "event_stopped", function(session, stop)
    awaited[session] = stop.faultKind and stop or nil
    if stop.reason == "pause" and stop.text then
      vim.notify(stop.text, vim.log.levels.WARN)
    end
  end)
  adapter.listen(dap.listeners.before, "stackTrace", function(session, _, body, arguments)
    local stop = awaited[session]
    if stop and stop.threadId == arguments.threadId then
      awaited[session] = nil
      M.add(stop, body and body.stackFrames or {}, session.parent and session.config.name)
    end
  end)
  -- nvim-dap puts these in its REPL, which may be closed.
  adapter.listen(dap.listeners.after, "event_output", function(_, body)
    if body.category == "important" then
      vim.notify(vim.trim(body.output), vim.log.levels.ERROR)
    end
  end)
end

return M

-- Keeps the thread that is shown, the one that steps and the status line the same.
local adapter = require("dap-cuda.adapter")

local M = {}

local labels = setmetatable({}, { __mode = "k" })
-- The function of a caller's frame that is to be shown again after a focus move.
local kept_callers = setmetatable({}, { __mode = "k" })

---JSON's null as nil.
function M.present(value)
  return value ~= vim.NIL and value or nil
end

function M.current_session()
  local dap = package.loaded.dap
  local session = dap and dap.session()
  return session and session.config.type == adapter.TYPE and session or nil
end

---@return table? session
---@return table? frame
function M.stopped_session()
  local session = M.current_session()
  if session and session.stopped_thread_id and session.current_frame then
    return session, session.current_frame
  end
  local why = session and "The program is running. Pause it first."
    or "No dap-cuda debug session is running. Start one with :DapContinue."
  vim.notify(why, vim.log.levels.WARN)
end

---Shows a refusal, and gives `on_body` anything else.
function M.request(session, command, arguments, on_body)
  session:request(command, arguments, function(refusal, body)
    if refusal then
      kept_callers[session] = nil
      local why = refusal.message or tostring(refusal)
      why = vim.startswith(why, "This stop is debugpy's") and "Stopped in Python, not on the GPU." or why
      vim.notify(why, vim.log.levels.ERROR)
    elseif on_body then
      on_body(body)
    end
  end)
end

function M.label()
  local session = M.current_session()
  return session and session.stopped_thread_id and labels[session] or ""
end

local function set_label(session, label)
  labels[session] = label
  vim.cmd("redrawstatus!")
  vim.api.nvim_exec_autocmds("User", { pattern = "DapCudaFocusChanged" })
end

local function thread_with(session, frame)
  for id, thread in pairs(session.threads) do
    for _, each in ipairs(thread.frames or {}) do
      if each.id == frame.id then
        return id
      end
    end
  end
end

---After the move, nvim-dap shows the top frame, where the caller's variables are out of scope.
function M.move_keeping_frame(session, coordinates)
  local frame, thread = session.current_frame, session.threads[session.stopped_thread_id]
  local top = thread and thread.frames and thread.frames[1]
  kept_callers[session] = frame and top and top.id ~= frame.id and frame.name or nil
  M.request(session, "cuda/focus", coordinates)
end

local function show_kept_caller(session, frames)
  local name = kept_callers[session]
  kept_callers[session] = nil
  for level, frame in ipairs(frames) do
    if frame.name == name then
      for _ = 2, level do
        require("dap").up()
      end
      return level > 1
    end
  end
end

local function on_frame_shown(session)
  local frame = session.current_frame
  local thread = frame and session.stopped_thread_id and thread_with(session, frame)
  if not thread then
    return
  end
  -- Left alone, nvim-dap shows the frame that was picked but steps the thread that stopped.
  session.stopped_thread_id = thread
  if show_kept_caller(session, session.threads[thread].frames) then
    return
  end
  session:request("cuda/locate", { threadId = thread }, function(_, body)
    if session.current_frame == frame then
      set_label(session, body and body.label and body.kernel.name .. ": " .. body.label)
    end
  end)
end

---`on_leave` is called when what was read at a stop no longer holds.
function M.follow(dap, on_leave)
  adapter.listen(dap.listeners.after, "scopes", on_frame_shown)
  for _, name in ipairs({ "event_continued", "event_terminated", "disconnect" }) do
    adapter.listen(dap.listeners.after, name, function(session)
      on_leave()
      set_label(session, nil)
    end)
  end
end

return M

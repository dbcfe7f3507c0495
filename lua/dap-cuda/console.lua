-- The debug console's commands and its completion, on the command line.
local focus = require("dap-cuda.focus")

local M = {}

local COMPLETION_MILLISECONDS = 3000

---Shows the answer to `text`, as if it were typed in the REPL.
function M.run(text)
  local session, frame = focus.stopped_session()
  if session then
    local arguments = { expression = text, context = "repl", frameId = frame.id }
    focus.request(session, "evaluate", arguments, function(body)
      vim.notify(body.result)
    end)
  end
end

---The adapter completes a name, and Neovim replaces all since the last space, which is `lead`.
---@param locals string[] These come first.
function M.candidates(lead, locals, targets)
  local stem, word = lead:match("^(.-)([%w_]*)$")
  local is_member = stem:match("%.$") or stem:match("%->$")
  local names = is_member and {} or vim.list_slice(locals)
  for _, target in ipairs(targets) do
    table.insert(names, target.label)
  end
  local found, seen = {}, {}
  for _, name in ipairs(names) do
    if vim.startswith(name, word) and name:match("^[%a_]%S*$") and not seen[name] then
      seen[name] = true
      table.insert(found, stem .. name)
    end
  end
  return found
end

---A completion function for a command that takes expressions.
function M.complete(lead)
  local session = focus.current_session()
  local frame = session and session.stopped_thread_id and session.current_frame
  if not frame then
    return {}
  end
  -- After this word, the adapter offers no console commands.
  local text, targets = "across " .. lead, nil
  local arguments = { text = text, column = vim.fn.strchars(text) + 1, frameId = frame.id }
  session:request("completions", arguments, function(_, body)
    targets = body and body.targets or {}
  end)
  vim.wait(COMPLETION_MILLISECONDS, function()
    return targets ~= nil
  end, 10)
  local locals = vim.tbl_map(function(variable)
    return variable.name
  end, vim.tbl_get(frame, "scopes", 1, "variables") or {})
  return M.candidates(lead, locals, targets or {})
end

return M

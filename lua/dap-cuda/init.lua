-- CUDA debugging for nvim-dap. See `:help dap-cuda`.
local adapter = require("dap-cuda.adapter")
local float = require("dap-cuda.float")
local focus = require("dap-cuda.focus")
local tables = require("dap-cuda.tables")

local M = {}

local HIGHLIGHTS = {
  DapCudaFocus = "Search",
  DapCudaBreakpoint = "DiagnosticInfo",
  DapCudaFaulted = "DiagnosticError",
  DapCudaOutlier = "DiagnosticWarn",
  DapCudaInactive = "Comment",
}
local COORDINATES = { "block", "thread", "kernel", "device", "sm", "warp", "lane" }

local function choose_thread(session, kernel, block)
  return function(thread)
    focus.move_keeping_frame(session, { kernel = kernel, block = block, thread = thread })
  end
end

---Moves the focus, as in `block 3 thread 7`. With no coordinates, says where it is.
---@param coordinates? string
function M.focus(coordinates)
  local session, frame = focus.stopped_session()
  if session then
    -- At a stop in Python, a bare `cuda` would be taken for a variable.
    local expression = "cuda " .. (vim.trim(coordinates or "") ~= "" and coordinates or "block thread")
    local arguments = { expression = expression, context = "repl", frameId = frame.id }
    focus.request(session, "evaluate", arguments, function(body)
      vim.notify(body.result)
    end)
  end
end

---Shows an expression in each lane of the warp, or in each thread of the block.
---@param expression string
---@param scope? "warp"|"block"
function M.across(expression, scope)
  local session, frame = focus.stopped_session()
  if not session then
    return
  end
  focus.request(session, "cuda/locate", { threadId = session.stopped_thread_id }, function(located)
    local arguments = { expression = expression, scope = scope, frameId = frame.id }
    focus.request(session, "cuda/evaluateAcross", arguments, function(body)
      local at = located.focus
      float.open(expression, tables.lanes(body, at), choose_thread(session, at.kernel, at.block))
    end)
  end)
end

---Shows the lanes of the focused block, and the lines that they stand at.
function M.threads()
  local session = focus.stopped_session()
  if not session then
    return
  end
  local thread = { threadId = session.stopped_thread_id }
  focus.request(session, "cuda/locate", thread, function(located)
    focus.request(session, "cuda/blockMap", thread, function(body)
      local map = focus.present(body.map)
      if not map then
        return vim.notify("No kernel is on the GPU at this stop.", vim.log.levels.WARN)
      end
      local title = ("%s: block %s"):format(map.kernel.name, map.label)
      local page = tables.block(map, focus.present(located.focus))
      float.open(title, page, choose_thread(session, map.kernel.kernel, map.block))
    end)
  end)
end

---For a status line: the GPU thread that steps, or "".
---@return string
function M.status()
  return focus.label()
end

local function define_commands()
  vim.api.nvim_create_user_command("CudaFocus", function(command)
    M.focus(command.args)
  end, {
    nargs = "*",
    desc = "Move the GPU focus, as in: block 3 thread 7",
    complete = function(typed)
      return vim.tbl_filter(function(word)
        return vim.startswith(word, typed)
      end, COORDINATES)
    end,
  })
  vim.api.nvim_create_user_command("CudaAcross", function(command)
    local expression = command.args ~= "" and command.args or vim.fn.expand("<cexpr>")
    M.across(expression, command.bang and "block" or "warp")
  end, { nargs = "?", bang = true, desc = "Show an expression across the warp (! for the block)" })
  vim.api.nvim_create_user_command("CudaThreads", M.threads, { desc = "Show the block's threads" })
end

---@param options? { command?: string|string[], configurations?: boolean }
function M.setup(options)
  options = options or {}
  for key in pairs(options) do
    if key ~= "command" and key ~= "configurations" then
      error(("dap-cuda has no option %q. It has command and configurations."):format(key), 2)
    end
  end
  adapter.configured = options.command
  for name, link in pairs(HIGHLIGHTS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
  define_commands()
  local has_dap, dap = pcall(require, "dap")
  if not has_dap then
    return vim.notify(adapter.NO_NVIM_DAP, vim.log.levels.ERROR)
  end
  adapter.register(dap, options.configurations ~= false)
  focus.follow(dap, float.close)
end

return M

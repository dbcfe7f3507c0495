-- CUDA debugging for nvim-dap. See `:help dap-cuda`.
local adapter = require("dap-cuda.adapter")
local checks = require("dap-cuda.checks")
local console = require("dap-cuda.console")
local findings = require("dap-cuda.findings")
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
local OPTIONS = { "command", "configurations", "socket" }

local function choose_thread(session, kernel, block)
  return function(thread)
    focus.move_keeping_frame(session, { kernel = kernel, block = block, thread = thread })
  end
end

---Moves the focus, as in `block 3 thread 7`. With no coordinates, says where it is.
---@param coordinates? string
function M.focus(coordinates)
  -- At a stop in Python, a bare `cuda` would be taken for a variable.
  console.run("cuda " .. (vim.trim(coordinates or "") ~= "" and coordinates or "block thread"))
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

local function one_of(words)
  return function(typed)
    return vim.tbl_filter(function(word)
      return vim.startswith(word, typed)
    end, words)
  end
end

local function expression_of(command)
  return command.args ~= "" and command.args or vim.fn.expand("<cexpr>")
end

local function define_commands()
  local define = vim.api.nvim_create_user_command
  define("CudaFocus", function(command)
    M.focus(command.args)
  end, { nargs = "*", complete = one_of(COORDINATES), desc = "Move the GPU focus" })
  define("CudaAcross", function(command)
    M.across(expression_of(command), command.bang and "block" or "warp")
  end, { nargs = "?", bang = true, complete = console.complete, desc = "Show a value in each lane" })
  define("CudaThreads", M.threads, { desc = "Show the block's threads" })
  define("CudaSummary", function(command)
    console.run("-summary " .. expression_of(command))
  end, { nargs = "?", complete = console.complete, desc = "Summarise an array" })
  define("CudaCompare", function(command)
    console.run("-compare " .. command.args)
  end, { nargs = 1, complete = console.complete, desc = "Compare an array with a reference" })
  define("CudaSave", function(command)
    console.run("-save " .. command.args)
  end, { nargs = 1, complete = console.complete, desc = "Save an array to a .npy file" })
  define("CudaChecks", function(command)
    checks.choose((command.bang or #command.fargs > 0) and command.fargs or nil)
  end, { nargs = "*", bang = true, complete = one_of(checks.NAMES), desc = "Choose the checks" })
  define("CudaFindings", findings.open, { bar = true, desc = "List the run's faults and findings" })
end

---@param options? { command?: string|string[], configurations?: boolean, socket?: string }
function M.setup(options)
  options = options or {}
  for key in pairs(options) do
    if not vim.list_contains(OPTIONS, key) then
      error(("dap-cuda has no option %q. It has %s."):format(key, table.concat(OPTIONS, ", ")), 2)
    end
  end
  adapter.socket = options.socket and vim.fs.normalize(options.socket)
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
  findings.follow(dap)
end

return M

-- Finds the adapter, and tells nvim-dap about it.
local checks = require("dap-cuda.checks")

local M = {}

M.TYPE = "dap-cuda"
M.NO_NVIM_DAP = "dap-cuda needs nvim-dap. Install mfussenegger/nvim-dap, and load it first."

local ROOT = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h:h")
-- Attaching to a large program, or leaving one, takes longer than nvim-dap expects.
local PATIENT = { initialize_timeout_sec = 60, disconnect_timeout_sec = 30 }
local FILE = { name = "CUDA: this file", request = "launch", program = "${file}" }

local function ask_for_file(prompt)
  return function()
    local path = vim.fn.input(prompt, vim.fn.getcwd() .. "/", "file")
    return path ~= "" and path or require("dap").ABORT
  end
end

local PROGRAM = { name = "CUDA: a program", request = "launch", program = ask_for_file("Program: ") }
local ATTACH = { name = "CUDA: attach", request = "attach", processId = "${command:pickProcess}" }
local DUMP = { name = "CUDA: a core dump", request = "attach", coreFile = ask_for_file("Dump: ") }
local CONFIGURATIONS = { python = { FILE, ATTACH, DUMP }, cuda = { PROGRAM, ATTACH, DUMP } }

---@return string[]? argv
---@return string? problem
function M.command()
  local given = type(M.configured) == "string" and { M.configured } or M.configured
  if given then
    local program = vim.fs.normalize(given[1] or "")
    if vim.fn.executable(program) == 1 then
      return vim.list_extend({ program }, given, 2)
    end
    return nil, ("%q cannot be run. Check `command` in dap-cuda's setup()."):format(program)
  end
  local in_project, in_plugin = vim.fn.getcwd() .. "/.venv/bin/", ROOT .. "/.venv/bin/"
  for _, folder in ipairs({ "", in_project, in_plugin }) do
    if vim.fn.executable(folder .. M.TYPE) == 1 then
      return { vim.fn.exepath(folder .. M.TYPE) }
    end
  end
  local install = "cd %s && python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/dap-cuda setup"
  return nil, "dap-cuda was not found. Install it: " .. install:format(vim.fn.shellescape(ROOT))
end

-- The variables of a launch.json that VS Code knows and nvim-dap leaves as they are.
local function expand(value)
  if type(value) == "table" then
    return setmetatable(vim.tbl_map(expand, value), getmetatable(value))
  elseif type(value) ~= "string" then
    return value
  end
  return (value:gsub("%${([%w:.]+)}", {
    cwd = vim.fn.getcwd(),
    userHome = vim.env.HOME,
    pathSeparator = "/",
    -- With no interpreter named, the adapter takes the active environment's.
    ["command:python.interpreterPath"] = "",
  }))
end

local function add_configurations(dap)
  for filetype, defaults in pairs(CONFIGURATIONS) do
    local list = dap.configurations[filetype] or {}
    for _, default in ipairs(defaults) do
      local is_listed = vim.iter(list):any(function(each)
        return each.name == default.name
      end)
      if not is_listed then
        local common = { type = M.TYPE, cwd = "${workspaceFolder}" }
        table.insert(list, vim.tbl_extend("error", common, default))
      end
    end
    dap.configurations[filetype] = list
  end
end

local function executable(argv)
  return { type = "executable", command = argv[1], args = vim.list_slice(argv, 2), options = PATIENT }
end

---nvim-dap opens no child debug session on a `pipe` adapter, so a worker's goes through a relay.
function M.with_workers(pipe)
  return function(start, _, parent)
    if not parent then
      return start(pipe)
    end
    local relay = ROOT .. "/lua/dap-cuda/relay.lua"
    start(executable({ vim.v.progpath, "--clean", "-l", relay, parent.adapter.pipe }))
  end
end

local function start_own(start)
  local argv, problem = M.command()
  if not argv then
    return vim.notify(problem, vim.log.levels.ERROR)
  end
  start(executable(argv))
end

---Has `listener` called for dap-cuda's debug sessions alone.
function M.listen(listeners, name, listener)
  listeners[name][M.TYPE] = function(session, ...)
    if session.config.type == M.TYPE then
      listener(session, ...)
    end
  end
end

function M.register(dap, with_configurations)
  local pipe = M.socket and { type = "pipe", pipe = M.socket, options = PATIENT }
  dap.adapters[M.TYPE] = pipe or start_own
  dap.listeners.on_config[M.TYPE] = function(config)
    if config.type ~= M.TYPE then
      return config
    end
    -- Only now, as the user may have put an adapter of their own there.
    local current = dap.adapters[M.TYPE]
    if type(current) == "table" and current.type == "pipe" then
      dap.adapters[M.TYPE] = M.with_workers(current)
    end
    return checks.added_to(expand(config))
  end
  if with_configurations then
    add_configurations(dap)
  end
end

return M

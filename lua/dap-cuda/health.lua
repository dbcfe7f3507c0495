-- `:checkhealth dap-cuda`
local adapter = require("dap-cuda.adapter")

local M = {}

local DOCTOR_MILLISECONDS = 180000

local function check_editor()
  local has_dap, dap = pcall(require, "dap")
  if not has_dap then
    vim.health.error(adapter.NO_NVIM_DAP)
  elseif not dap.adapters[adapter.TYPE] then
    vim.health.error('The adapter is not registered. Call require("dap-cuda").setup().')
  else
    vim.health.ok("The adapter is registered with nvim-dap.")
  end
end

local function check_machine(argv)
  local command = vim.list_extend(argv, { "doctor", "--json" })
  local done = vim.system(command, { text = true, timeout = DOCTOR_MILLISECONDS }):wait()
  local is_json, report = pcall(vim.json.decode, done.stdout)
  if not (is_json and type(report) == "table" and report.checks) then
    return vim.health.error(("The doctor ended with status %d. %s"):format(done.code, done.stderr))
  end
  local reporters = { ok = vim.health.ok, failed = vim.health.error, skipped = vim.health.info }
  for _, check in ipairs(report.checks) do
    local say = reporters[check.status] or vim.health.warn
    say(("%s: %s"):format(check.name, check.detail))
  end
end

local function check_socket(path)
  local is_up, channel = pcall(vim.fn.sockconnect, "pipe", path)
  if not is_up then
    return vim.health.error(("Nothing listens on %s. Start `dap-cuda serve --socket`."):format(path))
  end
  vim.fn.chanclose(channel)
  vim.health.ok(("%s takes connections. Run `dap-cuda doctor` where it is served."):format(path))
end

function M.check()
  vim.health.start("Neovim")
  if vim.fn.has("nvim-0.10") == 0 then
    return vim.health.error("dap-cuda needs Neovim 0.10 or later.")
  end
  check_editor()
  vim.health.start("This machine")
  if adapter.socket then
    return check_socket(adapter.socket)
  end
  local argv, problem = adapter.command()
  if not argv then
    return vim.health.error(problem)
  end
  vim.health.ok("adapter: " .. table.concat(argv, " "))
  check_machine(argv)
end

return M

-- Goes from Python to C and back in nvim-dap, and prints the line of each stop.
vim.opt.runtimepath:prepend(vim.env.NVIM_DAP)
local python, config, breakpoints = arg[1], vim.json.decode(arg[2]), vim.json.decode(arg[3])
local dap = require("dap")
dap.adapters["dap-cuda"] = { type = "executable", command = python, args = { "-m", "dap_cuda" } }
for path, line in pairs(breakpoints) do
  vim.cmd.edit(path)
  vim.fn.cursor(line, 1)
  dap.toggle_breakpoint()
end

local lines, previous = {}, nil
local function stop_after(action, argument)
  action(argument)
  assert(vim.wait(30000, function()
    local frame = dap.session() and dap.session().current_frame
    return frame and frame ~= previous and frame.scopes and frame.scopes[1].variables ~= nil
  end), "no stop after " .. vim.inspect(lines))
  previous = dap.session().current_frame
  table.insert(lines, vim.fn.line("."))
end

stop_after(dap.run, vim.tbl_extend("force", config, { type = "dap-cuda", request = "launch", name = "" }))
stop_after(dap.repl.execute, "native.scale(1)")
stop_after(dap.continue)
stop_after(dap.step_over)
stop_after(dap.step_out)
stop_after(dap.step_over)
dap.continue()
assert(vim.wait(30000, function()
  return dap.session() == nil
end))
io.stdout:write(vim.json.encode(lines))

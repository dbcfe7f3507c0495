-- Runs a job in nvim-dap, and prints the line at which each child session stopped.
vim.opt.runtimepath:prepend(vim.env.NVIM_DAP)
local python, config, path, line = arg[1], vim.json.decode(arg[2]), arg[3], tonumber(arg[4])
local dap = require("dap")
dap.adapters["dap-cuda"] = { type = "executable", command = python, args = { "-m", "dap_cuda" } }
vim.cmd.edit(path)
vim.fn.cursor(line, 1)
dap.toggle_breakpoint()
dap.run(vim.tbl_extend("force", config, { type = "dap-cuda", request = "launch", name = "job" }))

local parent, lines = dap.session(), {}
assert(vim.wait(60000, function()
  for _, child in pairs(parent.children) do
    lines[child.config.name] = child.current_frame and child.current_frame.line
  end
  return vim.tbl_count(lines) == 2
end), vim.inspect(lines))
for _, child in pairs(parent.children) do
  child:request("continue", { threadId = child.stopped_thread_id }, function() end)
end
assert(vim.wait(60000, function()
  return next(dap.sessions()) == nil
end))
io.stdout:write(vim.json.encode(lines))

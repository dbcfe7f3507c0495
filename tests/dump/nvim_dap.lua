-- Opens a core dump in nvim-dap, moves the focus from its REPL, and prints what it then holds.
vim.opt.runtimepath:prepend(vim.env.NVIM_DAP)
local python, dump, folder = unpack(arg)
local dap = require("dap")
dap.adapters["dap-cuda"] = { type = "executable", command = python, args = { "-m", "dap_cuda" } }

local report = { resumes = 0, stops = {} }
dap.listeners.before["continue"].test = function()
  report.resumes = report.resumes + 1
end

local function record_stop(previous)
  local function scopes()
    local frame = dap.session() and dap.session().current_frame
    return frame and frame ~= previous and frame.scopes and frame.scopes[1].variables and frame
  end
  assert(vim.wait(30000, scopes), "no stop")
  local session, frame = dap.session(), scopes()
  local id = vim.iter(frame.scopes[1].variables):find(function(each)
    return each.name == "id"
  end)
  local thread = session.threads[session.stopped_thread_id].name
  table.insert(report.stops, { thread = thread, line = vim.fn.line("."), id = id.value })
  return frame
end

dap.run({ type = "dap-cuda", request = "attach", name = "dump", coreFile = dump, cwd = folder })
local frame = record_stop()
dap.repl.execute("cuda block 0,1 thread 3,2,1")
frame = record_stop(frame)
dap.step_over() -- A dump refuses, and nvim-dap must not be left thinking that it runs.
record_stop(frame)
dap.terminate()
assert(vim.wait(10000, function()
  return dap.session() == nil
end))
io.stdout:write(vim.json.encode(report))

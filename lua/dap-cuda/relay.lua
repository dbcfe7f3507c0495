-- A script: `nvim -l relay.lua SOCKET` joins its standard streams to an adapter's socket.
local input, output, socket = vim.uv.new_pipe(), vim.uv.new_pipe(), vim.uv.new_pipe()
local status

local function copy(from, to, on_end)
  from:read_start(function(_, data)
    if data then
      to:write(data)
    else
      to:shutdown(on_end)
    end
  end)
end

input:open(0)
output:open(1)
socket:connect(arg[1], function(problem)
  if problem then
    io.stderr:write(("Cannot connect to %s: %s\n"):format(arg[1], problem))
    status = 1
    return
  end
  copy(input, socket)
  copy(socket, output, function()
    status = 0
  end)
end)
while not status do
  vim.uv.run("once")
end
os.exit(status)

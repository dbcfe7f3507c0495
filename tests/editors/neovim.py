"""A real Neovim, driven over its RPC channel as a user would drive it."""

import contextlib
import os
import shutil
import sys
import time

import pytest

from tests.support import ROOT

ADAPTER = [sys.executable, "-m", "dap_cuda"]
_START = """
_G.said, _G.sent = {}, {}
vim.notify = function(text) table.insert(said, text) end
"""
_RECORD_RESUMES = """
for _, name in ipairs({ "continue", "next" }) do
  require("dap").listeners.before[name].test = function(_, _, _, arguments)
    table.insert(sent, { name, arguments.threadId })
  end
end
"""
_LOCAL = """
local session = require("dap").session()
local frame = session and session.current_frame
for _, each in ipairs(frame and frame.scopes and frame.scopes[1].variables or {}) do
  if each.name == ... then return each.value end
end
"""


class Neovim:
    def __init__(self, channel):
        self.channel = channel
        self.lua, self.command = channel.exec_lua, channel.command

    def keys(self, keys):
        self.channel.feedkeys(self.channel.replace_termcodes(keys), "mx")

    def until(self, ask, expected):
        deadline = time.monotonic() + 60
        while (found := ask()) != expected:
            assert time.monotonic() < deadline, (found, self.said())
            time.sleep(0.02)

    def said(self):
        return "\n".join(self.lua("return said"))

    def resumes(self):
        return self.lua("return sent")

    def lines(self):
        return self.channel.current.buffer[:]

    def line(self):
        return self.channel.current.window.cursor[0]

    def local(self, name):
        return self.lua(_LOCAL, name)

    def status(self):
        text = "%{v:lua.require'dap-cuda'.status()}"
        return self.channel.api.eval_statusline(text, {"maxwidth": 200})["str"]

    def filetype(self):
        return self.channel.eval("&filetype")

    def quickfix(self):
        call = self.channel.funcs
        return [
            (os.path.basename(call.bufname(each["bufnr"])), each["lnum"], each["text"])
            for each in call.getqflist()
        ]

    def floating(self, command):
        self.command(command)
        self.until(self.filetype, "dap-cuda")
        return self.lines()

    def with_nvim_dap(self):
        self.lua("vim.opt.runtimepath:prepend(...)", os.environ["NVIM_DAP"])
        self.command("runtime plugin/dap.lua")
        self.lua('require("dap-cuda").setup({ command = ... })', ADAPTER)
        self.lua(_RECORD_RESUMES)

    def debug(self, config):
        request = "launch" if "program" in config else "attach"
        config = {"type": "dap-cuda", "name": "test", "request": request, **config}
        self.lua('require("dap").run(...)', config)

    def end(self):
        self.command("DapTerminate")
        self.until(lambda: self.lua('return require("dap").session() == nil'), True)


@contextlib.contextmanager
def neovim(env, folder):
    if not (shutil.which("nvim") or os.environ.get("CI")):
        pytest.skip("needs nvim")
    import pynvim

    homes = {f"XDG_{name}_HOME": str(folder / "nvim") for name in ("STATE", "CONFIG")}
    changed = {name: value for name, value in (env | homes).items() if os.getenv(name) != value}
    argv = ["env", *(f"{name}={value}" for name, value in changed.items())]
    channel = pynvim.attach("child", argv=[*argv, "nvim", "--embed", "--headless", "--clean", "-n"])
    editor = Neovim(channel)
    try:
        channel.api.set_current_dir(str(folder))
        editor.lua("vim.opt.runtimepath:prepend(...)", str(ROOT))
        editor.lua(_START)
        yield editor
        assert channel.vvars["errmsg"] == ""
    finally:
        with contextlib.suppress(EOFError):
            channel.quit()
        channel.close()

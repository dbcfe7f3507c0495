"""A real Helix in a terminal, driven by keys and read from its screen."""

import contextlib
import fcntl
import functools
import os
import re
import select
import struct
import subprocess
import termios
import time

import pyte

from tests.editors.documented import require, snippet, user_env

ROWS, COLUMNS = 50, 300
# A bare escape would join the next key.
ESCAPE = "\x1b[27u"
# Helix gives its terminal one command line. `script` shows it in a file.
SETTINGS = """
editor.lsp.enable = false
editor.terminal = { command = "sh", args = ["-c", 'exec script -qfc "$0" shown </dev/null >&0'] }
"""


class Helix:
    def __init__(self, terminal):
        self._terminal = terminal
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    def keys(self, keys):
        os.write(self._terminal, keys.encode())

    def command(self, text):
        self.keys(f":{text}\r")

    def until(self, pattern, again=lambda: None):
        deadline = time.monotonic() + 60
        while not re.search(pattern, text := "\n".join(self._screen.display)):
            assert time.monotonic() < deadline, f"{pattern} is not in:\n{text}"
            if not self.read():
                again()

    def read(self):
        """Returns whether anything was drawn."""
        seconds, data = 1, b""
        while select.select([self._terminal], [], [], seconds)[0]:
            data = os.read(self._terminal, 1 << 16)
            if b"\x1b[c" in data:
                # It waits to be told what kind of terminal this is.
                self.keys("\x1b[?62c")
            self._stream.feed(data)
            seconds = 0.02
        return bool(data)

    def at(self, name, line):
        self.until(rf"NOR +\S*{re.escape(name)} .* {line}:\d+ ")

    def evaluates(self, expression, pattern):
        ask = functools.partial(self.command, f"debug-eval -- '{expression}'")
        ask()
        # A late event can overwrite the answer.
        self.until(rf"\n{pattern}[^\n]*$", again=ask)

    def debug_keys(self, keys):
        self.keys(f" G{keys}{ESCAPE}")


@contextlib.contextmanager
def helix(env, folder, file, more_keys=""):
    program = require(os.environ.get("DAP_CUDA_HELIX"), "Helix in $DAP_CUDA_HELIX")
    env = user_env(env, folder / "home") | {"TERM": "xterm-256color"}
    (settings := folder / "home/.config/helix").mkdir(parents=True)
    python = snippet("toml", "language.debugger").replace("args = { ", "args = { " + more_keys)
    (settings / "languages.toml").write_text(python + python.replace('"python"', '"cpp"'))
    (settings / "config.toml").write_text(SETTINGS)
    terminal, its_end = os.openpty()
    fcntl.ioctl(its_end, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    process = subprocess.Popen(["setsid", "--ctty", program, file], cwd=folder, env=env, **streams)
    editor = Helix(terminal)
    try:
        editor.until("NOR")
        yield editor
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(its_end)

"""The terminal, which the program's output, the reports and a progress line all share."""

import asyncio
import contextlib
import shutil
import sys
import time
from typing import TextIO

_QUIET_SECONDS = 2.0
# Where no terminal can overwrite a line, one is added at longer and longer intervals.
_FIRST_LOGGED_SECONDS = 30.0


class Screen:
    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self.activity = ""
        self._since = time.monotonic()
        self._shows_progress = False
        self._is_mid_line = False

    def program_output(self, category: str, text: str) -> None:
        self._write(sys.stderr if self._is_json or category == "stderr" else sys.stdout, text)

    def remark(self, text: str) -> None:
        self._write(sys.stderr, "\n" * self._is_mid_line + f"dap-cuda: {text}\n")

    def report(self, text: str) -> None:
        if text and not self._is_json:
            self._write(sys.stdout, "\n" * self._is_mid_line + f"{text}\n")

    async def show_progress(self) -> None:
        logged = _FIRST_LOGGED_SECONDS
        started = time.monotonic()
        try:
            while True:
                await asyncio.sleep(0.5)
                quiet = time.monotonic() - self._since
                text = f"{self.activity} ({time.monotonic() - started:.0f} s)"
                if not self.activity or self._is_mid_line:
                    continue
                if sys.stderr.isatty() and quiet > _QUIET_SECONDS:
                    _put(sys.stderr, f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K")
                    self._shows_progress = True
                elif quiet > logged:
                    self.remark(text)
                    logged *= 2
        finally:
            self._clear()

    def _clear(self) -> None:
        if self._shows_progress:
            self._shows_progress = False
            _put(sys.stderr, "\r\x1b[K")

    def _write(self, stream: TextIO, text: str) -> None:
        self._clear()
        self._since, self._is_mid_line = time.monotonic(), not text.endswith("\n")
        _put(stream, text)


def _put(stream: TextIO, text: str) -> None:
    # A reader that has left, as `head` does, must not keep the program from being let go.
    with contextlib.suppress(OSError):
        stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
        stream.buffer.flush()

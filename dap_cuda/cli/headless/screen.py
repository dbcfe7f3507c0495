"""Where the reports, the remarks and a progress line go."""

import asyncio
import contextlib
import os
import select
import shutil
import sys
import time
from collections.abc import Callable
from typing import TextIO

from dap_cuda.cli.headless.text import describe_stop
from dap_cuda.protocol.report import Stop

_QUIET_SECONDS = 2.0
# Where no terminal can overwrite a line, one is added at longer and longer intervals.
_FIRST_LOGGED_SECONDS = 30.0


class Screen:
    def __init__(self, is_json: bool, is_verbose: bool, runs_program: bool) -> None:
        self._is_verbose = is_verbose
        self.is_json = is_json
        # Standard output is the program's.
        self._reports = sys.stderr if runs_program else sys.stdout
        self._activity = ""
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._since = time.monotonic()
        self._shows_progress = False
        self._is_mid_line = False

    @property
    def activity(self) -> str:
        """What the progress line says. There is none while this is empty."""
        return self._activity

    @activity.setter
    def activity(self, text: str) -> None:
        self._clear()
        self._activity, self._since = text, time.monotonic()

    def program_output(self, category: str, text: str) -> None:
        """Of a program on another machine."""
        self._write(sys.stderr if self.is_json or category == "stderr" else sys.stdout, text)

    def remark(self, text: str) -> None:
        self._write(sys.stderr, "\n" * self._is_mid_line + f"dap-cuda: {text}\n")

    def report(self, stop: Stop) -> None:
        self.page(lambda is_verbose: describe_stop(stop, is_verbose))

    def page(self, write: Callable[[bool], str]) -> None:
        """`write` is told whether to be verbose."""
        # Whether there is colour goes by sys.stdout.
        with contextlib.redirect_stdout(self._reports):
            self._add_to_report(write(self._is_verbose))

    def ending(self, text: str, has_reported: bool) -> None:
        if has_reported:
            self._add_to_report(text)
        elif text and not self.is_json:
            self.remark(text)

    def document(self, text: str) -> None:
        self._write(sys.stdout, f"{text}\n")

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
                    self._put(
                        sys.stderr, f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K"
                    )
                    self._shows_progress = True
                elif quiet > logged:
                    self.remark(text)
                    logged *= 2
        finally:
            self._clear()

    def _add_to_report(self, text: str) -> None:
        if text and not self.is_json:
            self._write(self._reports, "\n" * self._is_mid_line + f"{text}\n")

    def _clear(self) -> None:
        if self._shows_progress:
            self._shows_progress = False
            self._put(sys.stderr, "\r\x1b[K")

    def _write(self, stream: TextIO, text: str) -> None:
        self._clear()
        self._since, self._is_mid_line = time.monotonic(), not text.endswith("\n")
        self._put(stream, text)

    def _put(self, stream: TextIO, text: str) -> None:
        data = memoryview(text.encode(stream.encoding, "backslashreplace"))
        try:
            # Unbuffered, so that nothing is left to fail again at exit.
            while data:
                select.select([], [stream], [])
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(stream.fileno(), data) :]
        except OSError as error:
            if stream is sys.stdout and not self.failure.done():
                self.failure.set_result(f"Cannot write the output: {error.strerror}.")

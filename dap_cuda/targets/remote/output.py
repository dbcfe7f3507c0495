"""A server on stdio puts the program's output on its own standard error, among its remarks."""

import codecs
import os
import re
from typing import BinaryIO

from dap_cuda.targets.context import Context
from dap_cuda.targets.streams import Pump

_REMARKS = re.compile(
    r"^(?:stdin/stdout redirected|Remote debugging using stdio|Process .* created; pid = \d+"
    r"|Attached; pid = \d+|Detaching (?:from )?process\b.*"
    r"|Killing (?:all inferiors|process\(es\):.*)"
    r"|Remote side has terminated connection\..*|readchar: .*|client connection closed"
    r"|.*CUDA initialize failed with error result: 5\b.*|.*Invalid remote reply: timeout.*"
    r"|.*Error disabling address space randomization.*)\r?\n"
    r"|\n?Child (?:exited with status|terminated with signal =) .*\n",
    re.MULTILINE,
)
_KEPT = 2000
# A read this large has been cut off by the pipe, and perhaps in the middle of a remark.
_FULL_READ = 4096


class ServerOutput:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._pump: Pump | None = None
        self._descriptor = -1
        self._unfinished = ""
        # Until there is a program, it is kept for an error message.
        self._early: str | None = ""

    @property
    def last_words(self) -> str:
        return (self._early or "").strip()

    def open(self) -> BinaryIO:
        """Returns the server's end. That can read too, so our death sends the server no SIGPIPE."""
        path = self._context.folder / "server-output"
        os.mkfifo(path, 0o600)
        self._descriptor = os.open(path, os.O_RDWR)
        self._pump = Pump(self._descriptor, self._take, self._on_complaint)
        return open(path, "r+b", 0)

    def begin(self) -> None:
        if self.last_words:
            self._context.console.say(self.last_words)
        self._early = None

    async def close(self) -> None:
        pump, self._pump = self._pump, None
        if pump:
            try:
                await pump.drain()
                await self._take(b"")
            finally:
                os.close(self._descriptor)

    def _on_complaint(self, problem: str) -> None:
        # Later words may be the program's own.
        if self._early is not None:
            self._context.end(problem)

    async def _take(self, data: bytes) -> None:
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if len(data) >= _FULL_READ and (cut := text.rfind("\n") + 1):
            text, self._unfinished = text[:cut], text[cut:]
        text = _REMARKS.sub("", text)
        if self._early is not None:
            self._early = (self._early + text)[-_KEPT:]
        elif text:
            await self._context.console.program_output("stdout", text)

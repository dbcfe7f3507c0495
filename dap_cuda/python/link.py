"""The connection to debugpy's debugger, which runs inside the program and speaks DAP."""

import asyncio
import itertools
import os
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from dap_cuda.agent import DEBUGPY_FILE, DEBUGPY_SOCKET, FAILED, HELLO
from dap_cuda.agent.handover import short_path
from dap_cuda.errors import UserError
from dap_cuda.inspection.debugpy_files import debugpy_folder
from dap_cuda.protocol.framing import Deframer, Message, decode, encode

Body = dict[str, Any]
_CLOSED = "debugpy's connection has closed, as it does if the program closes all file descriptors."


class DebugpyLink:
    """debugpy answers nothing while cuda-gdb holds the program, so nothing here waits for it."""

    def __init__(self, trace: Callable[[str, str], None]) -> None:
        self.on_event: Callable[[str, Body], None] = lambda name, body: None
        self.on_lost: Callable[[], None] = lambda: None
        # Why debugpy is gone, or never came.
        self.problem = ""
        self.was_up = False
        self._trace = trace
        self._numbers = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Body]] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_up(self) -> bool:
        return self._writer is not None

    @property
    def descriptor(self) -> int | None:
        is_open = self._writer and not self._writer.is_closing()
        return self._writer.get_extra_info("socket").fileno() if self._writer and is_open else None

    async def listen(self, run_folder: Path) -> None:
        (run_folder / DEBUGPY_FILE).write_bytes(os.fsencode(debugpy_folder()))
        listener = socket.socket(socket.AF_UNIX)
        with short_path(str(run_folder / DEBUGPY_SOCKET)) as address:
            listener.bind(address)
        self._server = await asyncio.start_unix_server(self._accept, sock=listener)

    def post(self, command: str, arguments: Body | None = None) -> asyncio.Future[Body]:
        """The answer need not be awaited. A refusal is a UserError in it."""
        answer: asyncio.Future[Body] = asyncio.get_running_loop().create_future()
        if self._writer is None:
            _fail(answer, self.problem or "Python has not started.")
            return answer
        number = next(self._numbers)
        self._pending[number] = answer
        request = {"type": "request", "command": command, "arguments": arguments or {}}
        data = encode({"seq": number} | request)
        self._trace("py>", data.partition(b"\r\n\r\n")[2].decode())
        self._writer.write(data)
        return answer

    def start_task(self, work: Awaitable[None]) -> asyncio.Task[None]:
        """For work that waits for debugpy, and so must end with the link."""
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def close(self) -> None:
        self.on_lost = lambda: None
        if self._server:
            self._server.close()
        for task in self._tasks:
            task.cancel()
        self._lose("The program has ended.")

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.start_task(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        deframer, problem = Deframer(), _CLOSED
        try:
            while data := await reader.read(1 << 16):
                for body in deframer.feed(data):
                    self._trace("py<", body.decode("utf-8", "replace"))
                    self._receive(decode(body), writer)
        except ConnectionError:
            pass
        except UserError as error:
            problem = f"debugpy failed: {error}"
        self._lose(problem)

    def _receive(self, message: Message, writer: asyncio.StreamWriter) -> None:
        body = message.get("body") or {}
        if name := message.get("event"):
            if name == FAILED:
                raise UserError(f"{body['error']}.")
            if name == HELLO:
                self._writer, self.was_up = writer, True
            self.on_event(name, body)
        elif (answer := self._pending.pop(message.get("request_seq", 0), None)) is not None:
            if not message.get("success"):
                _fail(answer, message.get("message") or body.get("result") or "debugpy refused.")
            elif not answer.done():
                answer.set_result(body)

    def _lose(self, problem: str) -> None:
        self._writer, self.problem = None, self.problem or problem
        pending, self._pending = self._pending, {}
        for answer in pending.values():
            _fail(answer, self.problem)
        self.on_lost()


def _fail(answer: asyncio.Future[Body], text: str) -> None:
    if not answer.done():
        answer.set_exception(UserError(text))
        answer.exception()  # A posted request has nobody to read it.

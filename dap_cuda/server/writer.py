"""The one place where messages are numbered and written."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.protocol.framing import Message, encode

_LONGEST_LOGGED = 1 << 20


class Writer:
    def __init__(self, stream: asyncio.StreamWriter) -> None:
        self.trace: Callable[[str, str], None] = lambda channel, text: None
        self._stream = stream
        self._numbers = itertools.count(1)
        self._held: dict[asyncio.Task[Any] | None, list[Message]] = {}
        self._awaited: dict[int, asyncio.Future[Message]] = {}
        self._answered_early: int | None = None
        self._ending: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @contextlib.contextmanager
    def holding_events(self) -> Iterator[None]:
        """Holds this task's events back, so that the response that caused them comes first."""
        task = asyncio.current_task()
        self._held[task] = []
        try:
            yield
        finally:
            for message in self._held.pop(task):
                self._write(message)

    def send_event(self, name: str, body: Any) -> None:
        message = {"type": "event", "event": name} | ({} if body is None else {"body": body})
        held = self._held.get(asyncio.current_task())
        if held is None:
            self._write(message)
        else:
            held.append(message)

    def respond_early(self, request: Message, body: Any) -> None:
        """For a request that will still be handled, and must not be answered twice."""
        self.respond(request, body)
        self._answered_early = request["seq"]

    def respond(self, request: Message, body: Any) -> None:
        self._answer(_response(request, True) | ({} if body is None else {"body": body}))

    def refuse(self, request: Message, text: str, show_user: bool = False) -> None:
        # Clients fill {names} in the format, so the text goes in a variable when it has braces.
        error: dict[str, Any] = {"id": 1, "format": text, "showUser": show_user}
        if "{" in text:
            error |= {"format": "{_text}", "variables": {"_text": text}}
        self._answer(_response(request, False) | {"message": text, "body": {"error": error}})

    async def send_request(self, command: str, arguments: Any) -> None:
        number = self._write({"type": "request", "command": command, "arguments": arguments})
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            response = await self._awaited[number]
        finally:
            del self._awaited[number]
        if not response.get("success"):
            raise UserError(f"The editor refused {command}: {response.get('message')}")

    def on_response(self, response: Message) -> None:
        number = response.get("request_seq")
        awaited = self._awaited.get(number) if isinstance(number, int) else None
        if awaited and not awaited.done():
            awaited.set_result(response)

    def is_caught_up(self) -> bool:
        return self._stream.is_closing() or not self._stream.transport.get_write_buffer_size()

    async def drain(self) -> None:
        """Waits while the client is behind, unless the connection is ending."""
        if not self.is_caught_up():
            flushing = asyncio.create_task(self.flush())
            try:
                await asyncio.wait([flushing, self._ending], return_when=asyncio.FIRST_COMPLETED)
            finally:
                flushing.cancel()

    async def flush(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._stream.drain()

    def stop_waiting(self) -> None:
        self._ending.cancel()
        # So that `flush` waits for the last byte.
        self._stream.transport.set_write_buffer_limits(0)

    def _answer(self, response: Message) -> None:
        if response["request_seq"] == self._answered_early:
            self._answered_early = None
        else:
            self._write(response)

    def _write(self, message: Message) -> int:
        number = next(self._numbers)
        data = encode({"seq": number} | message)
        self.trace(
            "dap>", data[:_LONGEST_LOGGED].partition(b"\r\n\r\n")[2].decode("utf-8", "replace")
        )
        if not self._stream.is_closing():
            self._stream.write(data)
        return number


def _response(request: Message, success: bool) -> Message:
    return {
        "type": "response",
        "request_seq": request["seq"],
        "command": request["command"],
        "success": success,
    }

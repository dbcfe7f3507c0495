"""One client's requests. Each gets exactly one response."""

import asyncio
import contextlib
import sys
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.handlers import HANDLERS
from dap_cuda.handlers.registry import Later, Policy, function_for
from dap_cuda.protocol.base import convert
from dap_cuda.protocol.dap import CancelArguments
from dap_cuda.protocol.framing import TOO_DEEP, Deframer, FramingError, Message, decode, is_too_deep
from dap_cuda.server.writer import Writer
from dap_cuda.session.session import Session, internal_error

# The word that the protocol fixes for this.
CANCELLED = "cancelled"
MAX_QUEUED = 4096
_SKIPPING_QUEUE = (Policy.URGENT, Policy.FINAL)
_FLUSH_SECONDS = 2.0
_CANCEL_SECONDS = 0.1


class Connection:
    """Requests run one at a time, in order, except for the urgent ones."""

    def __init__(self, reader: asyncio.StreamReader, writer: Writer, unread: bytes = b"") -> None:
        self._reader = reader
        self._writer = writer
        self._unread = unread
        self._session = Session(self._writer)
        self._writer.trace = self._session.trace.write
        self._queue: deque[Message] = deque()
        self._has_work = asyncio.Event()
        self._urgent: set[asyncio.Task[None]] = set()
        self._later: dict[asyncio.Future[Any], Message] = {}

    async def serve(self) -> None:
        """Returns, with nothing left running, when the client disconnects or goes away."""
        worker = asyncio.create_task(self._work())
        farewell = None
        try:
            farewell = await self._read()
        finally:
            self._writer.stop_waiting()
            # Before Python 3.12, `wait_for` can swallow a cancellation.
            while worker.cancel():
                await asyncio.wait([worker], timeout=_CANCEL_SECONDS)
            await asyncio.wait([worker, *self._urgent])
            self._cancel_queued(lambda request: True)
            self._cancel_later(lambda request: True)
            if farewell:
                await self._answer(farewell)
            await self._session.close()
            self._session.trace.close()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._writer.flush(), _FLUSH_SECONDS)

    async def _read(self) -> Message | None:
        """Returns the request that ends the connection, if one does."""
        deframer = Deframer()
        with contextlib.suppress(OSError):
            while data := self._unread or await self._reader.read(1 << 16):
                self._unread = b""
                try:
                    for body in deframer.feed(data):
                        if farewell := self._accept(body):
                            return farewell
                        await asyncio.sleep(0)
                except FramingError as error:
                    print(f"dap-cuda: {error}", file=sys.stderr)
                    self._session.end(problem=str(error))
                    break
        return None

    def _accept(self, body: bytearray) -> Message | None:
        self._session.trace.write("dap<", body.decode("utf-8", "replace"))
        try:
            message = decode(body)
            if message.get("type") == "response":
                self._writer.on_response(message)
                return None
            if type(message.get("seq")) is not int or not isinstance(message.get("command"), str):
                raise UserError('A request needs a number "seq" and a string "command".')
        except UserError as error:
            self._session.editor.say(f"Ignored: {error}")
            return None
        if refusal := self._why_over_limit(message):
            self._writer.refuse(message, refusal)
            return None
        if message["command"] == "cancel":
            self._cancel(message)
            return None
        policy = _policy(message)
        if policy is Policy.FINAL:
            return message
        if policy is Policy.URGENT:
            self._run_now(self._answer(message))
            return None
        if policy is Policy.RESUME:
            self._cancel_queued(lambda request: _policy(request) is Policy.READ)
        self._queue.append(message)
        self._has_work.set()
        return None

    def _why_over_limit(self, request: Message) -> str:
        if is_too_deep(request):
            return TOO_DEEP
        skips_queue = request["command"] == "cancel" or _policy(request) in _SKIPPING_QUEUE
        if len(self._queue) >= MAX_QUEUED and not skips_queue:
            return f"{MAX_QUEUED:,} requests are waiting. Send more once some are answered."
        return ""

    def _run_now(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._urgent.add(task)
        task.add_done_callback(self._urgent.discard)

    def _cancel(self, request: Message) -> None:
        try:
            arguments = convert(request.get("arguments"), CancelArguments, "arguments of cancel")
        except UserError as error:
            self._writer.refuse(request, str(error))
            return
        for cancel in (self._cancel_queued, self._cancel_later):
            cancel(lambda each: each["seq"] == arguments.request_id)
        self._writer.respond(request, None)

    def _cancel_queued(self, is_cancelled: Callable[[Message], bool]) -> None:
        waiting, self._queue = self._queue, deque()
        for request in waiting:
            if is_cancelled(request):
                self._writer.refuse(request, CANCELLED)
            else:
                self._queue.append(request)

    def _cancel_later(self, is_cancelled: Callable[[Message], bool]) -> None:
        for body, request in list(self._later.items()):
            if is_cancelled(request) and body.cancel():
                del self._later[body]
                self._writer.refuse(request, CANCELLED)

    async def _work(self) -> None:
        while await self._has_work.wait():
            async with self._session.lock:
                if self._queue:
                    await self._answer(self._queue.popleft())
            await self._writer.drain()
            if not self._queue:
                self._has_work.clear()

    async def _answer(self, request: Message) -> None:
        command = request["command"]
        with self._writer.holding_events(), self._refusing_errors(request):
            if (handler := HANDLERS.get(command)) is None:
                raise UserError(f"dap-cuda does not support the request '{command}'.")
            what = f"arguments of {command}"
            arguments: object = convert(request.get("arguments"), handler.arguments, what)
            body = await function_for(command, self._session)(self._session, arguments)
            if isinstance(body, Later):
                awaited = asyncio.ensure_future(body.body)
                self._later[awaited] = request
                awaited.add_done_callback(self._answer_later)
            else:
                self._writer.respond(request, body)
                self._session.editor.answered(command)

    def _answer_later(self, body: asyncio.Future[Any]) -> None:
        if request := self._later.pop(body, None):
            with self._refusing_errors(request):
                self._writer.respond(request, body.result())

    @contextlib.contextmanager
    def _refusing_errors(self, request: Message) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self._refuse(request, str(error), _policy(request) is Policy.START)
        except asyncio.CancelledError:
            self._writer.refuse(request, CANCELLED)
            raise
        except Exception as error:
            self._refuse(request, internal_error(error), show_user=True)

    def _refuse(self, request: Message, text: str, show_user: bool) -> None:
        self._writer.refuse(request, text, show_user)
        self._session.editor.refused(request["command"], text)


def _policy(request: Message) -> Policy:
    handler = HANDLERS.get(request["command"])
    return handler.policy if handler else Policy.QUEUED

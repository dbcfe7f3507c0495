"""Drives an adapter process over its standard streams."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import Any, TypeVar

from dap_cuda.errors import UserError
from dap_cuda.protocol.framing import Deframer, Message, decode, encode

Body = dict[str, Any]
Self = TypeVar("Self", bound="Client")
# Names the `logFile` of an adapter that has no configuration of the user's.
LOG_VARIABLE = "DAP_CUDA_LOG"
_CHUNK = 1 << 20
_EXIT_SECONDS = 20
_ATTACH_KEYS = ("coreFile", "processId")


class RequestFailed(UserError):
    pass


def request_of(config: Body) -> str:
    is_attach = any(key in config for key in _ATTACH_KEYS)
    return str(config.get("request") or ("attach" if is_attach else "launch"))


class Client:
    """Subclasses watch the traffic through `on_sent` and `on_received`."""

    # Runs in the adapter's process before the exec, in place of `setsid`.
    enter_session: Callable[[], None] | None = None

    def __init__(self, timeout: float | None = 90, env: Mapping[str, str] | None = None) -> None:
        self.command = [sys.executable, "-m", "dap_cuda"]
        self.timeout = timeout
        self.events: list[Message] = []
        self._env = env
        self._numbers = itertools.count(1)
        self._responses: dict[int, asyncio.Future[Message]] = {}
        self._unclaimed: list[Message] = []
        self._news = asyncio.Event()
        self._has_disconnected = False

    async def __aenter__(self: Self) -> Self:
        self.process = await self.start_adapter()
        self._reading = asyncio.create_task(self._read())
        return self

    async def start_adapter(self) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *self.command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=self._env,
            limit=_CHUNK,
            # So that it is the client which decides what Ctrl-C does.
            start_new_session=not self.enter_session,
            preexec_fn=self.enter_session,
        )

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if not (self._has_disconnected or self._reading.done()):
                with contextlib.suppress(UserError):
                    await self.request("disconnect")
            await asyncio.wait_for(self.process.wait(), _EXIT_SECONDS)
        finally:
            if self.process.returncode is None:
                self.process.kill()
                await self.process.wait()
            await self._reading

    def on_sent(self, message: Message) -> None:
        """Called for each message to the adapter."""

    def on_received(self, message: Message) -> None:
        """Called for each message from the adapter."""

    def is_kept(self, event: Message) -> bool:
        return True

    def respond(self, request: Message) -> None:
        answer = {"request_seq": request["seq"], "command": request["command"], "success": True}
        self.write({"type": "response"} | answer)

    def write(self, message: Message) -> int:
        message = {"seq": next(self._numbers)} | message
        self.on_sent(message)
        assert self.process.stdin
        self.process.stdin.write(encode(message))
        return int(message["seq"])

    def send(self, command: str, arguments: Any = None) -> asyncio.Future[Message]:
        self._has_disconnected |= command == "disconnect"
        message = {"type": "request", "command": command}
        number = self.write(message if arguments is None else message | {"arguments": arguments})
        self._responses[number] = asyncio.get_running_loop().create_future()
        return self._responses[number]

    async def request(self, command: str, arguments: Any = None) -> Body:
        answer = self.send(command, arguments)
        either: list[asyncio.Future[Any]] = [answer, self._reading]
        await asyncio.wait(either, timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise UserError(f"The adapter did not answer {command}.")
        if not answer.result()["success"]:
            raise RequestFailed(answer.result()["message"])
        return dict(answer.result().get("body", {}))

    async def event(self, *names: str) -> Message:
        """The oldest event with one of these names that has not been returned before."""
        while not (found := [each for each in self._unclaimed if each["event"] in names]):
            self._news.clear()
            if self._reading.done():
                raise UserError(f"The adapter ended before sending {' or '.join(names)}.")
            try:
                await asyncio.wait_for(self._news.wait(), self.timeout)
            except asyncio.TimeoutError:
                raise UserError(f"No {' or '.join(names)} event in {self.timeout} s.") from None
        self._unclaimed.remove(found[0])
        return found[0]

    async def stopped(self) -> Body:
        """The next stop. If the program ends instead, the error holds what was said about it."""
        event = await self.event("stopped", "terminated")
        if event["event"] == "terminated":
            said = self.output("stdout", "stderr", "console", "important").strip()
            raise UserError(f"The program ended without stopping:\n{said}")
        return dict(event["body"])

    def output(self, *categories: str) -> str:
        bodies = (each["body"] for each in self.events if each["event"] == "output")
        return "".join(body["output"] for body in bodies if body["category"] in categories)

    async def start(
        self,
        config: Body,
        breakpoints: Mapping[str, Sequence[int | Body]] | None = None,
        **traits: Any,
    ) -> list[Body]:
        """Initializes, launches or attaches, sets breakpoints by file, and lets it run."""
        await self.request("initialize", {"adapterID": "dap-cuda", **traits})
        await self.request(request_of(config), config)
        await self.event("initialized")
        results = []
        for path, lines in (breakpoints or {}).items():
            results += await self.set_breakpoints(path, *lines)
        await self.request("configurationDone")
        return results

    async def set_breakpoints(self, path: str, *lines: int | Body) -> list[Body]:
        wanted = [{"line": each} if isinstance(each, int) else each for each in lines]
        body = await self.request(
            "setBreakpoints", {"source": {"path": path}, "breakpoints": wanted}
        )
        return list(body["breakpoints"])

    async def frames(self, thread_id: int) -> list[Body]:
        return list((await self.request("stackTrace", {"threadId": thread_id}))["stackFrames"])

    async def children(self, parent: Body, **paging: Any) -> dict[str, Body]:
        arguments = {"variablesReference": parent["variablesReference"], **paging}
        listed = (await self.request("variables", arguments))["variables"]
        return {each["name"]: each for each in listed}

    async def scope(self, frame: Body, name: str = "Locals") -> Body:
        scopes = (await self.request("scopes", {"frameId": frame["id"]}))["scopes"]
        return dict(next(each for each in scopes if each["name"] == name))

    async def values(self, frame: Body, scope: str = "Locals") -> dict[str, str]:
        variables = await self.children(await self.scope(frame, scope))
        return {name: each["value"] for name, each in variables.items()}

    async def _read(self) -> None:
        assert self.process.stdout
        deframer = Deframer()
        try:
            while data := await self.process.stdout.read(_CHUNK):
                for message in map(decode, deframer.feed(data)):
                    self.on_received(message)
                    if message["type"] == "response":
                        self._responses.pop(message["request_seq"]).set_result(message)
                    elif message["type"] == "event" and self.is_kept(message):
                        self.events.append(message)
                        self._unclaimed.append(message)
                        self._news.set()
        finally:
            self._news.set()

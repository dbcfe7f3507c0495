"""One debug session: an adapter that takes the kernel as it would take a job's worker."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Callable
from typing import Any

from dap_cuda.agent.handover import short_path
from dap_cuda.agent.notebook import DEBUGGER_OFF, DEBUGGER_ON
from dap_cuda.client.client import LOG_VARIABLE, Body, Client, RequestFailed
from dap_cuda.errors import UserError
from dap_cuda.notebook.messaging import Messaging
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.protocol.framing import Message

Caller = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Attachment(Client):
    def __init__(
        self, kernel: KernelProcess, messaging: Messaging, on_event: Callable[[Message], None]
    ) -> None:
        super().__init__(timeout=None)
        self._kernel = kernel
        self._messaging = messaging
        self._on_event = on_event
        self._callers: list[Caller] = []
        self.restores_kernel = False

    def is_kept(self, event: Message) -> bool:
        return False

    def on_received(self, message: Message) -> None:
        if message["type"] == "event":
            self._on_event(message)

    async def ended(self) -> None:
        await self.process.wait()

    async def response(self, command: str, arguments: Body) -> Message:
        """Also for a request that fails."""
        answer = self.send(command, arguments)
        either: list[asyncio.Future[Any]] = [answer, self._reading]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise UserError("The debugger has ended. Turn it off and on again.")
        return answer.result()

    async def attach(self, just_my_code: bool, earlier_kernels: list[str]) -> None:
        """It begins between two cells, and those that are sent meanwhile wait for it."""
        # Its own, as the kernel may yet come to the call of a debug session that was given up.
        address = str(self._kernel.folder / f"attach-{self.process.pid}.socket")
        arrivals: asyncio.Queue[Caller] = asyncio.Queue()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._callers.append((reader, writer))
            arrivals.put_nowait((reader, writer))

        listener = socket.socket(socket.AF_UNIX)
        with short_path(address) as path:
            listener.bind(path)
        server = await asyncio.start_unix_server(accept, sock=listener)
        self.restores_kernel = True
        is_on = self._messaging.ask("shell", DEBUGGER_ON, {"address": address})
        try:
            arrival = asyncio.ensure_future(arrivals.get())
            await _first(arrival, is_on)
            if arrival.cancel():
                raise UserError(f"The kernel did not take the debugger: {is_on.result()['error']}")
            from_kernel, to_kernel = arrival.result()
            _tell(to_kernel, {"tracer": self.process.pid})
            # Its hello, and its consent to being traced.
            await from_kernel.readline()
            await from_kernel.readline()
            config = {"processId": self._kernel.pid, "cwd": self._kernel.cwd, "__parent": address}
            config |= {"justMyCode": just_my_code, "logFile": os.environ.get(LOG_VARIABLE, "")}
            attached = asyncio.ensure_future(self.request("attach", config))
            arrival = asyncio.ensure_future(arrivals.get())
            await _first(arrival, attached)
            if arrival.cancel():
                raise attached.exception() or UserError("The debugger did not ask for the kernel.")
            from_adapter, to_adapter = arrival.result()
            await from_adapter.readline()
            _tell(to_adapter, {"is_native": False, "kernels": earlier_kernels})
            await attached
            await self.request("configurationDone")
            to_kernel.write(await from_adapter.readline())
            if problem := (await is_on).get("error"):
                raise UserError(f"The kernel did not take the debugger: {problem}")
        finally:
            server.close()
            os.remove(address)

    async def compiled_kernels(self) -> list[str]:
        with contextlib.suppress(UserError):
            return [each["name"] for each in (await self.request("loadedSources"))["sources"]]
        return []

    async def close(self) -> None:
        """Detaches."""
        try:
            with contextlib.suppress(RequestFailed, asyncio.TimeoutError):
                await self.__aexit__(None, None, None)
        finally:
            for _, writer in self._callers:
                writer.close()
            if self.restores_kernel:
                self._messaging.ask("shell", DEBUGGER_OFF, {}).add_done_callback(self._on_off)

    def _on_off(self, reply: asyncio.Future[Body]) -> None:
        if problem := reply.result().get("error"):
            self._messaging.say(
                f"The debugger was not removed in full: {problem}. Restart the kernel.\n"
            )


def _tell(writer: asyncio.StreamWriter, message: Body) -> None:
    writer.write(json.dumps(message).encode() + b"\n")


async def _first(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)

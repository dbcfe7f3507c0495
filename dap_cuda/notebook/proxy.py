"""Passes Jupyter's messages on, but for those that a frozen kernel could not answer."""

import asyncio
from collections.abc import Awaitable, Coroutine
from functools import partial

from dap_cuda.notebook.cells import Cells
from dap_cuda.notebook.channels import Body, Channels, Message
from dap_cuda.notebook.debugging import Debugging
from dap_cuda.notebook.faults import Faults
from dap_cuda.notebook.messaging import Messaging
from dap_cuda.notebook.process import KernelProcess

# For the kernel's last messages to arrive.
_DRAIN_SECONDS = 0.05


class Proxy:
    def __init__(self, channels: Channels, kernel: KernelProcess, cells: Cells) -> None:
        self._channels = channels
        self._kernel = kernel
        self._messaging = Messaging(channels, cells)
        self.faults = Faults(kernel, self._messaging)
        self._debugging = Debugging(kernel, cells, self._messaging, self.faults, self._start)
        self._info: Body | None = None
        self._tasks: set[asyncio.Future[None]] = set()

    async def serve(self, until: Awaitable[object]) -> None:
        messaging = self._messaging
        from_client = {"shell": self._on_shell, "control": self._on_control}
        from_kernel = {name: partial(messaging.on_reply, name) for name in from_client}
        for pump in self._channels.pumps(
            from_client, {**from_kernel, "iopub": messaging.on_published}
        ):
            self._start(pump)
        self._start(self._learn_info())
        self._start(self.faults.watch())
        self._start(self._kernel.end_with_jupyter())
        try:
            await until
            await asyncio.sleep(_DRAIN_SECONDS)
        finally:
            # First, as the kernel that takes this one's place needs the ports.
            self._channels.close()
            await self._debugging.end()

    def _start(self, work: Awaitable[None]) -> None:
        """Its failure is only logged, as the end of the proxy would be the kernel's too."""
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _learn_info(self) -> None:
        self._info = await self._messaging.ask("control", "kernel_info_request", {})

    def _on_shell(self, message: Message) -> None:
        if not self._takes_info("shell", message):
            self._messaging.on_request(message)

    def _on_control(self, message: Message) -> None:
        if message.kind == "debug_request":
            self._start(self._answer("control", message, self._debugging.answer(message)))
        elif message.kind == "interrupt_request":
            self._start(self._answer("control", message, self._debugging.interrupt()))
        elif message.kind == "shutdown_request":
            self._start(self._shut_down(message))
        elif not self._takes_info("control", message):
            self._channels.to_kernel("control", message)

    def _takes_info(self, channel: str, message: Message) -> bool:
        """A page that is loaded at a stop waits for it, before it asks about the stop."""
        if not (
            message.kind == "kernel_info_request" and self._info and self._debugging.is_stopped
        ):
            return False
        self._channels.reply(channel, message, self._info)
        self._channels.publish("status", {"execution_state": "idle"}, message.header)
        # On this channel, "idle" would also say that the cell has ended.
        if channel == "shell" and (cell := self._messaging.running):
            self._channels.publish("status", {"execution_state": "busy"}, cell.header)
        return True

    async def _answer(
        self, channel: str, request: Message, content: Coroutine[None, None, Body]
    ) -> None:
        self._channels.publish("status", {"execution_state": "busy"}, request.header)
        self._channels.reply(channel, request, await content)
        self._channels.publish("status", {"execution_state": "idle"}, request.header)

    async def _shut_down(self, request: Message) -> None:
        await self._debugging.shut_down()
        self._channels.to_kernel("control", request)

"""Keeps Interrupt's SIGINT apart from those with which cuda-gdb halts the kernel.

cuda-gdb would take it for its own, and withhold it.
"""

import asyncio

from dap_cuda.client.client import Body

# A kernel that blocks the signal never stops at it.
_PATIENCE_SECONDS = 10.0


class PendingInterrupt:
    def __init__(self) -> None:
        self._is_over = asyncio.Event()
        self._is_over.set()
        self._is_seen = False
        self._timer: asyncio.TimerHandle | None = None

    def expect(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._is_seen = False
        self._is_over.clear()
        self._timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self.forget)

    def forget(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._is_seen = False
        self._is_over.set()

    def note_event(self, name: str, body: Body) -> None:
        """The kernel gets the signal as it is resumed from its stop there."""
        if name == "stopped" and body.get("signal") == "SIGINT":
            self._is_seen = True
        elif name == "terminated" or (name == "continued" and self._is_seen):
            self.forget()

    async def delivery(self) -> None:
        await self._is_over.wait()

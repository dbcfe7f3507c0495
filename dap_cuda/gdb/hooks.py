"""Breakpoints that the adapter sets for itself, and that the user never sees."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop


class Hooks:
    Action: TypeAlias = Callable[[Stop], Awaitable[None]]

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._actions: dict[int, tuple[Hooks.Action, bool]] = {}

    def __contains__(self, number: int | None) -> bool:
        return number in self._actions

    def add(self, number: int, action: Action, once: bool = False) -> None:
        self._actions[number] = action, once

    async def remove(self, number: int) -> None:
        del self._actions[number]
        await self._gdb.delete_breakpoint(number)

    async def run(self, hit: set[int], stop: Stop) -> set[int]:
        """Runs the hooks among the breakpoints hit, and returns the others."""
        own = hit & self._actions.keys()
        for number in sorted(own):
            action, once = self._actions[number]
            if once:
                await self.remove(number)
            await action(stop)
        return hit - own

"""cuda-gdb's breakpoints, the user's and the adapter's own. No other code sends `-break-*`."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from dap_cuda.gdb.process import GdbError, GdbProcess
from dap_cuda.gdb.records import GdbBreakpoint, Stop
from dap_cuda.mi.quoting import on_console, quote
from dap_cuda.mi.records import Results

Action = Callable[[Stop], Awaitable[None]]


def at_line(file: str, line: int) -> str:
    return f"--source {quote(file)} --line {line}"


def at_function(name: str) -> str:
    """`*EXPRESSION` is an address, as at cuda-gdb's prompt."""
    return quote(name) if name[0] == "*" else f"--function {quote(name)}"


def at_symbol(name: str) -> str:
    """Unlike `at_function`, leaves out functions of that name in a namespace or class."""
    return f"--qualified --function {quote(name)}"


def at_address(address: int, host_thread: int | None = None) -> str:
    return f"{f'-p {host_thread} ' if host_thread else ''}*{address:#x}"


@dataclass
class _Entry:
    # The user never sees a stop at an internal one.
    is_internal: bool = False
    action: Action | None = None
    is_temporary: bool = False
    hits: int = 0
    disabled_by: set[object] = field(default_factory=set)


class BreakpointManager:
    """Those set with `-exec break` are not in it."""

    def __init__(self, gdb: GdbProcess) -> None:
        self._gdb = gdb
        self._entries: dict[int, _Entry] = {}
        # The addresses of those whose count has gone up since the last stop.
        self._just_hit: dict[int, set[int]] = {}

    def __contains__(self, number: int | None) -> bool:
        return number in self._entries

    def is_internal(self, number: int | None) -> bool:
        return number is not None and number in self and self._entries[number].is_internal

    async def insert(self, location: str) -> GdbBreakpoint:
        """For one of the user's."""
        reply = await self._gdb.send(f"-break-insert -f {location}")
        made = GdbBreakpoint.parse(reply.results["bkpt"])
        self._entries[made.number] = _Entry()
        return made

    async def internal(
        self, location: str, action: Action | None = None, once: bool = False
    ) -> int:
        number = (await self.insert(location)).number
        self._entries[number] = _Entry(True, action, once)
        return number

    async def catch(self, event: str, action: Action | None = None) -> int:
        """Such as "load". cuda-gdb turns it off for good when it next loads a kernel."""
        reply = await self._gdb.send(on_console(f"catch {event}"))
        number = int(re.findall(r"Catchpoint (\d+)", reply.console)[0])
        self._entries[number] = _Entry(True, action)
        return number

    async def watch(self, expression: str, access: str) -> GdbBreakpoint:
        option = {"write": "", "read": "-r ", "readWrite": "-a "}[access]
        reply = await self._gdb.send(f"-break-watch {option}{quote(expression)}")
        number = int(next(iter(reply.results.values()))["number"])
        if (await self._row(number))["type"] == "watchpoint":
            # This kind single-steps the whole program, which would look like a hang.
            await self.delete(number)
            raise GdbError("This machine has no debug register that can watch it.")
        self._entries[number] = _Entry()
        return GdbBreakpoint(number, 0, ())

    async def probe(self, location: str) -> GdbBreakpoint:
        """Where one would land, and in which inlined function. No other command tells."""
        made = await self.insert(location)
        await self.delete(made.number)
        return made

    async def set_condition(self, number: int, condition: str) -> GdbBreakpoint:
        """Not for a pending breakpoint, which a condition disables for good, in silence."""
        await self._gdb.send(f"-break-condition --force {number} {quote(condition)}")
        return GdbBreakpoint.parse(await self._row(number))

    async def delete(self, number: int) -> None:
        self._entries.pop(number, None)
        await self._gdb.send_all([f"-break-delete {number}"])

    async def disable(self, owner: object, numbers: Iterable[int] | None = None) -> None:
        """All by default. One is on again only once every owner has called `enable`."""
        chosen = sorted(self._entries if numbers is None else numbers)
        enabled = [each for each in chosen if not self._entries[each].disabled_by]
        for number in chosen:
            self._entries[number].disabled_by.add(owner)
        await self._gdb.send_all(f"-break-disable {each}" for each in enabled)

    async def enable(self, owner: object) -> None:
        freed = [n for n, entry in self._entries.items() if entry.disabled_by == {owner}]
        for entry in self._entries.values():
            entry.disabled_by.discard(owner)
        await self._gdb.send_all(f"-break-enable {each}" for each in freed)

    def on_modified(self, reported: GdbBreakpoint) -> None:
        entry = self._entries.get(reported.number)
        if entry and reported.hits > entry.hits:
            entry.hits = reported.hits
            self._just_hit[reported.number] = {each.address for each in reported.locations}

    def take_hits(self, stop: Stop) -> set[int]:
        """A stop names one breakpoint; the counts show the others at the same address."""
        counted, self._just_hit = self._just_hit, {}
        # A signal that comes as a thread leaves a breakpoint counts as another hit of that one.
        here = stop.frame.address if stop.frame and not stop.focus else None
        return {number for number, places in counted.items() if here is None or here in places}

    async def run_actions(self, hit: set[int], stop: Stop) -> set[int]:
        """Runs those of the internal breakpoints that were hit, and returns the other numbers."""
        own = {number: self._entries[number] for number in sorted(hit) if self.is_internal(number)}
        for number, entry in own.items():
            if entry.is_temporary:
                await self.delete(number)
            if entry.action:
                await entry.action(stop)
        return hit - own.keys()

    async def _row(self, number: int) -> Results:
        reply = await self._gdb.send(f"-break-info {number}")
        row: Results = reply.results["BreakpointTable"]["body"][0]
        return row

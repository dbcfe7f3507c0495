"""Data breakpoints on the GPU's memory.

The user's kernels get another build, which stops in the thread that stores there. Whatever else
changes that memory is noticed by the shim, which compares it before and after each launch.
"""

import asyncio
import struct
from ctypes import sizeof
from dataclasses import dataclass

from dap_cuda.agent import record_format
from dap_cuda.breakpoints.gpu_data import Element, Span
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.checks.modules import Modules
from dap_cuda.checks.reports import KernelReport
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.call_graph import symbol_address
from dap_cuda.launches import shim_format
from dap_cuda.launches.arguments import Pointer, pointers_of
from dap_cuda.launches.changes import Change, Written, elements_around
from dap_cuda.launches.following import Hook, Launches, Orders
from dap_cuda.launches.instrumenting import Instrumenting
from dap_cuda.launches.keeping import Keeping
from dap_cuda.launches.shim import Kernel, Launch
from dap_cuda.launches.shim_format import COMPARED_BYTES, MOST_WATCHES, Kind, Order, Question, Reach
from dap_cuda.linux import system
from dap_cuda.ptx.writes import OLD

_RANGES_AT = record_format.LAUNCH_BYTES - 16 * MOST_WATCHES


@dataclass(eq=False)
class _Watch:
    logical: LogicalBreakpoint
    watched: Span | Element
    slot: int
    # For an `Element`, in the kernel that was launched last.
    pointer: Pointer | None = None
    placed_for: Kernel | None = None


@dataclass(eq=False)
class Writes(Hook):
    launches: Launches
    breakpoints: LogicalBreakpoints
    keeping: Keeping
    memory: Memory
    editor: Editor
    modules: Modules

    def __post_init__(self) -> None:
        self._shim = self.launches.shim
        self.instrumenting = Instrumenting(self.modules, self.concerns, self.editor.warn_once)
        self._watches: dict[LogicalBreakpoint, _Watch] = {}
        self._pointers: dict[tuple[Kernel, str], dict[str, Pointer]] = {}
        self._written: Written | None = None
        # A launch that began with no code for them, and is to run again with it.
        self._late: Launch | None = None
        self._is_searching = False

    @property
    def reach(self) -> Reach:
        return Reach.PREBUILT if self._watches else Reach.NONE

    @property
    def state(self) -> object:
        return [*self._watches]

    def concerns(self, kernel: Kernel) -> bool:
        return kernel.module.reach is not Reach.FOREIGN and bool(self._for(kernel))

    async def sync(self) -> None:
        gpu_data = self.breakpoints.addresses.on_gpu
        logicals = (e for e in self.breakpoints.by_id.values() if e.spec.access and not e.failure)
        wanted = {each: found for each in logicals if (found := gpu_data.watched_by(each.spec))}
        if not (wanted or self._watches):
            return
        for logical in [each for each in self._watches if each not in wanted]:
            await self._tell_shim(self._watches.pop(logical).slot)
        for logical, watched in wanted.items():
            if logical not in self._watches:
                await self._begin(logical, watched)
        if self._late and not self._watches and not self._is_searching:
            self._late = None
            await self._shim.run_again(False)

    async def before(self, kernel: Kernel, number: int) -> Orders:
        elements = [each for each in self._for(kernel) if isinstance(each.watched, Element)]
        is_watching = kernel.module in self.instrumenting.watching
        for each in elements:
            await self._find_argument(each, kernel, is_watching)
        if not (is_watching and self._for(kernel)):
            return Orders()
        flags = Order.HOLD | self.keeping.orders.flags | Order.ASK_ENDED * self._is_searching
        # An array's strides may differ at each launch, but a pointer's place does not.
        pointers = [(each.pointer, each.placed_for) for each in elements if each.pointer]
        is_new = any(pointer.rank or other is not kernel for pointer, other in pointers)
        # Kernels of one name share the shim's note of it.
        is_new |= bool(pointers) and len({each for each, _ in self._pointers}) > 1
        if is_new or self._is_searching:
            return Orders(Order(flags | Order.ASK_READY * is_new), number + 1)
        return Orders(Order(flags))

    async def on_ready(self, launch: Launch, thread: ThreadKey) -> None:
        for each in self._for(launch.kernel):
            if isinstance(each.watched, Element) and each.pointer:
                try:
                    place = each.pointer.place(
                        each.watched.index, await self._shim.parameters(launch)
                    )
                except UserError as error:
                    self._fail(
                        each.logical, f"`{each.watched.argument}` cannot be indexed so. {error}"
                    )
                    continue
                each.logical.was_on_gpu, each.placed_for = True, launch.kernel
                await self._tell_shim(
                    each.slot, launch.kernel.name_address, *place, each.pointer.item_size
                )

    async def on_ended(self, launch: Launch, thread: ThreadKey) -> None:
        if self._is_searching:
            await self.end_search()
        elif self._late and (self._late.kernel, self._late.number) == (
            launch.kernel,
            launch.number,
        ):
            self._late, self._is_searching = None, True
            for each in self.breakpoints.by_id.values():
                is_in_code = (each.is_in_kernel or each.has_gpu_code) and not each.spec.access
                await self.breakpoints.suspend(self, each, is_in_code)

    async def end_search(self) -> None:
        self._is_searching = False
        for each in self.breakpoints.by_id.values():
            await self.breakpoints.suspend(self, each, False)

    def forget_late(self) -> None:
        """The launch is run again anyway."""
        self._late = None

    async def on_notice(self, question: Question, thread: ThreadKey) -> None:
        changed = (each for each in self._watches.values() if each.slot == question.subject)
        watch = next(changed, None) if question.kind == Kind.CHANGED else None
        if watch and isinstance(span := watch.watched, Span):
            seen = await self._shim.read(shim_format.Watch, self._address_of(watch.slot))
            old, new = (bytes(each)[: span.size] for each in (seen.old, seen.new))
            change = Change(watch.logical, span, 0, old, new)
            self._written = Written([change], await self._writer(question))

    def take_written(self) -> Written | None:
        """What the host has just come to notice."""
        written, self._written = self._written, None
        return written

    async def written_at(self, report: KernelReport) -> Written:
        """Needs nothing selected. The store has been made."""
        start, end = report.words
        kept = system.parse_file(symbol_address, report.module_path, OLD)
        old = await self.memory.read_exactly(Location(kept or 0), end - start)
        told = await self._shim.gdb.read_host_memory(
            self._shim.symbols["told"] + _RANGES_AT, 16 * MOST_WATCHES
        )
        changes = []
        for each in self._watches.values():
            low, high = struct.unpack_from("<QQ", told, 16 * each.slot)
            first, last = max(start, low), min(end, high)
            if first >= last:
                continue
            span = each.watched
            if isinstance(span, Element):
                span = Span(span.name, low, high - low, each.pointer.dtype if each.pointer else "")
            else:
                await self._note_value(each.slot, span)
            a, b = elements_around(span, first, last)
            whole = await self.memory.read_exactly(Location(a), b - a)
            before = bytearray(whole)
            before[first - a : last - a] = old[first - start : last - start]
            changes.append(Change(each.logical, span, a - span.address, bytes(before), whole))
        return Written(changes, report.subject())

    def _for(self, kernel: Kernel) -> list[_Watch]:
        return [
            e
            for e in self._watches.values()
            if getattr(e.watched, "kernel", kernel.name) == kernel.name
        ]

    async def _begin(self, logical: LogicalBreakpoint, watched: Span | Element) -> None:
        free = sorted({*range(MOST_WATCHES)} - {each.slot for each in self._watches.values()})
        if not free:
            return self._fail(logical, f"The GPU takes {MOST_WATCHES} data breakpoints at most.")
        if not self._shim.symbols:
            if isinstance(watched, Span) or self.launches.will_not_load:
                self._fail(
                    logical, f"The GPU's memory cannot be watched, as {self.launches.why_not}."
                )
            return None
        self._watches[logical] = _Watch(logical, watched, free[0])
        if isinstance(watched, Span):
            logical.is_bound = logical.was_on_gpu = True
            self.breakpoints.publish(logical)
            await self._tell_shim(free[0], 0, 0, watched.address, watched.size)
            await self._note_value(free[0], watched)
            await self._join_launch(free[0], watched)
        return None

    async def _join_launch(self, slot: int, span: Span) -> None:
        """For one that has begun already."""
        if (launch := await self._shim.launch()) is None or self._late:
            return
        told_at = await self._shim.word("told_at")
        if launch.is_swapped and launch.kernel.module in self.instrumenting.watching and told_at:
            data, offset = (
                struct.pack("<QQ", span.address, span.address + span.size),
                _RANGES_AT + 16 * slot,
            )
            await self.memory.write(Location(told_at + offset), data)
            await self._shim.gdb.write_host_memory(self._shim.symbols["told"] + offset, data)
        elif not launch.refusal and not launch.has_ended:
            self._late = launch
            await self._shim.run_again(True)
            self.editor.say(
                f"This launch of {launch.kernel.name} has no code to stop at a write. So it is run "
                f"again from its inputs when it ends, to find the thread that writes {span.name}."
            )

    async def _find_argument(self, watch: _Watch, kernel: Kernel, is_watching: bool) -> None:
        assert isinstance(watch.watched, Element)
        module, name = kernel.module, watch.watched.argument
        try:
            if not is_watching:
                raise UserError(
                    "It cannot be given code that stops at a write, as its PTX is not known."
                )
            if (key := (kernel, module.build)) not in self._pointers:
                ptx = await self.instrumenting.ptx_of(module)
                self._pointers[key] = await asyncio.to_thread(
                    pointers_of, kernel.symbol, ptx, module.build_image
                )
            if name not in (pointers := self._pointers[key]):
                raise UserError(f"It has no array `{name}`, but: {', '.join(pointers) or 'none'}.")
        except UserError as error:
            watch.pointer = None
            return self._fail(watch.logical, f"{kernel.name} cannot be watched. {error}")
        watch.pointer, watch.logical.is_bound = pointers[name], True
        return self.breakpoints.publish(watch.logical)

    async def _writer(self, question: Question) -> str:
        if not question.detail:
            return "a copy, or work on another stream, since the launch before"
        if question.detail == Kind.GRAPH:
            return "a CUDA graph, whose threads are not known"
        kernel = await self._shim.kernel_at(question.detail, question.device)
        return f"the kernel {kernel.name}, in which the thread is not known"

    async def _note_value(self, slot: int, span: Span) -> None:
        """So that the shim sees no change that has been reported."""
        data = await self.memory.read(Location(span.address), min(span.size, COMPARED_BYTES))
        at, layout = self._address_of(slot), shim_format.Watch
        await self._shim.write(at + layout.is_read.offset, bool(data))
        if data:
            await self._shim.gdb.write_host_memory(at + layout.new.offset, data)

    async def _tell_shim(
        self, slot: int, name: int = 0, parameter: int = 0, start: int = 0, size: int = 0
    ) -> None:
        await self._shim.write(self._address_of(slot), name, parameter, start % 2**64, size, 0)

    def _address_of(self, slot: int) -> int:
        return self._shim.symbols["watches"] + slot * sizeof(shim_format.Watch)

    def _fail(self, logical: LogicalBreakpoint, why: str) -> None:
        logical.is_bound, logical.failure = False, why
        self.editor.warn_once(f"The breakpoint {logical.spec} is off. {why}")
        self.breakpoints.publish(logical)

"""Breakpoints on an address: on an instruction, or on the host's data."""

import itertools
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from dap_cuda.breakpoints.gpu_data import GpuData
from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.breakpoints import (
    at_address,
)
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import GdbBreakpoint, Stop
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data.value import Value
from dap_cuda.mi.quoting import on_console
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.targets.base import Target

NOT_ON_GPU = (
    "cuda-gdb has no data breakpoints on the GPU. Set one in the editor, or with `-break-write`."
)
# The processor has this many debug registers, each for an aligned run of up to eight bytes.
_SLOTS = 4
_RED_ZONE = 128
# Before this version of GDB, loading GPU code while a watchpoint exists hangs cuda-gdb for good.
_SAFE_GDB = 15
_OLD_GDB = "In this cuda-gdb, full data breakpoints would hang the next load of GPU code."
_UPGRADE = "cuda-gdb 13.2, which `dap-cuda setup` installs, has no such limit."
_DEEPEST_OWNER = 64


@dataclass(frozen=True)
class Owner:
    """The frame that a watched local is in."""

    function: str
    # The number of frames from it down.
    depth: int
    return_address: int | None


@dataclass(frozen=True)
class Watched:
    name: str
    # A convenience variable that points at it, whichever frame is selected.
    pointer: str
    thread: HostKey
    address: int
    size: int
    owner: Owner | None

    @property
    def slots(self) -> int:
        count, address, end = 0, self.address, self.address + self.size
        while address < end and count <= _SLOTS:
            address += next(n for n in (8, 4, 2, 1) if address % n == 0 and address + n <= end)
            count += 1
        return count


class AddressBreakpoints:
    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        target: Target,
        numbers: Iterator[int],
        warn: Callable[[str], None],
    ) -> None:
        self.on_expired: Callable[[int], Awaitable[object]] | None = None
        self.on_gpu = GpuData(numbers)
        self._warn = warn
        self._seen: dict[int, str] = {}
        self._gdb = gdb
        self._selector = selector
        self._target = target
        self._numbers = numbers
        self._offered: dict[str, Watched] = {}
        self._set: dict[int, Watched] = {}

    async def offer(self, value: Value) -> str:
        """Returns the id under which the value can be watched."""
        thread = value.frame.thread
        if not self._target.is_live:
            raise UserError("A core dump cannot run, so it has no breakpoints.")
        if isinstance(thread, GpuKey):
            raise UserError(NOT_ON_GPU)
        if value.varobj is None:
            raise UserError(f"{value.name} is not one value. Choose a member or an element.")
        pointer = f"$_dap_watch{next(self._numbers)}"
        async with self._selector.at(thread, value.frame.level) as gdb:
            if await _is_bit_field(gdb, value.expression):
                raise UserError(f"{value.name} is a bit field. Watch the struct that holds it.")
            try:
                await gdb.evaluate(f"{pointer} = &({value.expression})")
            except GdbError:
                raise UserError(
                    f"{value.name} is not in memory, so it cannot be watched."
                ) from None
            address = await gdb.evaluate_integer(pointer)
            size = await gdb.evaluate_integer(f"sizeof(*{pointer})")
            (type,) = await gdb.types_of([f"*{pointer}"])
        permissions = self._target.permissions_at(address)
        if "@global" in type or "@constant" in type or (permissions or "").startswith("---"):
            raise UserError(f"{value.name} is in GPU memory. {NOT_ON_GPU}")
        if permissions == "":
            raise UserError(f"{value.name} is at {address:#x}, where the program has no memory.")
        watched = Watched(
            value.name, pointer, thread, address, size, await self._owner(thread, address)
        )
        if not 0 < watched.slots <= _SLOTS:
            raise UserError(
                f"{value.name} has {size} bytes, and the processor can watch {8 * _SLOTS} at most. "
                "Choose a member or an element."
            )
        id = f"{value.name} at {address:#x} #{pointer.removeprefix('$_dap_watch')}"
        self._offered[id] = watched
        return id

    async def insert(self, spec: BreakpointSpec) -> GdbBreakpoint:
        if spec.address is not None:
            await self._check_instruction(spec.address)
            return await self._gdb.breakpoints.insert(at_address(spec.address))
        if (watched := self._offered.get(spec.data_id)) is None:
            raise UserError("This data breakpoint is from an earlier run. Set it again.")
        self._set = {
            number: each for number, each in self._set.items() if number in self._gdb.breakpoints
        }
        if sum(each.slots for each in (watched, *self._set.values())) > _SLOTS:
            raise UserError(
                f"The processor has {_SLOTS} debug registers, of 8 bytes each, and too few are "
                "free. Remove another data breakpoint."
            )
        if await self._gdb.evaluate_integer("$_gdb_major") >= _SAFE_GDB:
            async with self._selector.on_side(True, HostKey(1)):
                made = await self._gdb.breakpoints.watch(f"*{watched.pointer}", spec.access)
        else:
            made = await self._watch_in_one_thread(watched, spec.access)
        self._set[made.number] = watched
        if spec.access != "read":
            self._seen[made.number] = ""
        if watched.owner and watched.owner.return_address:
            await self._expire_at(watched.owner.return_address, watched.thread, made.number)
        return made

    async def look(self) -> dict[int, tuple[str, str]]:
        """The changes since the last look. Of several at one instruction, cuda-gdb reports one."""
        numbers = [each for each in sorted(self._seen) if each in self._gdb.breakpoints]
        if len(self._set) < 2:
            return {}
        replies = await self._gdb.send_all(
            evaluation(f"*{self._set[each].pointer}") for each in numbers
        )
        before, self._seen = (
            self._seen,
            {n: each.value for n, each in zip(numbers, replies, strict=True)},
        )
        return {n: (before[n], now) for n, now in self._seen.items() if before[n] not in ("", now)}

    async def has_expired(self, number: int) -> bool:
        """Whether it watches a local whose function has returned."""
        if number not in self._set or (owner := self._set[number].owner) is None:
            return False
        thread, function, depth = self._set[number].thread, owner.function, owner.depth
        try:
            async with self._selector.at(thread) as gdb:
                level = await gdb.stack_depth() - depth
                return level < 0 or (await gdb.frames(level, 1))[0].function != function
        except ThreadGone:
            return True

    async def _expire_at(self, address: int, thread: HostKey, number: int) -> None:
        """Or the next call of the same function would seem to be the same frame."""

        async def on_return(stop: Stop) -> None:
            if self.on_expired and number in self._gdb.breakpoints:
                await self.on_expired(number)
            if number not in self._gdb.breakpoints:
                await self._gdb.breakpoints.delete(trap)

        trap = await self._gdb.breakpoints.internal(at_address(address, thread.number), on_return)

    async def _watch_in_one_thread(self, watched: Watched, access: str) -> GdbBreakpoint:
        """A watchpoint that mentions a local is one thread's, and is left alone at such a load."""
        async with self._selector.at(watched.thread) as gdb:
            depth = await gdb.stack_depth()
        for level in range(depth - 1, max(depth - _DEEPEST_OWNER, 0) - 1, -1):
            async with self._selector.at(watched.thread, level) as gdb:
                if local := next(iter(await Varobjs(gdb).locals()), None):
                    made = await gdb.breakpoints.watch(
                        f"{watched.pointer}[0 * sizeof({local.name})]", access
                    )
                    self._warn(
                        f"{_OLD_GDB} So they see only the thread they are set in. {_UPGRADE}"
                    )
                    return made
        raise UserError(f"{_OLD_GDB} {_UPGRADE}")

    async def _owner(self, thread: HostKey, address: int) -> Owner | None:
        async with self._selector.at(thread) as gdb:
            frames, depth = await gdb.frames(0, _DEEPEST_OWNER), await gdb.stack_depth()
            replies = await gdb.send_all(
                itertools.chain.from_iterable(
                    (f"-stack-select-frame {each.level}", evaluation("(unsigned long)$sp"))
                    for each in frames
                )
            )
            outermost = re.search(r"frame at (0x\w+)", (await gdb.console("info frame")).console)
        tops = [int(reply.results.get("value", "0"), 0) for reply in replies[1::2]]
        tops.append(int(outermost[1], 16) if outermost else 0)
        for frame, (top, bottom) in zip(frames, itertools.pairwise(tops), strict=False):
            if top - _RED_ZONE * (frame.level == 0) <= address < bottom:
                caller = next((each.address for each in frames[frame.level + 1 :]), None)
                return Owner(frame.function, depth - frame.level, caller)
        return None

    async def _check_instruction(self, address: int) -> None:
        """cuda-gdb would accept any address, and then corrupt the code or fail to resume."""
        permissions = self._target.permissions_at(address)
        is_host = "x" in (permissions or "")
        try:
            async with self._selector.on_side(is_host, HostKey(1)) as gdb:
                code = await disassembly.function_around(gdb, address)
        except UserError:
            if is_host:
                return  # Stripped code has no functions to check against.
            code = []
        # With no kernel on the GPU, its code is decoded as the host's.
        if permissions is not None and not is_host and address % INSTRUCTION_BYTES:
            code = []
        if not (self._target.pid and any(each.address == address for each in code)):
            raise UserError(
                f"No instruction that is loaded now starts at {address:#x}. An address lasts for "
                "one run; set it again from the disassembly."
            )


async def _is_bit_field(gdb: Gdb, expression: str) -> bool:
    if not (member := re.fullmatch(r"(.+)(?:\.|->)(\w+)", expression)):
        return False
    (reply,) = await gdb.send_all([on_console(f"ptype/mt {member[1]}")])
    return re.search(rf"\b{member[2]} : \d+;", reply.console) is not None

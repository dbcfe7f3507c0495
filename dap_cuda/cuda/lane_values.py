"""What one lane's registers, and the memory around it, say about the terms of a trace."""

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.gdb.commands import Gdb, c_evaluation
from dap_cuda.protocol.cuda import GpuThread
from dap_cuda.sass.arithmetic import MASK
from dap_cuda.sass.trace import Load, Term

# Shared and local memory each have a window of this size among the generic addresses.
WINDOW = 1 << 24


class Constants:
    """The constant banks of one kernel."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._words: dict[str, int | None] = {}

    async def word(self, bank: int, offset: int, is_needed: bool) -> int | None:
        ways = [f"*(@parameter int*){offset:#x}"] if bank == 0 else []
        # A last resort: from then on cuda-gdb takes `unsigned int` for a type in constant memory.
        ways += [f"(int)*$_cuda_const_bank({bank}, {offset})"] if is_needed else []
        for way in ways:
            if way not in self._words:
                (reply,) = await self._gdb.send_all([c_evaluation(way)])
                self._words[way] = None if reply.error else int(reply.results["value"], 0)
            if self._words[way] is not None:
                return self._words[way]
        return None


class LaneValues:
    """Needs the lane selected. It assumes that the lane ran the trace."""

    def __init__(
        self,
        lane: GpuThread,
        observed: list[tuple[Term, int]],
        stores: int,
        memory: Memory,
        constants: Constants,
    ) -> None:
        """`stores` counts those of the trace, and any since, which spoil the loads before them."""
        self._lane = lane
        self._observed = observed
        self._stores = stores
        self._memory = memory
        self._constants = constants
        self._known: dict[Term, int | None] = dict(observed)
        # Whether a value came from memory that another thread may have changed since.
        self.has_reread = False

    def is_observed(self, term: Term) -> bool:
        return any(each is term for each, _ in self._observed)

    async def value(self, term: Term) -> int | None:
        return await self._value(term, self._known, may_read=True)

    async def address(self, halves: tuple[Term, Term]) -> int | None:
        low, high = [await self.value(each) for each in halves]
        return None if low is None or high is None else high << 32 | low

    async def fits(self) -> bool:
        """Whether the registers hold what the trace would have left in them."""
        known = dict(self._known)
        for term, held in self._observed:
            if known[term] != held or await self._compute(term, known, False) not in (held, None):
                return False
        return True

    async def _value(self, term: Term, known: dict[Term, int | None], may_read: bool) -> int | None:
        if term not in known:
            known[term] = await self._compute(term, known, may_read)
        return known[term]

    async def _compute(
        self, term: Term, known: dict[Term, int | None], may_read: bool
    ) -> int | None:
        inputs = []
        for each in term.inputs:
            if (value := await self._value(each, known, may_read)) is None:
                return None
            inputs.append(value)
        if term.formula:
            result: int | None = term.formula(*inputs)
        elif term.bank is not None:
            result = await self._constants.word(term.bank, inputs[0], may_read)
        elif term.load and may_read:
            result = await self._load(term.load, (inputs[1] << 32 | inputs[0]) + term.load.offset)
        else:
            result = self._special_register(term.special_register)
        return None if result is None else result & MASK

    async def _load(self, load: Load, address: int) -> int | None:
        if load.stores_before < self._stores and not load.is_read_only:
            return None
        space = "generic" if load.space == "global" else load.space
        data = await self._memory.read(Location(address, space, GpuKey.of(self._lane)), load.size)
        if len(data) < load.size:
            return None
        # A stack is at the top of its window, and no other thread can reach it.
        is_own = load.space == "local" or (
            address % WINDOW >= WINDOW // 2
            and await self._memory.are_readable("global", [address]) == [False]
        )
        self.has_reread |= not (is_own or load.is_read_only)
        return int.from_bytes(data, "little", signed=load.is_signed)

    def _special_register(self, name: str) -> int | None:
        indices = {"SR_TID": self._lane.thread, "SR_CTAID": self._lane.block}
        register, _, axis = name.partition(".")
        if register in indices and axis in ("X", "Y", "Z"):
            return indices[register]["XYZ".index(axis)]
        return self._lane.lane if name == "SR_LANEID" else None

"""What a breakpoint hit means: a stop, a logged line, or nothing."""

from collections.abc import Callable
from itertools import groupby

from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.process import GdbError
from dap_cuda.protocol.cuda import Coordinates, Warp
from dap_cuda.session.binder import Binder, Binding
from dap_cuda.session.breakpoints import split_log_message
from dap_cuda.session.editor import Editor
from dap_cuda.session.evaluator import Evaluator
from dap_cuda.session.halt import Halt


class Hits:
    """Also finds the hits that cuda-gdb would skip.

    When warps stand at several breakpoints at once, cuda-gdb reports one, and on resuming takes
    the others past theirs without a word.
    """

    def __init__(
        self, binder: Binder, grid: Grid, selector: Selector, evaluator: Evaluator, editor: Editor
    ) -> None:
        self._binder = binder
        self._grid = grid
        self._selector = selector
        self._evaluator = evaluator
        self._editor = editor
        # The breakpoints accounted for since the GPU last ran freely.
        self.settled: set[int] = set()
        self._mentioned: set[int] = set()

    def on_free_run(self) -> None:
        self.settled.clear()
        self._mentioned.clear()

    def settle_at(self, address: int) -> None:
        sites = self._binder.sites.values()
        self.settled.update(each.binding.user.id for each in sites if address in each.gpu_addresses)

    async def register(self, bindings: list[Binding], thread: ThreadKey) -> Halt | None:
        stopping = []
        for binding in {each.user.id: each for each in bindings if each.is_bound}.values():
            self.settled.add(binding.user.id)
            binding.hits += 1
            if not binding.wish.fires_on(binding.hits):
                continue
            if binding.wish.log_message:
                await self._log(binding.wish.log_message, thread)
            else:
                stopping.append(binding)
        if not stopping:
            return None
        reason = "breakpoint" if any(each.wish.path for each in stopping) else "function breakpoint"
        return Halt(reason, thread, breakpoint_ids=tuple(each.user.id for each in stopping))

    async def next_waiting(self, give_up: Callable[[], bool]) -> Halt | None:
        """A hit that has happened on the GPU and has not been reported."""
        for binding, warps in await self._waiting(self.settled):
            thread = await self._first_match(binding, warps, give_up)
            if give_up():
                return None
            self.settled.add(binding.user.id)
            if thread and (halt := await self.register([binding], thread)):
                return halt
        return None

    async def mention_waiting(self) -> None:
        """For a step, which stays with its thread but may let the others move on."""
        waiting = await self._waiting(self.settled | self._mentioned)
        self._mentioned.update(self._binder.bindings)
        for binding, (warp, *_) in waiting:
            if binding.wish.is_plain:
                thread = GpuKey(warp.kernel, warp.block, warp.first_active_thread)
                self._editor.say(
                    f"GPU {thread.describe()} is waiting at breakpoint {binding.wish}. "
                    "Continue goes there, unless this stepping moves it on."
                )

    async def _waiting(self, ignored: set[int]) -> list[tuple[Binding, list[Warp]]]:
        sites = [
            site
            for site in self._binder.sites.values()
            if site.gpu_addresses and site.binding.user.id not in ignored
        ]
        if not sites or not await self._grid.kernels():
            return []
        warps = await self._grid.warps()
        found: dict[int, list[Warp]] = {}
        for site in sites:
            if there := [warp for warp in warps if int(warp.pc, 16) in site.gpu_addresses]:
                found.setdefault(site.binding.user.id, []).extend(there)
        return [(self._binder.bindings[id], there) for id, there in found.items()]

    async def _first_match(
        self, binding: Binding, warps: list[Warp], give_up: Callable[[], bool]
    ) -> GpuKey | None:
        if not binding.wish.condition:
            return GpuKey(warps[0].kernel, warps[0].block, warps[0].first_active_thread)
        for (kernel, block), group in groupby(warps, lambda warp: (warp.kernel, warp.block)):
            if give_up():
                break
            numbers = {warp.warp for warp in group}
            rows = await self._grid.threads(Coordinates(kernel, list(block)))
            there = [row for row in rows if row.warp in numbers and row.state == "active"]
            if match := await self._selector.first_where(there, binding.wish.condition):
                return GpuKey.of(match)
        return None

    async def _log(self, message: str, thread: ThreadKey) -> None:
        parts = [f"[{thread.describe()}] "] if isinstance(thread, GpuKey) else []
        for text, expression in split_log_message(message):
            try:
                parts.append(await self._evaluator.text(thread, expression) if expression else text)
            except GdbError as error:
                parts.append(f"<{expression}: {error}>")
        self._editor.say("".join(parts))

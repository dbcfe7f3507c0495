"""Loads `shim/following.c`, and takes its questions to the features that act at a launch."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeVar

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.cuda.coordinates import HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.breakpoints import at_symbol
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.launches import shim_format
from dap_cuda.launches.shim import Kernel, Launch, Shim
from dap_cuda.launches.shim_format import NEVER, Kind, Order, Reach
from dap_cuda.shim import loader
from dap_cuda.targets.base import Target


class Orders(NamedTuple):
    """For this launch and later ones, until the one that is asked about next."""

    flags: Order = Order.NONE
    ask_at: int = NEVER


class Hook:
    """A feature that acts at launches. A method that returns a stop has it shown."""

    @property
    def reach(self) -> Reach:
        """Which kernels it must be asked about at their next launch, if they are new."""
        return Reach.NONE

    @property
    def state(self) -> object:
        """When this or the breakpoints change, the kernels that it `concerns` are asked about."""
        return None

    def concerns(self, kernel: Kernel) -> bool:
        return False

    async def sync(self) -> None:
        """Comes before each resume, and when the breakpoints change at a stop."""

    async def before(self, kernel: Kernel, number: int) -> Orders:
        return Orders()

    async def on_ready(self, launch: Launch, thread: ThreadKey) -> StopInfo | None:
        """After `ASK_READY`. Its arguments are known, and its inputs kept, but it has not begun."""
        return None

    async def on_ended(self, launch: Launch, thread: ThreadKey) -> StopInfo | None:
        """After `ASK_ENDED`, and before it is run again."""
        return None

    def on_exit(self) -> None:
        """The program has ended."""

    async def on_notice(self, question: shim_format.Question, thread: ThreadKey) -> StopInfo | None:
        """For the other kinds of question."""
        return None


H = TypeVar("H", bound=Hook)


@dataclass
class Launches:
    gdb: Gdb
    target: Target
    selector: Selector
    breakpoints: LogicalBreakpoints
    shim: Shim
    most_kept: int

    def __post_init__(self) -> None:
        self.hooks: list[Hook] = []
        # Whether the kernel that a thread waits for needs nothing from the host.
        self.is_only_slow: Callable[[HostKey], Awaitable[bool]] | None = None
        # Why launches are not followed, as the end of a sentence.
        self.why_not = "the program was not launched here, or has not started CUDA"
        self._from_agent: dict[str, int] = {}
        self._question: int | None = None
        self._synced: object = None
        self._has_failed = False
        self._stop: StopInfo | None = None

    @property
    def will_not_load(self) -> bool:
        target = self.target
        return (
            self._has_failed
            or bool(target.run_remotely)
            or not (target.is_at_start or target.is_worker)
        )

    async def load(self) -> None:
        """Needs a host thread selected, as the program starts CUDA."""
        if self.target.run_remotely:
            self.why_not = "the program runs on another machine"
            return
        try:
            (signal,) = await loader.addresses_of(self.gdb, [loader.LAUNCH_SIGNAL])
            values = {"on_question": signal, "most_kept": self.most_kept, **self._from_agent}
            self.shim.symbols = await loader.load(
                self.gdb, loader.FOLLOWING_IMAGE, values, self.target.undo_at_detach
            )
        except GdbError as error:
            self._has_failed = True
            self.why_not = f"{str(error).rstrip('.')}, and CUDA 12.4's driver is needed"
            return
        self.why_not = ""
        if self._question is None:
            place = at_symbol(loader.LAUNCH_SIGNAL)
            self._question = await self.gdb.breakpoints.internal(place, self._on_question)

    def on_exec(self) -> None:
        self.shim.forget()
        self._from_agent, self._synced = {}, None

    async def use_callback(self, name: str, address: int) -> None:
        """One of the agent's: `list_pools` or `rebuild`."""
        self._from_agent[name] = address
        await self.shim.set(name, address)

    async def suspend(self, is_on: bool) -> None:
        await self.shim.set("is_suspended", is_on)

    def hook(self, kind: type[H]) -> H:
        return next(each for each in self.hooks if isinstance(each, kind))

    def take_stop(self) -> StopInfo | None:
        stop, self._stop = self._stop, None
        return stop

    async def sync(self) -> None:
        for hook in self.hooks:
            await hook.sync()
        state = (
            [*self.breakpoints.by_id, *self.breakpoints.physicals],
            [e.state for e in self.hooks],
        )
        if not self.shim.symbols or state == self._synced:
            return
        self._synced = state
        await self.shim.set("reach", max(each.reach for each in self.hooks))
        for kernel in self.shim.kernels.values():
            is_busy = kernel.orders or kernel.ask_at != NEVER or kernel.module.build
            if kernel.ask_at > 1 and (is_busy or any(e.concerns(kernel) for e in self.hooks)):
                await self.shim.order(kernel, kernel.orders, 1)

    async def _on_question(self, stop: Stop) -> None:
        thread = HostKey(stop.host_thread)
        async with self.selector.at(thread) as gdb:
            question = await self.shim.read(
                shim_format.Question, await gdb.evaluate_integer("$rdi")
            )
        if question.kind == Kind.BEFORE:
            kernel = await self.shim.kernel_at(question.subject, question.device)
            given = []
            for hook in self.hooks:
                # The one before may have compiled a text, which the breakpoints are yet to be in.
                await self.breakpoints.sync_compiled()
                given.append(await hook.before(kernel, question.detail))
            flags = reduce(or_, (each.flags for each in given))
            await self.shim.order(kernel, flags, min(each.ask_at for each in given))
        elif question.kind == Kind.STILL_RUNNING:
            is_slow = self.is_only_slow is not None and await self.is_only_slow(thread)
            await self.shim.write(self.shim.symbols["waits_on"], is_slow)
        elif question.kind not in (Kind.READY, Kind.ENDED):
            await self._tell_all(lambda hook: hook.on_notice(question, thread))
        elif launch := await self.shim.launch():
            is_ready = question.kind == Kind.READY
            await self._tell_all(lambda e: (e.on_ready if is_ready else e.on_ended)(launch, thread))

    async def _tell_all(self, tell: Callable[[Hook], Awaitable[StopInfo | None]]) -> None:
        for hook in self.hooks:
            self._stop = await tell(hook) or self._stop

"""Tells a kernel that hangs from one that is slow. It needs no switch."""

import contextlib
from dataclasses import dataclass, replace

from dap_cuda.checks.finding import finding
from dap_cuda.checks.looks import Look, Looks, State
from dap_cuda.checks.wait_text import Crowd, Story, story_of
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.driver import is_driver_frame, is_driver_stack, is_launch_wait
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.cuda.programs import is_probed
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.inspection.waiting.waits import Waits
from dap_cuda.protocol.report import HANG, Related
from dap_cuda.targets.base import Target

# How long the program runs between two looks.
SECONDS = 0.5
_HOST_DEPTH = 24
_MOST_RELATED = 8
_ONE_LOOK = "All of them wait, but one look cannot tell whether that would last."
_MOVED = f"They have moved in the last {SECONDS} s, so the kernel is not stuck."
_HELD = (
    "They may be waiting for the host, which dap-cuda holds at each launch for a few seconds. "
    'Let the program run on, or set "launchBlocking": false.'
)
_MAY_AWAIT_HOST = (
    "A kernel has run for {} s, and may be waiting for the host or for a later kernel. So the "
    "host goes on, and does not wait for that kernel again."
)
_IDLE = "No host thread waits for the GPU, so this may be a persistent kernel that has no work yet."
_ONLY_OUTSIDERS = "Only the host or another kernel could end the wait."
_ONLY_HOST = "The host cannot end the wait, as CUDA_LAUNCH_BLOCKING=1 holds it at the launch."


@dataclass
class Hangs:
    gdb: Gdb
    target: Target
    selector: Selector
    waits: Waits
    looks: Looks
    places: Places

    async def look(self, thread: GpuKey) -> Look | None:
        """A pause is worth having even if the code cannot be read."""
        with contextlib.suppress(GdbError, ThreadGone):
            # Its programs wait for the debugger, and are shown as whole programs.
            if is_probed((await self.selector.frames(thread, 1))[0]):
                return None
            return await self.looks.take(thread, await self.waits.kernels())
        self.waits.clear()
        return None

    async def needs_second(self, look: Look) -> bool:
        is_open = look.state in (State.ALL_WAIT, State.BLOCK_WAITS)
        return is_open and self.target.is_live and not await self._is_our_doing(look)

    async def judge(self, info: StopInfo, look: Look, earlier: Look | None) -> StopInfo:
        """The stop as a finding, or else with a word on who waits for whom."""
        if (story := story_of(look, self.places)) is None:
            return info
        name = look.block[0].kernel.name
        if look.state is State.DEADLOCK:
            return await self._found(info, f"GPU hang: {name} is deadlocked", story)
        if look.state is State.BUSY:
            doubt = ""
        elif await self._is_our_doing(look):
            doubt = _HELD
        elif earlier is None:
            doubt = _ONE_LOOK
        elif not look.is_same_as(earlier):
            doubt = _MOVED
        elif look.polls_memory and await self._is_host_elsewhere():
            doubt = _IDLE
        else:
            rescue = _ONLY_HOST if self.target.blocks_launches else _ONLY_OUTSIDERS
            story = replace(story, text=f"{story.text} {rescue}") if look.polls_memory else story
            return await self._found(info, f"GPU hang: {name} has not moved in {SECONDS} s", story)
        return replace(info, detail=f"{story.text} {doubt}".strip())

    async def at_time_out(self, host: HostKey, seconds: float) -> str:
        """What to say when the host gives up waiting for a kernel. That may be nothing."""
        look = await self._look_from(host)
        if look and look.state is State.DEADLOCK:
            return f"The kernel {look.block[0].kernel.name} is deadlocked, and will never end."
        return "" if look and not look.may_await_host else _MAY_AWAIT_HOST.format(seconds)

    async def is_only_slow(self, host: HostKey) -> bool:
        """Whether the host can wait on for a kernel, with no risk of a deadlock."""
        look = await self._look_from(host)
        return bool(look and look.state is not State.DEADLOCK and not look.may_await_host)

    async def _look_from(self, host: HostKey) -> Look | None:
        async with self.selector.on_side(False, host):
            thread = await self.selector.current_thread()
        look = await self.look(thread) if isinstance(thread, GpuKey) else None
        self.waits.clear()
        async with self.selector.at(host):
            pass
        return look

    async def _is_our_doing(self, look: Look) -> bool:
        if not (look.polls_memory and self.target.is_live and self.target.has_called_driver):
            return False
        if self.target.blocks_launches:
            return not self.target.sets_launch_blocking
        # After one kernel has timed out, the host still waits for others.
        return any(is_launch_wait(frame) for each in await self._host_stacks() for frame in each)

    async def _is_host_elsewhere(self) -> bool:
        return self.target.is_live and not any(map(_is_in_cuda_call, await self._host_stacks()))

    async def _host_stacks(self) -> list[list[Frame]]:
        threads = [each.number for each in await self.gdb.host_threads()]
        return await self.gdb.host_stacks(threads, _HOST_DEPTH)

    async def _found(self, info: StopInfo, title: str, story: Story) -> StopInfo:
        related = [await self._related(story.waits, is_awaited=False)]
        related += [await self._related(e, is_awaited=True) for e in story.awaited[:_MOST_RELATED]]
        fault = finding(HANG, title, story.text, related=(each for each in related if each.line))
        # Ctrl-C's signal must still reach the program.
        reason = info.reason if info.signal else Reason.FAULT
        return StopInfo(reason, story.waits.members[0].first, fault=fault)

    async def _related(self, crowd: Crowd, is_awaited: bool) -> Related:
        focus = await self.selector.find(crowd.members[0].first.coordinates)
        return Related("awaited" if is_awaited else "waits", crowd.path, crowd.line, focus)


def _is_in_cuda_call(stack: list[Frame]) -> bool:
    # A stack that has been cut short does not end in the C library.
    is_drivers_own = is_driver_stack(stack) and not is_driver_frame(stack[-1])
    return any(map(is_driver_frame, stack)) and not is_drivers_own

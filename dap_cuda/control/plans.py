"""Every way of moving the program is a plan on a stack, with Continue at the bottom.

cuda-gdb forgets a step at any stop, and most stops are not for the user: a compile was caught, a
condition was false, another warp reached our breakpoint. So the plans remember, and at each stop:

1. Each plan, from the top, is asked whether the stop is its own doing (`explains`).
2. If not, the stop is classified, and each plan may hide or change the result (`review`).
3. If nothing is left to show, the top plan gives the next command (`next_move`). One that has
   nothing more to do is popped, and the plan below it is asked.

A stop that the user sees pops all but Continue. A plan undoes its changes to cuda-gdb as it is
popped (`leave`). A change that is for one command alone goes on the exit stack of `next_move`.
"""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TypeVar

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import StopInfo


@dataclass(frozen=True)
class Move:
    """A command that resumes the program, for the thread that is selected."""

    command: str


CONTINUE = Move("-exec-continue")


class Plan:
    # False for one that moves a single warp or thread.
    is_free_run = True
    # If so, it is popped at the next stop. Undoing its changes needs the program stopped.
    is_abandoned = False

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo | None:
        """A StopInfo if it has reached a stop for the user, and None if it has no more to do."""
        raise NotImplementedError

    def on_moved(self) -> None:
        """cuda-gdb has taken the move that this plan gave."""

    def explains(self, stop: Stop) -> bool:
        return False

    async def lets_pass(self, hit: dict[int, LogicalBreakpoint], thread: ThreadKey) -> bool:
        """Whether this thread's hit of the user's breakpoints, by number, is not to count."""
        return False

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        """There is no `stop` for a hit that cuda-gdb did not report."""
        return info

    async def leave(self) -> None:
        pass


P = TypeVar("P", bound=Plan)


class PlanStack:
    def __init__(self, bottom: Plan) -> None:
        self._plans = [bottom]

    @property
    def is_free_run(self) -> bool:
        return all(each.is_free_run for each in self._plans)

    def find(self, kind: type[P]) -> P | None:
        return next((each for each in reversed(self._plans) if isinstance(each, kind)), None)

    def push(self, plan: Plan) -> None:
        self._plans.append(plan)

    async def pop(self, plan: Plan) -> None:
        """With those above it."""
        while plan in self._plans:
            await self._plans.pop().leave()

    async def clear(self) -> None:
        for plan in self._plans[1:2]:
            await self.pop(plan)

    def abandon(self) -> None:
        for plan in self._plans[1:]:
            plan.is_abandoned = True

    async def drop_abandoned(self) -> None:
        for plan in [each for each in reversed(self._plans) if each.is_abandoned]:
            self._plans.remove(plan)
            await plan.leave()

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo:
        while (move := await (top := self._plans[-1]).next_move(until_stop)) is None:
            await self.pop(top)
        return move

    def on_moved(self) -> None:
        self._plans[-1].on_moved()

    def explains(self, stop: Stop) -> bool:
        return any(each.explains(stop) for each in reversed(self._plans))

    async def lets_pass(self, hit: dict[int, LogicalBreakpoint], thread: ThreadKey) -> bool:
        return any([await each.lets_pass(hit, thread) for each in self._plans[::-1]])

    async def review(self, info: StopInfo | None, stop: Stop | None = None) -> StopInfo | None:
        for plan in self._plans[::-1]:
            info = info and await plan.review(info, stop)
        return info

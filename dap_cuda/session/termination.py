"""`terminate`: the program is asked to end. Only a second request or a time limit kills it."""

import asyncio
from collections.abc import Callable

from dap_cuda.control.run_state import RunState
from dap_cuda.editor.editor import Editor
from dap_cuda.session.deaths import KILLED
from dap_cuda.session.debuggee import Debuggee


class Termination:
    def __init__(
        self, debuggee: Debuggee, editor: Editor, end: Callable[[int | None], None]
    ) -> None:
        self._debuggee = debuggee
        self._editor = editor
        self._end = end
        self._limit: asyncio.TimerHandle | None = None

    async def request(self, number: int | None) -> None:
        """Needs no lock. `number` is as `Target.ask_to_end` takes it."""
        debuggee = self._debuggee
        target, execution = debuggee.target, debuggee.execution
        if self._limit or not self._can_be_asked():
            self._kill()
            return
        seconds = debuggee.config.kill_after
        self._limit = asyncio.get_running_loop().call_later(seconds, self._on_limit)

        async def ask() -> None:
            await target.ask_to_end(debuggee.gdb, number)
            # Only now, or Python would run on past its breakpoint before the signal came.
            debuggee.python.lifetime.close()
            if debuggee.python.stops.stop:
                debuggee.python.stops.leave()

        if target.why_no_interrupt:
            await ask()
        else:
            execution.run_to_end(ask)

    def cancel(self) -> None:
        if self._limit:
            self._limit.cancel()

    def _can_be_asked(self) -> bool:
        target, execution = self._debuggee.target, self._debuggee.execution
        is_stopped, pause = execution.state is RunState.STOPPED, execution.pending_pause
        return (
            (is_stopped or execution.state.is_running)
            and not (pause and pause.is_debugger_stuck)
            and bool(target.pid and self._debuggee.config.kill_after)
            and not target.is_attached
            # No handler runs after a GPU fault.
            and not (is_stopped and execution.require_stopped().is_fatal)
        )

    def _on_limit(self) -> None:
        who = "The program" if self._debuggee.target.exit_code is None else "A child process"
        self._editor.say(
            f"{who} did not end within {self._debuggee.config.kill_after:g} s of being asked, and "
            'is killed. "killAfter" sets that time.'
        )
        self._kill()

    def _kill(self) -> None:
        target = self._debuggee.target
        is_alive = target.pid and self._debuggee.execution.state is not RunState.EXITED
        self._end(KILLED if is_alive and not target.is_attached else target.exit_code)

"""One debug session: one client, and one debuggee at a time."""

import asyncio
import itertools
import os
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.control.run_state import RunState
from dap_cuda.editor.editor import Editor, Link
from dap_cuda.errors import UserError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.protocol.config import SUBJECT_KEYS, AttachConfig, LaunchConfig, parse_config
from dap_cuda.python.side import PythonSide
from dap_cuda.sanitizer.choice import sanitizer_check
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.termination import Termination
from dap_cuda.session.trace import Trace
from dap_cuda.targets.worker import WorkerTarget

if TYPE_CHECKING:
    from dap_cuda.ranks.views import JobView

Kind = type[LaunchConfig] | type[AttachConfig]

_TERMINATED = "The debug session was terminated while it started."


class Session:
    def __init__(self, link: Link) -> None:
        self.editor = Editor(link)
        self.trace = Trace()
        self.breakpoints = BreakpointTable()
        self.numbers: Iterator[int] = itertools.count(1)
        # Held by each queued request until it is answered, and while a stop is handled.
        self.lock = asyncio.Lock()
        self.debuggee: Debuggee | None = None
        # In place of a debuggee, for the folder of a watched job.
        self.job: JobView | None = None
        self._replaced: Debuggee | None = None
        self.is_configured = False
        self._stops: asyncio.Task[None] | None = None
        self._termination: Termination | None = None
        self._ending: asyncio.Task[None] | None = None
        self._restarting: asyncio.Task[None] | None = None
        # While a request is starting the debuggee, its response is what reports a problem.
        self._start_problems: list[str] | None = None

    def require_debuggee(self) -> Debuggee:
        if self.debuggee is None:
            raise UserError("No program is being debugged. Send launch or attach first.")
        return self.debuggee

    def stopped(self) -> tuple[Debuggee, StopInfo]:
        debuggee = self.require_debuggee()
        if debuggee.sanitizer:
            raise UserError(debuggee.sanitizer.no_debugger)
        if self.is_at_python_stop:
            raise UserError(
                "This stop is debugpy's, and cuda-gdb sees a running program. Type -halt in the "
                "console to stop it there too."
            )
        return debuggee, debuggee.execution.require_stopped()

    @property
    def is_at_python_stop(self) -> bool:
        is_live = self.debuggee and self.debuggee.execution.state.is_running
        return bool(is_live and self.debuggee and self.debuggee.python.stops.is_shown)

    @property
    def is_at_finding(self) -> bool:
        """At one of compute-sanitizer's."""
        return bool(self.debuggee and self.debuggee.sanitizer and self.debuggee.sanitizer.shown)

    def thawed_python(self) -> PythonSide:
        debuggee = self.require_debuggee()
        if debuggee.pending_hits.has_backlog:
            raise UserError("Python is frozen while a breakpoint's condition is tested on the GPU.")
        return debuggee.python

    async def open(self, raw: dict[str, Any], kind: Kind) -> None:
        if self._ending:
            raise UserError("This debug session has ended.")
        if self.debuggee is not None:
            raise UserError("This debug session already has a program. Use restart.")
        await self._open(Debuggee(self._parse(raw, kind), self))

    async def configuration_done(self) -> None:
        self.is_configured = True
        await self._start_if_ready()

    async def restart(self, raw: dict[str, Any] | None) -> None:
        old = self.require_debuggee()
        if isinstance(old.target, WorkerTarget):
            old.target.restart_job()
            return
        # Made first, so that a bad configuration leaves the old run as it is.
        new = Debuggee(self._parse(raw, type(old.config)) if raw else old.config, self)
        if old.execution.state is RunState.STOPPED:
            old.on_continued(old.threads.focus)
        elif self.is_at_python_stop:
            old.python.stops.leave()
        elif old.sanitizer and old.sanitizer.shown:
            old.focus.show_continued_id(old.sanitizer.shown.focus.thread_id)
        if self._ending:
            self._ending.cancel()
            self._ending = None
        if self._stops:
            self._stops.cancel()
        self._forget_termination()
        self.editor.forget_warnings()
        await self._replace(old, new)

    def restart_unasked(self) -> None:
        """For a worker's debug session, where the user has pressed Restart. Needs no lock."""
        asked = self.debuggee

        async def restart() -> None:
            async with self.lock:
                if self.debuggee is asked and not self._ending:
                    try:
                        await self.restart(None)
                    except UserError as error:
                        self.editor.alert(str(error))

        if self._restarting is None or self._restarting.done():
            self._restarting = asyncio.create_task(restart())

    async def _replace(self, old: Debuggee, new: Debuggee) -> None:
        self._replaced, self.debuggee = old, new
        try:
            await self._starting(old.close)
            await self._open(new)
        except UserError:
            self.end()
            raise

    async def terminate(self, number: int | None) -> None:
        """Needs no lock."""
        if self.debuggee is None or self._start_problems is not None:
            self.end()
            return
        self._termination = self._termination or Termination(self.debuggee, self.editor, self.end)
        await self._termination.request(number)

    def end(self, exit_code: int | None = None, problem: str | None = None) -> None:
        """Ends the debuggee, and tells the editor once. Needs no lock."""
        self._forget_termination()
        if self._start_problems is not None:
            self._start_problems.append(problem or _TERMINATED)
        elif self._ending is None:
            if self.debuggee:
                self.debuggee.close()
            self._ending = asyncio.create_task(self._finish(exit_code, problem))

    async def close(self) -> None:
        """Frees everything, as the client is leaving."""
        if self._restarting:
            self._restarting.cancel()
            await asyncio.wait([self._restarting])
        if self._ending:
            await self._ending
        await self._discard()
        if self._replaced:
            await self._replaced.close()

    def _forget_termination(self) -> None:
        if self._termination:
            self._termination.cancel()
        self._termination = None

    def _parse(self, raw: dict[str, Any], kind: Kind) -> LaunchConfig | AttachConfig:
        config, warnings = parse_config(raw, kind)
        for warning in warnings:
            self.editor.say(warning)
        is_missing_subject = not any(raw.get(key) for key in SUBJECT_KEYS)
        if warnings and is_missing_subject:
            raise UserError(f"The configuration names nothing to debug. {' '.join(warnings)}")
        log = config.log_file and os.path.join(config.cwd, os.path.expanduser(config.log_file))
        self.trace.configure(log)
        self.editor.limits_output = config.limit_output
        return config

    async def _open(self, debuggee: Debuggee) -> None:
        self.debuggee = debuggee
        await self._starting(debuggee.prepare)
        await self._start_if_ready()

    async def _start_if_ready(self) -> None:
        debuggee = self.debuggee
        if not (self.is_configured and debuggee and debuggee.execution.state is RunState.STARTING):
            return
        config = debuggee.config
        try:
            # The filters can come after `launch`, and some need another kind of target.
            if debuggee.sanitizer_check != sanitizer_check(config, self.breakpoints.filters):
                await self._replace(debuggee, Debuggee(config, self))
                return
            await self._starting(debuggee.start)
        except UserError:
            self.end()
            raise
        self._stops = asyncio.create_task(self._serve_stops(debuggee))

    async def _starting(self, stage: Callable[[], Awaitable[None]]) -> None:
        problems = self._start_problems = []
        try:
            await stage()
            if problems:
                raise UserError(problems[0])
        except UserError as error:
            await self._discard()
            raise UserError(problems[0] if problems else str(error)) from None
        finally:
            self._start_problems = None
            if _TERMINATED in problems:
                self.end()

    async def _serve_stops(self, debuggee: Debuggee) -> None:
        try:
            await debuggee.execution.serve(self.lock)
        except Exception as error:
            self.end(problem=internal_error(error))

    async def _finish(self, exit_code: int | None, problem: str | None) -> None:
        if self.debuggee:
            # This fails the commands in flight, so that whoever holds the lock lets go.
            await self.debuggee.close()
        async with self.lock:
            if problem:
                self.editor.alert(problem)
            if exit_code is not None:
                self.editor.event("exited", {"exitCode": exit_code})
            self.editor.event("terminated")

    async def _discard(self) -> None:
        self._forget_termination()
        if self._stops:
            self._stops.cancel()
        if self.debuggee:
            await self.debuggee.close()
        self.debuggee = None


def internal_error(error: Exception) -> str:
    traceback.print_exception(error)
    return f'dap-cuda failed inside ({error!r}). Please report it, with a "logFile" of the run.'

"""One run of one program, from its start to its end."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable

from dap_cuda.breakpoints.unbound import UnboundReport
from dap_cuda.control.run_state import RunState
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb.process import GdbError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.jit.capture import Capture
from dap_cuda.linux import system
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.sanitizer.choice import why_unchecked
from dap_cuda.session.notifications import mention_ending
from dap_cuda.session.parts import Owner, Parts
from dap_cuda.session.setup import run_commands, start_debugger
from dap_cuda.session.triton_answers import triton_answers
from dap_cuda.targets.launch import LaunchTarget
from dap_cuda.targets.plain import PlainTarget

# How long a request that changes breakpoints waits to know that the program is being stopped.
_INTERRUPT_SECONDS = 1.0


class Debuggee(Parts):
    def __init__(self, config: LaunchConfig | AttachConfig, owner: Owner) -> None:
        super().__init__(config, owner, observer=self, on_problem=self._end)
        self._applied_filters: set[str] = set()
        self._closing: asyncio.Task[None] | None = None
        self._death_check: asyncio.Task[None] | None = None

    async def prepare(self) -> None:
        config, target = self.config, self.target
        await target.open()
        await start_debugger(self.gdb, config, target, self._listings, self._owner.editor)
        await target.prepare(self.gdb)
        if target.is_live:
            self.paths.build_check.on_loaded(await self.gdb.executable())
        else:
            self.paths.build_check.on_loaded(str(self._folder / "dump.nvcudmp"), is_dump=True)
        if self._workers:
            await self._workers.prepare(self._folder)
        await self.kernels.recover(await target.earlier_kernels(self.gdb), target.text_folders)
        await target.insert_breakpoints(self.gdb)
        if target.is_python and isinstance(target, LaunchTarget):
            await self._symbols.install()
        if not self._refusal:
            await self._insert_internal_breakpoints()
            if not target.why_no_debugpy:
                await self.python.lifetime.prepare(config, self._folder)
            elif target.is_at_start and (config.stop_on_entry or config.stop_at_entry):
                await self._classifier.stop_on_entry()
        await self.apply_breakpoints()

    async def start(self) -> None:
        editor, target = self._owner.editor, self.target
        if target.is_live:
            await run_commands(self.gdb, self.config.pre_run_commands, "preRunCommands", editor)
        if self.sanitizer:
            await self.sanitizer.start()
        await self.execution.start()
        self._mention_unchecked()
        # With no debugger, the program's parent reports its end.
        if target.is_live and not isinstance(target, PlainTarget):
            self._death_check = asyncio.create_task(self._deaths.run())
        if target.is_live:
            module = self.config.module if isinstance(self.config, LaunchConfig) else ""
            process = {
                "name": target.program or module or target.executable,
                "startMethod": target.start_method,
                "systemProcessId": target.pid or 0,
            }
            editor.event(
                "process", process | ({"isLocalProcess": False} if target.run_remotely else {})
            )

    async def breakpoints_changed(self) -> None:
        if self.execution.state is not RunState.STARTING:
            self._mention_unchecked()
        if self.sanitizer:
            await self.breakpoints.sync()
        elif self.execution.state in (RunState.STARTING, RunState.STOPPED):
            await self.apply_breakpoints()
            if self._workers:
                self._workers.on_breakpoints_changed()
        elif self.execution.state.is_running:
            has_work = await self.breakpoints.take_changes()
            self.recorded.recording.review()
            self.python.breakpoints.sync()
            if self._workers:
                self._workers.on_breakpoints_changed()
            # First, as debugpy cannot answer once the program is interrupted.
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.python.breakpoints.settled(), _INTERRUPT_SECONDS)
            has_work |= self._applied_filters != self._owner.breakpoints.filters
            if has_work and (sent := self.execution.interrupt()):
                await asyncio.wait([sent], timeout=_INTERRUPT_SECONDS)

    async def look_for_sources(self, path: str) -> None:
        """In this file or folder too."""
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        self.kernels.index.add_root(folder)
        self.paths.prefer(path)
        self._uncaptured.forget_guesses()
        await self.kernels.recover(await self.target.earlier_kernels(self.gdb), [folder])

    def close(self) -> Awaitable[None]:
        """Begins at once, and finishes even if whoever waits for it is cancelled."""
        self.execution.finish()
        held = self.python.lifetime.hold()
        self.python.lifetime.close()
        if self.sanitizer:
            self.sanitizer.close()
        if self._death_check:
            self._death_check.cancel()
        self.gdb.on_exit = lambda message: None
        self._closing = self._closing or asyncio.create_task(self._close(held))
        return asyncio.shield(self._closing)

    async def _close(self, held: contextlib.ExitStack) -> None:
        try:
            with held:
                await self._listings.close()
                if self._workers:
                    await self._workers.close()
                await self.target.end(self.gdb)
            # Before a worker's parent is told, whose own end may be all that a client waits for.
            self.recorded.finish()
            await self.target.close()
        finally:
            try:
                self.recorded.finish()
            finally:
                shutil.rmtree(self._folder, ignore_errors=True)

    async def apply_breakpoints(self) -> None:
        if self.execution.state is not RunState.STOPPED:
            self._frozen.clear()
        await self._symbols.catch_up()
        for logical in (new := await self.breakpoints.sync()):
            # Threads that already stand there have not hit it, but a condition is a search.
            self.pending_hits.settle(logical)
            self.pending_hits.look_again()
        await self.launching.launches.sync()
        await self._launches.sync()
        self._applied_filters = self._owner.breakpoints.filters
        self._checks.mention_late()
        await self._filters.apply(self._applied_filters, self.python.entering.awaits_launch)
        await self._program_hits.sync(new, self._filters.stops_at_launch)
        await self.python.on_breakpoints_applied()

    async def on_stop_shown(self, info: StopInfo) -> None:
        if type(info.thread) is GpuKey:
            with contextlib.suppress(ThreadGone, GdbError):
                (top,) = await self.selector.frames(info.thread, 1)
                await self._listings.prepare(top.address)
        with contextlib.suppress(UserError):
            await self.recorded.on_stop(info.is_fatal)
        await self.python.on_stop_shown(info)
        await self.focus.show_stop(info)

    async def on_stop_left(self) -> None:
        self.stacks.clear()
        self.selector.expect(())
        self.python.on_stop_left()
        self.variables.handles.clear()
        self.values.forget()

    def on_continued(self, thread: ThreadKey) -> None:
        self.focus.show_continued(thread)

    async def on_exit(self, code: int, signal: str) -> None:
        # The program has ended, whatever cuda-gdb now refuses to tell.
        with contextlib.suppress(UserError):
            await self._report_exit(code, signal)
        self._owner.end(exit_code=code)

    async def _report_exit(self, code: int, signal: str) -> None:
        self.python.lifetime.close()
        if self._workers:
            await self._workers.close()
            self._workers.mention_missing_ranks()
        await self.target.on_exit()
        if code:
            mention_ending(self._owner.editor, code, signal)
            self.recorded.tell(with_midway=True)
        else:
            self.recorded.on_launches_ended()
        self._checks.mention_coverage()
        # The breakpoints of a program that had workers were meant for those.
        if not (self._refusal or (self._workers and self._workers.had_sessions)):
            await self.breakpoints.sync()
            facts = self.gdb, self.kernels, self._builds, self.target
            await UnboundReport(*facts).deliver(self.breakpoints, self._owner.editor)
            for hook in self.launching.launches.hooks:
                hook.on_exit()

    async def _insert_internal_breakpoints(self) -> None:
        target = self.target
        if self.config.debug_info != "off":
            tools = self.gdb, self.selector, self._builds
            reports = self._owner.editor.warn_once, self.places.show_errors
            capture = Capture(*tools, *reports, lambda: target.users_caches, self._cwd)
            parts = self._program_hits, self._launches, self._checks, self.launching.launches
            capture.agent.answers |= triton_answers(
                *parts, self.kernels, self._owner.editor, self.config.debug_info == "full"
            )
            capture.agent.answers |= self._checks.answers()
            capture.agent.answers["pools"] = self._use_pools
            capture.agent.answers["shim"] = lambda name: self._launches.shim.get(name)
            await capture.install(has_agent=target.agent_folder is not None)
            if target.is_worker and not target.is_at_start:
                await capture.reserve()
        await self._classifier.stop_before_asserts()
        await self._launches.install()

    async def _use_pools(self, address: int) -> bool:
        await self._checks.use_pools(address)
        await self.launching.launches.use_callback("list_pools", address)
        return True

    def _cwd(self) -> str:
        return system.read_link(f"/proc/{self.target.local_pid}/cwd")

    def _mention_unchecked(self) -> None:
        if why := why_unchecked(self.config, self._owner.breakpoints.filters, self.sanitizer_check):
            self._owner.editor.warn_once(why)

    def _end(self, problem: str | None) -> None:
        if not self._closing:
            self._owner.end(problem=problem)

"""Whether debugpy has Python stopped, and whether that is what the editor shows.

cuda-gdb sees a running program meanwhile. A stop of its own covers the Python stop, which is shown
again afterwards.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from dap_cuda.control.execution import Execution
from dap_cuda.control.focus_view import FocusView
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.python.breakpoints import PythonBreakpoints
from dap_cuda.python.link import Body, DebugpyLink
from dap_cuda.python.views import PythonViews

# debugpy stops a thread only at its next line, which one in a long C call does not reach.
PAUSE_SECONDS = 1.0
_PAUSE_AT_START_SECONDS = 10.0
# Before a covered stop is shown again, the GPU gets this long to stop once more or end its step.
_UNCOVER_SECONDS = 0.1
_UNCOVER_AFTER_STEP_SECONDS = 1.0
_COVERED = "cuda-gdb has stopped the program, so Python is frozen until you continue."


class PythonStops:
    def __init__(
        self,
        link: DebugpyLink,
        execution: Execution,
        views: PythonViews,
        breakpoints: PythonBreakpoints,
        focus: FocusView,
        editor: Editor,
    ) -> None:
        self._link = link
        self._execution = execution
        self._views = views
        self._breakpoints = breakpoints
        self._focus = focus
        self._editor = editor
        self.on_shown: Callable[[], None] = lambda: None
        # The body of debugpy's event.
        self.stop: Body | None = None
        self.is_shown = False
        # What the user is waiting for: "step" or "pause". A frozen debugpy cannot be told to forget
        # either, so one that ends when nobody waits for it is taken straight on.
        self.awaited = ""
        self._has_asked = False
        self._timer: asyncio.Task[None] | None = None

    def on_stopped(self, body: Body) -> None:
        self._execution.submit(partial(self._handle_stopped, body))

    def on_continued(self, thread: int | None) -> None:
        """For a resume that was not ours, or that overtook a second thread's stop."""
        self._execution.submit(partial(self._handle_continued, thread))

    def leave(self, awaited: str = "") -> None:
        """Call with the request that resumes debugpy."""
        assert self.stop
        thread = self._views.thread_id(self.stop["threadId"])
        was_shown, self.stop, self.is_shown, self.awaited = self.is_shown, None, False, awaited
        self._views.close("cancelled")
        if was_shown:
            self._focus.show_continued_id(thread)

    def ask_to_stop(self, reason: str) -> None:
        self.awaited = reason
        self._link.post("pause", {"threadId": "*"})
        self._has_asked = self._link.is_up
        if reason == "pause":
            seconds = PAUSE_SECONDS if self._link.is_up else _PAUSE_AT_START_SECONDS
            self._start_timer(self._pause_natively(seconds))

    def cover(self) -> None:
        """cuda-gdb's stop is about to be shown."""
        self._cancel_timer()
        self._withdraw_pause()
        self.awaited = ""
        if self.stop and self.is_shown:
            self.is_shown = False
            self._views.close(_COVERED)
            self._focus.make_way(self._views.thread_id(self.stop["threadId"]))

    def uncover(self) -> None:
        """cuda-gdb's stop has been left."""
        if self.stop:
            self._start_timer(self._show_when_running())

    def show_again(self) -> None:
        """nvim-dap takes the thread for running as soon as it asks, even if the answer is no."""
        if self.is_shown and self._editor.is_nvim_dap:
            self._show()

    async def _handle_stopped(self, body: Body) -> None:
        reason = body["reason"]
        if reason in ("step", "pause") and not self.awaited:
            if self.stop is None:
                self._link.post("continue", {"threadId": body["threadId"]})
            return
        if reason == "pause" or (reason == "entry" and self.awaited):
            body["reason"] = self.awaited
        body["hitBreakpointIds"] = self._breakpoints.on_hit(body.get("hitBreakpointIds") or [])
        self.stop, self._has_asked = body, False
        await self._show_if_uncovered()

    async def _handle_continued(self, thread: int | None) -> None:
        if self.stop and thread in (None, self.stop["threadId"]):
            self.leave()

    async def _show_if_uncovered(self) -> None:
        if self.stop and self._execution.state.is_running:
            self._execution.abandon()
            self._show()

    def _show(self) -> None:
        assert self.stop
        self._cancel_timer()
        thread = self._views.thread_id(self.stop["threadId"])
        if self.is_shown:
            self._focus.make_way(self._views.shown_thread)
        self.is_shown, self.awaited = True, ""
        self._views.open(self.stop["threadId"])
        kept = ("reason", "description", "text", "hitBreakpointIds")
        self._focus.show_python({key: self.stop.get(key) for key in kept}, thread)
        self.on_shown()

    async def _show_when_running(self) -> None:
        await self._views.evaluations_ended()
        # A GPU step leaves the host frozen, so an answer means that it has been let go.
        with contextlib.suppress(UserError):
            await self._link.post("threads")
        is_stepping = self._execution.current_step is not None
        await asyncio.sleep(_UNCOVER_AFTER_STEP_SECONDS if is_stepping else _UNCOVER_SECONDS)
        self._execution.submit(self._show_if_covered)

    async def _show_if_covered(self) -> None:
        if not self.is_shown:
            await self._show_if_uncovered()

    async def _pause_natively(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if withdrawal := self._withdraw_pause():
            await asyncio.wait([withdrawal], timeout=_UNCOVER_SECONDS)
        if self._execution.state.is_running:
            self._execution.pause(is_native=True)

    def _withdraw_pause(self) -> asyncio.Future[Body] | None:
        """Left standing, it would take the place of a breakpoint on the thread's next line."""
        has_asked, self._has_asked = self._has_asked, False
        is_standing = has_asked and self.stop is None
        return self._link.post("continue", {"threadId": "*"}) if is_standing else None

    def _start_timer(self, work: Awaitable[None]) -> None:
        self._cancel_timer()
        self._timer = self._link.start_task(work)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

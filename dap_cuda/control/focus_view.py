"""Telling the editor which thread is current: at a stop, and when the user moves the focus."""

from typing import Any

from dap_cuda.cuda import residency
from dap_cuda.cuda.coordinates import PHYSICAL, GpuKey, ThreadKey, given
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import Programs
from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.inspection.thread_names import is_vscode
from dap_cuda.inspection.threads import Threads
from dap_cuda.protocol.cuda import Coordinates, Focus, FocusBody

_ROLES = {
    "allocated": "Allocated",
    "freed": "Freed",
    "recorded": "Recorded",
    "made": "NaN made",
    "read": "Read",
    "write": "Written",
    "waits": "Threads wait",
    "awaited": "Awaited threads are",
}
# By the kind of fault, or else by the reason. Any other is its own word.
_WORDS = {
    "gpu": "fault",
    "hostAccess": "fault",
    "api": "error",
    "pause": "paused",
    "focus": "paused",
}


class FocusView:
    def __init__(
        self, selector: Selector, grid: Grid, programs: Programs, threads: Threads, editor: Editor
    ) -> None:
        self._programs = programs
        self._selector = selector
        self._grid = grid
        self._threads = threads
        self._editor = editor
        self._announced: FocusBody | None = None
        self._linked: Fault | None = None

    async def locate(self, thread: ThreadKey) -> Focus | None:
        return await self._selector.find(thread.coordinates) if isinstance(thread, GpuKey) else None

    async def current(self) -> FocusBody:
        thread = self._threads.focus
        return FocusBody(await self.locate(thread), self._threads.id_of(thread))

    async def show_stop(self, info: StopInfo) -> None:
        await self._threads.move_focus(info.thread)
        body = {
            "reason": info.reason.in_dap,
            "description": info.description,
            "text": info.detail,
            "signal": info.signal,
            "hitBreakpointIds": list(info.breakpoint_ids),
        }
        self._link_related(info.fault)
        self._show_stopped(body | _about(info.fault), await self.current())

    def show_python(self, body: dict[str, Any], thread_id: int) -> None:
        self._show_stopped(body, FocusBody(None, thread_id))

    def show_finding(self, fault: Fault, focus: FocusBody) -> None:
        """One of compute-sanitizer's, whose threads cuda-gdb does not know."""
        body = {"reason": Reason.FAULT.in_dap, "description": fault.title}
        self._link_related(fault)
        self._show_stopped(body | _about(fault), focus)

    def _link_related(self, fault: Fault | None) -> None:
        if fault and fault is not self._linked:
            self._linked = fault
            for each in fault.related:
                self._editor.link_related(_ROLES[each.role], each)

    def _show_stopped(self, body: dict[str, Any], focus: FocusBody) -> None:
        body = body | {"threadId": focus.thread_id, "allThreadsStopped": True}
        body = {key: value for key, value in body.items() if value}
        if is_vscode(self._editor):
            body |= _in_one_word(body)
        if self._editor.is_nvim_dap:
            # It asks for the threads and their names again only after a thread event.
            for reason in ("exited", "started"):
                self._editor.event("thread", {"reason": reason, "threadId": focus.thread_id})
        self._editor.event("stopped", body)
        had_gpu_focus = self._announced is not None and self._announced.focus is not None
        if focus != self._announced and (focus.focus or had_gpu_focus):
            self._editor.event("cuda/focusChanged", focus)
        self._announced = focus

    def show_continued(self, thread: ThreadKey) -> None:
        self.show_continued_id(self._threads.id_of(thread))

    def show_continued_id(self, thread_id: int) -> None:
        self._editor.event("continued", {"threadId": thread_id, "allThreadsContinued": True})

    def make_way(self, thread_id: int) -> None:
        """Call before a stop that takes the place of one in this thread."""
        # nvim-dap resumes the program if a second thread stops while it holds the first stopped.
        # VS Code must not get this event: it can leave every thread shown as running.
        if self._editor.is_nvim_dap:
            self.show_continued_id(thread_id)

    async def move(self, wanted: Coordinates, base: ThreadKey, info: StopInfo) -> FocusBody:
        focus = await residency.resolve(self._selector, self._grid, wanted, await self.locate(base))
        # In a probed Triton kernel, a block stands for its program unless a thread is named.
        is_whole = not given(wanted, ("thread", *PHYSICAL))
        program = await self._programs.of(GpuKey.of(focus)) if is_whole else None
        await self.move_to(program.key if program else GpuKey.of(focus), info)
        return await self.current()

    async def move_to(self, thread: ThreadKey, info: StopInfo) -> None:
        self._threads.visit(self._threads.focus)
        self._threads.visit(thread)
        self.make_way(self._threads.id_of(self._threads.focus))
        await self.show_stop(info if thread == info.thread else StopInfo(Reason.FOCUS, thread))


def _in_one_word(body: dict[str, Any]) -> dict[str, Any]:
    """VS Code gives the description all the room that it wants, and the thread's name the rest."""
    word = body.get("signal") or body.get("faultKind") or body["reason"].split()[-1]
    # The text is the row's tooltip.
    text = ". ".join(filter(None, [body.get("description"), body.get("text")]))
    # A thread that the focus has left would be labelled "Paused on focus".
    reason = "" if body["reason"] == Reason.FOCUS.in_dap else body["reason"]
    return {"reason": reason, "description": _WORDS.get(word, word), "text": text}


def _about(fault: Fault | None) -> dict[str, Any]:
    if fault is None:
        return {}
    return {
        "text": fault.explanation,
        "faultKind": fault.kind,
        "check": fault.id if fault.kind == "finding" else None,
        "related": fault.related,
        "buffer": fault.buffer,
    }

"""Telling the editor which thread is current: at a stop, and when the user moves the focus."""

from typing import Any

from dap_cuda.cuda import residency
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.protocol.cuda import Coordinates, Focus, FocusBody
from dap_cuda.session.editor import Editor
from dap_cuda.session.halt import Halt
from dap_cuda.session.threads import Threads


class FocusView:
    def __init__(self, selector: Selector, grid: Grid, threads: Threads, editor: Editor) -> None:
        self._selector = selector
        self._grid = grid
        self._threads = threads
        self._editor = editor
        self._announced: FocusBody | None = None

    async def locate(self, thread: ThreadKey) -> Focus | None:
        return await self._selector.find(thread.coordinates) if isinstance(thread, GpuKey) else None

    async def current(self) -> FocusBody:
        thread = self._threads.focus
        return FocusBody(await self.locate(thread), self._threads.id_of(thread))

    async def show_halt(self, halt: Halt) -> None:
        self._threads.focus = halt.thread
        focus = await self.current()
        body: dict[str, Any] = {
            "reason": halt.reason,
            "threadId": focus.thread_id,
            "allThreadsStopped": True,
            "description": halt.description,
            "text": halt.fault.explanation if halt.fault else None,
            "hitBreakpointIds": list(halt.breakpoint_ids),
        }
        if self._editor.is_nvim_dap:
            # It asks for the threads and their names again only after a thread event.
            for reason in ("exited", "started"):
                self._editor.event("thread", {"reason": reason, "threadId": focus.thread_id})
        self._editor.event("stopped", {key: value for key, value in body.items() if value})
        had_gpu_focus = self._announced is not None and self._announced.focus is not None
        if focus != self._announced and (focus.focus or had_gpu_focus):
            self._editor.event("cuda/focusChanged", focus)
        self._announced = focus

    def show_continued(self, thread: ThreadKey) -> None:
        body = {"threadId": self._threads.id_of(thread), "allThreadsContinued": True}
        self._editor.event("continued", body)

    async def move(self, wanted: Coordinates, base: ThreadKey, halt: Halt) -> FocusBody:
        focus = await residency.resolve(self._selector, self._grid, wanted, await self.locate(base))
        await self.move_to(GpuKey.of(focus), halt)
        return await self.current()

    async def move_to(self, thread: ThreadKey, halt: Halt) -> None:
        self._threads.visit(self._threads.focus)
        self._threads.visit(thread)
        # nvim-dap resumes the program if a second thread stops while it holds the first stopped.
        # VS Code must not get this event: it can leave every thread shown as running.
        if self._editor.is_nvim_dap:
            self.show_continued(self._threads.focus)
        await self.show_halt(
            halt if thread == halt.thread else Halt("focus", thread, "Focus moved")
        )

"""Python workers that run with no debug session, and would pass a breakpoint that is set now."""

import contextlib
import signal
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dap_cuda.agent import RECALL_SIGNAL
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.editor.editor import Editor
from dap_cuda.targets import processes

if TYPE_CHECKING:
    import psutil


@dataclass
class _Worker:
    # It will not signal another process that has been given the same id.
    process: "psutil.Process"
    files: set[str] = field(default_factory=set)
    is_listening: bool = False


class Undebugged:
    def __init__(self, breakpoints: LogicalBreakpoints, editor: Editor) -> None:
        self._breakpoints = breakpoints
        self._editor = editor
        self._workers: dict[int, _Worker] = {}

    def add(self, pid: int, files: list[str], is_listening: bool) -> None:
        """It has run these files, and none has a breakpoint yet."""
        import psutil

        self._workers = {key: each for key, each in self._workers.items() if _is_alive(each)}
        with contextlib.suppress(psutil.Error):
            worker = self._workers.setdefault(pid, _Worker(psutil.Process(pid)))
            worker.files.update(files)
            worker.is_listening = is_listening

    def remove(self, pid: int) -> None:
        self._workers.pop(pid, None)

    def recall(self) -> None:
        """Has each that now needs a debug session ask for it, before its next line."""
        import psutil

        for pid, worker in list(self._workers.items()):
            logicals = self._breakpoints.python_breakpoints_in(worker.files)
            if not (logicals and _is_alive(worker)):
                continue
            if worker.is_listening:
                del self._workers[pid]
                with contextlib.suppress(psutil.Error):
                    worker.process.send_signal(getattr(signal, RECALL_SIGNAL))
            else:
                self._tell(
                    logicals,
                    "A worker that was already running cannot be reached, and passes this "
                    "breakpoint. Restart to stop in it.",
                )

    def mention_children_of(self, pid: int) -> None:
        """For a program whose workers never get debug sessions."""
        if not (logicals := self._breakpoints.python_breakpoints_in()):
            return
        python = processes.link_of(pid, "exe")
        if any(processes.link_of(each, "exe") == python for each in processes.descendants(pid)):
            self._tell(
                logicals,
                'Worker processes pass this breakpoint. To stop in them, set "subProcess" to true.',
            )

    def _tell(self, logicals: list[LogicalBreakpoint], caveat: str) -> None:
        for logical in logicals:
            if logical.caveat != caveat:
                logical.caveat = caveat
                self._breakpoints.publish(logical)
                self._editor.say(f"Breakpoint {logical.spec}: {caveat}")


def _is_alive(worker: _Worker) -> bool:
    return worker.process.is_running() and not processes.is_dead(worker.process.pid)

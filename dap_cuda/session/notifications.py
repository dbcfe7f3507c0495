"""Takes what cuda-gdb says unasked to the part that it concerns."""

import contextlib
import signal
from collections.abc import Callable
from dataclasses import dataclass

from dap_cuda.breakpoints.lazy_symbols import Symbols
from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.control.execution import Execution
from dap_cuda.control.run_state import RunState
from dap_cuda.cuda.new_contexts import NewContexts
from dap_cuda.debuginfo import advice
from dap_cuda.debuginfo.build_check import BuildCheck
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb import problems
from dap_cuda.gdb.breakpoints import (
    BreakpointManager,
)
from dap_cuda.gdb.records import GdbBreakpoint, Stop
from dap_cuda.jit.builds import Builds
from dap_cuda.mi.records import Kind, MalformedRecord, Record
from dap_cuda.python.lifetime import DebugpyLifetime
from dap_cuda.session.deaths import DeathWatch
from dap_cuda.targets.base import Target

# Once this is loaded, the driver forks to start its debug agent.
_AGENT_LIBRARY = "/libcudadebugger.so"
_TEXT = (Kind.CONSOLE, Kind.LOG, Kind.OTHER)


@dataclass
class Notifications:
    target: Target
    execution: Execution
    breakpoints: LogicalBreakpoints
    manager: BreakpointManager
    builds: Builds
    symbols: Symbols
    build_check: BuildCheck
    new_contexts: NewContexts
    debugpy: DebugpyLifetime
    deaths: DeathWatch
    editor: Editor
    on_problem: Callable[[str], None]
    _is_agent_due: bool = False

    def on_record(self, record: Record) -> None:
        if record.kind is Kind.EXEC and record.name == "stopped":
            try:
                stop = Stop.parse(record.results)
            except (MalformedRecord, LookupError, ValueError):
                stop = Stop.parse({})
            if stop.exit_code is not None:
                self.deaths.on_ended(stop.exit_code)
            self.execution.on_stop(stop)
        elif record.kind is Kind.RESULT:
            self.execution.on_late_refusal(record.results.get("msg", ""))
        elif record.kind is Kind.NOTIFY:
            # A breakpoint with a command list, set by hand, is reported in a form that is not MI.
            with contextlib.suppress(MalformedRecord):
                self._on_notification(record)
        elif record.kind in _TEXT and self.execution.state is not RunState.STOPPED:
            # At a stop, text is the answer to a command, and may quote the program's data.
            self._on_text(record.text)

    def _on_text(self, text: str) -> None:
        self.new_contexts.on_text(text)
        if problem := problems.fatal_problem(text):
            # A target that attaches finds out for itself why it may not.
            if not (problem == problems.NO_PTRACE and self.target.is_attached):
                self.on_problem(problem)
        elif "is executing new program: " in text:
            self.debugpy.on_exec()
        elif "Detaching after fork" in text:
            self._mention_fork()
        elif problems.OUT_OF_REGISTERS in text and self.builds.has_debug_build:
            self.editor.warn_once(advice.OUT_OF_REGISTERS)
        elif missed := problems.missed_fault(text):
            self.editor.warn_once(missed)
        elif problems.is_worth_showing(text):
            self.editor.warn_once(f"cuda-gdb: {text.strip()}")

    def _mention_fork(self) -> None:
        """Python's workers are spoken of elsewhere, and get debug sessions of their own."""
        if self._is_agent_due:
            self._is_agent_due = False
        elif not self.target.is_python and any(b.is_bound for b in self.breakpoints.by_id.values()):
            self.editor.warn_once(
                "The program has forked. The child is not being debugged, and passes breakpoints."
            )

    def _on_notification(self, record: Record) -> None:
        if record.name == "breakpoint-modified":
            reported = GdbBreakpoint.parse(record.results["bkpt"])
            self.breakpoints.on_modified(reported)
            self.manager.on_modified(reported)
        elif record.name == "thread-group-started" and self.target.is_live:
            self.target.on_started(int(record.results["pid"]))
            self.deaths.on_started()
        elif record.name == "library-loaded":
            if _AGENT_LIBRARY in record.results.get("id", ""):
                self._is_agent_due = True
            self.builds.on_library(record.results.get("id", ""))
            self.symbols.on_loaded(record.results.get("host-name", ""))
            self.build_check.on_loaded(record.results.get("host-name", ""))
            for each in filter(None, record.results.get("ranges", [])):
                self.target.on_host_code(int(each["from"], 16), int(each["to"], 16))
        elif record.name == "library-unloaded":
            self.symbols.on_unloaded(record.results.get("host-name", ""))
        elif record.name == "thread-group-exited":
            exited = {"reason": "exited", "exit-code": record.results.get("exit-code")}
            stop = Stop.parse(exited) if exited["exit-code"] else None
            self.deaths.on_ended(stop.exit_code if stop else None)
            if self.execution.state is RunState.STOPPED:
                # It died while stopped, or in a call from an expression: no stop record follows.
                self.execution.on_stop(stop or Stop.killed())


def mention_ending(editor: Editor, code: int, name: str) -> None:
    """Editors show nothing of the `exited` event. `data` lets a report leave the line out."""
    how = f"ended with status {code}"
    if name:
        # With no debugger, it comes as a number.
        with contextlib.suppress(ValueError):
            name = signal.Signals(code - 128).name
        how = f"was ended by {name} (status {code})"
    text = f"The program {how}.\n"
    editor.event("output", {"category": "console", "output": text, "data": {"exitCode": code}})

"""A stop that the user sees. Its text is made last, and is never read back."""

from dataclasses import dataclass
from enum import Enum

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.faults import Fault
from dap_cuda.gdb.records import Stop


class Reason(Enum):
    """Each has the reason that DAP's event gives, and a description."""

    BREAKPOINT = "breakpoint", ""
    DATA_BREAKPOINT = "data breakpoint", ""
    FUNCTION_BREAKPOINT = "function breakpoint", ""
    INSTRUCTION_BREAKPOINT = "instruction breakpoint", ""
    BREAKPOINT_IN_CODE = "breakpoint", "Breakpoint instruction"
    KERNEL_LAUNCH = "kernel launch", "Kernel launched"
    ENTRY = "entry", ""
    STEP = "step", ""
    STEP_INTO_KERNEL = "step", "Stepped into the kernel"
    RESTART = "restart", "Launched again"
    START_OF_KERNEL = "step", "At the start of the kernel"
    FAULT = "exception", ""
    PAUSE = "pause", ""
    INTERRUPTED = "pause", "Interrupted"
    PROGRAMS_SIGINT = "pause", "SIGINT, which the program gets when it resumes"
    ATTACHED = "pause", "Attached"
    CORE_DUMP = "pause", "Core dump"
    REFUSED = "pause", "Could not go on"
    UNKNOWN = "pause", "cuda-gdb gave no reason"
    FOCUS = "focus", "Focus moved"

    def __init__(self, in_dap: str, description: str) -> None:
        self.in_dap = in_dap
        self.description = description


# Stops that the program came to by its own doing, at a place that the user chose.
HITS = frozenset(each for each in Reason if "BREAKPOINT" in each.name or "LAUNCH" in each.name)
# Stops that leave a thread wherever it happened to be.
PAUSES = frozenset(each for each in Reason if each.in_dap == Reason.PAUSE.in_dap)
# Those of them that the user asks for, to see why the program does not get on.
ASKED_FOR = PAUSES - {Reason.REFUSED, Reason.UNKNOWN}


@dataclass(frozen=True)
class StopInfo:
    reason: Reason
    thread: ThreadKey
    breakpoint_ids: tuple[int, ...] = ()
    fault: Fault | None = None
    # Shown in place of the reason's description.
    note: str = ""
    # What more there is to say of a stop that is no fault.
    detail: str = ""

    @classmethod
    def at_fault(cls, thread: ThreadKey, fault: Fault) -> "StopInfo":
        return cls(Reason.FAULT, thread, fault=fault)

    @property
    def is_fatal(self) -> bool:
        return self.fault is not None and self.fault.is_fatal

    @property
    def is_finding(self) -> bool:
        return self.fault is not None and self.fault.kind == "finding"

    @property
    def signal(self) -> str:
        """One that the program gets when it resumes."""
        if self.fault and self.fault.kind == "signal":
            return self.fault.id
        return "SIGINT" if self.reason is Reason.PROGRAMS_SIGINT else ""

    @property
    def description(self) -> str:
        return self.note or (self.fault.title if self.fault else self.reason.description)


def thread_of(stop: Stop) -> ThreadKey:
    """On a GPU stop the record's own thread id is a host thread's."""
    return GpuKey.of(stop.focus) if stop.focus else HostKey(stop.host_thread)

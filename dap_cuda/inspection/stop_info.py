"""A stop that the user sees."""

from dataclasses import dataclass

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.faults import Fault
from dap_cuda.gdb.records import Stop


@dataclass(frozen=True)
class StopInfo:
    reason: str
    thread: ThreadKey
    description: str | None = None
    breakpoint_ids: tuple[int, ...] = ()
    fault: Fault | None = None

    @classmethod
    def at_fault(cls, thread: ThreadKey, fault: Fault) -> "StopInfo":
        return cls("exception", thread, fault.title, fault=fault)


def thread_of(stop: Stop) -> ThreadKey:
    """On a GPU stop the record's own thread id is a host thread's."""
    return GpuKey.of(stop.focus) if stop.focus else HostKey(stop.host_thread)

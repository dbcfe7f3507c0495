"""The signals on their way to a process on this machine."""

import os
import signal

from dap_cuda.targets.processes import status_of, thread_statuses

# By number, as glibc before 2.30 has no function for it.
_TGKILL = {"x86_64": 234, "aarch64": 131}


def threads_awaiting(pid: int, number: int) -> list[int]:
    """The threads that this signal was sent to by name, and has yet to reach."""
    return [int(each["Pid"]) for each in thread_statuses(pid) if _holds(each.get("SigPnd"), number)]


def process_awaits(pid: int, number: int) -> bool:
    """Whether this signal was sent to the process as a whole, and has yet to reach it."""
    return _holds(status_of(pid).get("ShdPnd"), number)


def runs_uninterrupted(pid: int) -> bool:
    """Whether no interrupt is on its way, and no thread is stopped."""
    if process_awaits(pid, signal.SIGINT) or process_awaits(pid, signal.SIGSTOP):
        return False
    return not any(each["State"].startswith(("t", "T")) for each in thread_statuses(pid))


def signal_thread(pid: int, thread: int, number: int) -> None:
    import ctypes

    if call := _TGKILL.get(os.uname().machine):
        ctypes.CDLL(None).syscall(*map(ctypes.c_long, (call, pid, thread, number)))


def _holds(mask: str | None, number: int) -> bool:
    return bool(int(mask or "0", 16) >> (number - 1) & 1)

"""The signals on their way to a process on this machine."""

import signal

from dap_cuda.agent.ending import SPARE_INTERRUPT
from dap_cuda.linux import system
from dap_cuda.targets.processes import read_proc, thread_states, threads_of
from dap_cuda.targets.watchdog import has_signal

# Any other signal is part of a program's life, and is passed on unreported.
CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGSYS", "SIGTRAP")


def threads_awaiting(pid: int, number: int) -> list[int]:
    """The threads that this signal was sent to by name, and has yet to reach."""
    return [
        int(each)
        for each in threads_of(pid)
        if has_signal(read_proc(pid, f"task/{each}/status"), b"SigPnd", number)
    ]


def process_awaits(pid: int, number: int) -> bool:
    """Whether this signal was sent to the process as a whole, and has yet to reach it."""
    return has_signal(read_proc(pid, "status"), b"ShdPnd", number)


def runs_uninterrupted(pid: int) -> bool:
    """Whether no interrupt is on its way, and no thread is stopped."""
    if process_awaits(pid, signal.SIGINT) or process_awaits(pid, signal.SIGSTOP):
        return False
    return not any(state in ("t", "T") for state in thread_states(pid))


def ending_signal(status: bytes, is_python: bool) -> int:
    """SIGTERM, unless that would end Python on the spot, with no `finally`, `atexit` or flush."""
    if is_python and not has_signal(status, b"SigCgt|SigBlk", signal.SIGTERM):
        for number in (signal.SIGINT, SPARE_INTERRUPT):
            if has_signal(status, b"SigCgt", number):
                return number
    return signal.SIGTERM


def signal_process(pid: int, number: int) -> None:
    """As `kill`, which prefers the main thread unless a debugger has stopped it.

    Whichever thread resumed first would then take the signal, and a sleeping Python not wake.
    """
    status = read_proc(pid, "status")
    is_held = number and b"\nState:\tt" in status and not has_signal(status, b"SigBlk", number)
    system.send_signal(pid, number, pid if is_held else 0)

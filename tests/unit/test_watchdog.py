"""Which signals a detach must take in first, on a real process that is stopped by a tracer."""

import ctypes
import os
import signal
import subprocess

import pytest

from dap_cuda.linux import system
from dap_cuda.targets.watchdog import is_interrupt_pending

PTRACE_ATTACH = 16


@pytest.mark.parametrize("is_for_thread", [False, True])
def test_a_sigstop_for_one_thread_is_the_debuggers_own(is_for_thread):
    with subprocess.Popen(["sleep", "60"]) as program:
        try:
            assert ctypes.CDLL(None).ptrace(PTRACE_ATTACH, program.pid, None, None) == 0
            os.waitpid(program.pid, 0)
            system.send_signal(program.pid, signal.SIGSTOP, program.pid * is_for_thread)
            plan = {"pid": program.pid, "is_remote": False}
            assert is_interrupt_pending(None, plan) is not is_for_thread
        finally:
            program.kill()

"""Signals that cuda-gdb would discard are sent again."""

import signal

import psutil

from dap_cuda.linux.system import send_signal
from dap_cuda.targets.processes import thread_states
from dap_cuda.targets.signals import threads_awaiting
from tests.support import Marked, eventually

LAPS = Marked("laps.c")
ROUNDS = 12


async def start(dap, laps):
    await dap.start({"program": laps, "args": ["100000"]}, {LAPS.path: [LAPS.nap]})
    await dap.halt()
    await dap.request("setBreakpoints", {"source": {"path": LAPS.path}, "breakpoints": []})
    return dap.named("process")[0]["systemProcessId"]


def states(pid):
    return list(thread_states(pid))


async def run_on(dap, pid):
    await dap.request("continue", {"threadId": dap.thread})
    await eventually(lambda: "t" not in states(pid))


async def stop_both_threads_at_once(dap, pid):
    """If cuda-gdb then reports the SIGINT first, it discards the main thread's next one."""
    await run_on(dap, pid)
    debugger = dap.debugger()
    debugger.suspend()
    await eventually(lambda: debugger.status() == psutil.STATUS_STOPPED)
    for thread in psutil.Process(pid).threads():
        send_signal(pid, signal.SIGURG if thread.id == pid else signal.SIGINT, thread.id)
    await eventually(lambda: states(pid) == ["t", "t"])
    debugger.resume()
    await dap.halt()


async def test_a_pause_that_is_discarded_still_stops_the_program(dap, laps):
    pid = await start(dap, laps)
    for _ in range(ROUNDS):
        await stop_both_threads_at_once(dap, pid)
        await run_on(dap, pid)
        await dap.request("pause", {"threadId": 1})
        assert (await dap.stopped())["reason"] == "pause"
    assert dap.log.read_text().count("-exec-interrupt") > ROUNDS, "none was discarded"


async def test_a_pending_sigurg_outlasts_a_call(dap, laps):
    pid = await start(dap, laps)
    send_signal(pid, signal.SIGURG, pid)
    assert await dap.value("square(3)", context="repl") == "9"
    assert threads_awaiting(pid, signal.SIGURG) == [pid]

"""A pause, a time-out or an attach tells a kernel that hangs from one that is slow."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.hangs import BUILDS, HANGS, SLOW, STUCK, WORK
from tests.support import Marked, eventually, needs, reported

HOST_GOES_ON = "the host goes on"


@pytest.fixture(scope="session")
def debug(build):
    return build("nvcc", "hangs/main.cu", "-arch=native", "-w", *BUILDS["debug"])


@pytest.fixture(scope="session")
def optimised(build):
    return build("nvcc", "hangs/main.cu", "-arch=native", "-w", *BUILDS["lineinfo"])


async def pause_in(dap, program, *kernels, is_held=False):
    await dap.start({"program": program, "args": kernels, "launchBlocking": is_held})
    await dap.printed("launching" if is_held else "launched")
    await asyncio.sleep(1 if is_held else 0.3)
    await dap.request("pause", {"threadId": 1})
    await dap.halt()


def pauses(dap):
    return dap.log.read_text().count("-exec-interrupt")


def assert_is_hang(stop, kernel):
    text, lines = HANGS[kernel]
    assert stop["check"] == "hang"
    assert text in (stop.get("text") or stop["detail"])
    assert [each["line"] for each in stop["related"]] == lines
    assert [each["role"] for each in stop["related"]] == ["waits", "awaited"][: len(lines)]


@pytest.mark.recorded
@pytest.mark.parametrize("kernel", ["named", "left_early"])
async def test_a_pause_finds_the_hang(dap, debug, kernel):
    await pause_in(dap, debug, kernel)
    assert dap.stop["reason"] == "exception"
    assert_is_hang(dap.stop, kernel)
    assert dap.stack[-1]["line"] == HANGS[kernel][1][0]
    assert "host" not in dap.stop["text"]
    assert len(dap.named("stopped")) == 1
    assert not dap.named("continued")


@pytest.mark.recorded
async def test_a_hang_can_be_ended_by_hand(dap, debug):
    await pause_in(dap, debug, "late_flag")
    assert_is_hang(dap.stop, "late_flag")
    assert dap.top["line"] == STUCK.late_flag_barrier
    assert dap.stop["text"].endswith("Only the host or another kernel could end the wait.")
    await dap.console("*out = 1")
    assert await dap.finish() == 0


@pytest.mark.recorded
async def test_threads_that_take_turns_are_not_hung(dap, debug):
    await pause_in(dap, debug, "ping_pong")
    assert (dap.stop["reason"], dap.stop.get("check")) == ("pause", None)


@pytest.mark.recorded
async def test_threads_that_are_back_at_the_same_wait_are_not_hung(dap, build):
    await pause_in(dap, build("nvcc", "hangs/served.cu", "-arch=native", *BUILDS["debug"]))
    assert (dap.stop["reason"], pauses(dap)) == ("pause", 2)
    assert dap.stop["text"].endswith("so the kernel is not stuck.")


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["grid_steps", "contended", "lockstep"])
async def test_no_pause_calls_a_busy_kernel_hung(dap, debug, kernel):
    await pause_in(dap, debug, kernel)
    for _ in range(4):
        await dap.request("continue", {"threadId": dap.thread})
        await asyncio.sleep(0.1)
        await dap.request("pause", {"threadId": 1})
        await dap.halt()
    assert {each["reason"] for each in dap.named("stopped")} == {"pause"}


@pytest.mark.recorded
async def test_a_spin_is_a_hang_once_the_host_has_been_let_go(dap, debug):
    await dap.start({"program": debug, "args": ["lock"]})
    await dap.printed("launched")
    assert HOST_GOES_ON in dap.output("console")
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert_is_hang(dap.stop, "lock")


@pytest.mark.recorded
async def test_an_idle_persistent_kernel_is_no_hang(dap, debug):
    idle = {"args": ["late_flag"], "env": {"HOST_IDLES": "1"}, "launchBlocking": False}
    await dap.start({"program": debug} | idle)
    await dap.printed("launched")
    await asyncio.sleep(0.3)
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert (dap.stop["reason"], "check" in dap.stop) == ("pause", False)
    assert "may be a persistent kernel" in dap.stop["text"]


@pytest.mark.gpu
def test_ctrl_c(adapter_env, running, optimised):
    command = [sys.executable, "-m", "dap_cuda", "run", "--", optimised, "shuffle"]
    tool = running(*command, stderr=subprocess.PIPE, start_new_session=True)
    time.sleep(1)
    os.killpg(tool.pid, signal.SIGINT)
    report = " ".join(tool.communicate(timeout=30)[1].split())
    assert HANGS["shuffle"][0] in report
    assert "GPU hang" in report
    assert tool.returncode == 1


@pytest.mark.recorded
async def test_a_slow_kernel_is_paused_at_once_and_explained(dap, debug):
    await pause_in(dap, debug, "straggler")
    assert (dap.stop["reason"], pauses(dap)) == ("pause", 1)
    assert dap.stop["text"].endswith(
        f"threads 0-95 wait at __syncthreads (slow.cu:{SLOW.straggler_barrier}) for threads "
        f"96-127, which are running (work.h:{WORK.work})."
    )
    assert await dap.focus(thread=[0]) == SLOW.straggler_barrier


@pytest.mark.recorded
async def test_a_kernel_may_wait_for_the_host_that_we_hold(dap, debug):
    await pause_in(dap, debug, "late_flag", is_held=True)
    assert dap.stop["reason"] == "pause"
    assert HANGS["late_flag"][0] in dap.stop["text"]
    assert "launchBlocking" in dap.stop["text"]


@pytest.mark.gpu
async def test_a_grid_that_does_not_fit(dap, optimised):
    await pause_in(dap, optimised, "too_many")
    assert dap.stop["check"] == "hang"
    assert (
        f"for thread 0, which waits in a spin loop (stuck.cu:{STUCK.too_many})" in dap.stop["text"]
    )
    assert "the rest of the 4,096 blocks have ended, or cannot start" in dap.stop["text"]


@pytest.mark.gpu
def test_attach(adapter_env, running, optimised):
    process = running(optimised, "mbarrier")
    status, report = reported(adapter_env, "attach", "--pid", process.pid)
    assert (status, report["outcome"]) == (1, "detached")
    assert_is_hang(report["stops"][0], "mbarrier")
    assert process.poll() is None


@pytest.mark.gpu
@needs("cupy")
def test_time_out_in_a_kernel_string(adapter_env):
    script = Marked("hangs/shuffle_hang.py")
    status, report = reported(
        adapter_env, "run", "--timeout", 12, "--", sys.executable, script.path
    )
    (stop,) = report["stops"]
    assert (status, report["outcome"]) == (1, "timeout")
    assert (stop["check"], stop["isFault"], stop["place"]["line"]) == ("hang", True, script.shuffle)
    assert [(e["role"], e["path"], e["line"], e["focus"]["thread"]) for e in stop["related"]] == [
        ("waits", script.path, script.shuffle, [32, 0, 0]),
        ("awaited", script.path, script.barrier, [40, 0, 0]),
    ]
    crowds = [(each["line"], each["count"]) for each in stop["otherThreads"]["block"]]
    assert crowds == [(script.barrier, 56), (script.shuffle, 8)]
    assert HOST_GOES_ON not in str(report["messages"])


@pytest.mark.gpu
@needs("triton")
async def test_a_lock_in_triton(dap):
    script = Marked("hangs/triton_lock.py")
    await dap.start({"program": script.path, "python": sys.executable, "launchBlocking": False})
    await eventually(lambda: "launched" in dap.output("stdout"), 60)
    await asyncio.sleep(0.3)
    await dap.request("pause", {"threadId": 1})
    assert await dap.halt() == script.lock
    assert f"threads 0-127 wait in a spin loop (triton_lock.py:{script.lock})" in dap.stop["text"]
    assert dap.stop["check"] == "hang"

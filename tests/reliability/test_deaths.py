"""Each party is killed or frozen at each stage. The fixtures check that nothing is left behind."""

import asyncio
import os
import signal
from subprocess import PIPE

import psutil
import pytest

from dap_cuda.targets import exec_wrapper, watchdog
from tests.host.test_attach import assert_runs_on
from tests.support import GRID, HOST, TAG, Dap, Marked, eventually, no_run_folder, tagged_processes

MAIN, NATIVE = Marked("mixed/main.py"), Marked("mixed/native.c")
PROMISED_SECONDS = 5
STAGES = ["starting", "prepared", "running", "stopped", "stepping", "calling"]
PYTHON_STAGES = ["python starting", "python stop", "python evaluating", "under python"]


async def reach(dap, stage, config):
    """Returns the requests that may still be unanswered."""
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    opening = dap.send("attach" if "processId" in config else "launch", config)
    if stage == "starting":
        await eventually(lambda: dap.started(watchdog.__file__))
        return [opening, dap.send("configurationDone")]
    assert (await opening)["success"]
    if "python" in stage:
        return await reach_in_python(dap, stage)
    never = {"line": HOST.square, "condition": "value < 0"}
    await dap.set_breakpoints(HOST.path, never, *[HOST.spin] * (stage != "running"))
    if stage == "prepared":
        return []
    await dap.request("configurationDone")
    if stage == "running":
        await asyncio.sleep(0.3)
        return []
    await dap.halt()
    await dap.set_breakpoints(HOST.path, never)
    if stage == "stepping":
        await dap.request("stepOut", {"threadId": dap.thread})
    elif stage == "calling":
        endless = dap.send("evaluate", {"expression": "forever()", "context": "repl"})
        await asyncio.sleep(0.3)
        return [endless]
    return []


async def reach_in_python(dap, stage):
    file, line = (NATIVE, NATIVE.scale) if stage == "under python" else (MAIN, MAIN.scale)
    await dap.set_breakpoints(file.path, line)
    await dap.request("configurationDone")
    if stage == "python starting":
        return []
    await dap.halt()
    if stage != "python evaluating":
        return []
    arguments = {"expression": "time.sleep(600)", "frameId": dap.top["id"], "context": "repl"}
    endless = dap.send("evaluate", arguments)
    await asyncio.sleep(0.3)
    return [endless]


async def program_of(dap):
    return psutil.Process((await dap.event("process"))["body"]["systemProcessId"])


async def strike(dap, victim, blow, pending):
    process = dap.debugger() if victim == "cuda-gdb" else await program_of(dap)
    process.send_signal(blow)
    pending = [*pending, dap.send("threads"), dap.send("stackTrace", {"threadId": 1})]
    if blow == signal.SIGKILL:
        first, *_ = await asyncio.wait_for(asyncio.gather(*pending), PROMISED_SECONDS)
        if first["command"] in ("launch", "attach") and not first["success"]:
            assert "killed by signal 9" in first["message"]
        else:
            await eventually(lambda: dap.named("terminated"), PROMISED_SECONDS)
    else:
        await asyncio.sleep(0.3)
    await asyncio.wait_for(dap.request("disconnect"), 3 * PROMISED_SECONDS)
    assert all(each.done() for each in pending)
    assert len(dap.named("terminated")) == 1


def has_victim(victim, stage):
    return victim == "cuda-gdb" or stage not in ("starting", "prepared")


def cases(stages):
    return pytest.mark.parametrize(
        ("victim", "blow", "stage"),
        [
            pytest.param(victim, blow, stage, id=f"{victim} {blow.name} {stage}")
            for victim in ("cuda-gdb", "program")
            for blow in (signal.SIGKILL, signal.SIGSTOP)
            for stage in stages
            if has_victim(victim, stage)
        ],
    )


@cases(STAGES)
async def test_launched(dap, host, victim, blow, stage):
    pending = await reach(dap, stage, {"program": host, "args": ["family"]})
    await strike(dap, victim, blow, pending)


@cases(PYTHON_STAGES)
@pytest.mark.parametrize("python", ["same"], indirect=True)
async def test_launched_python(dap, mixed, victim, blow, stage):
    await strike(dap, victim, blow, await reach(dap, stage, mixed("laps")))


@pytest.mark.parametrize("stage", ["stopped", "running"])
async def test_frozen_debugpy_blocks_neither_pause_nor_disconnect(dap, mixed, stage):
    await dap.start(mixed("busy"), {MAIN.path: [MAIN.main]})
    await dap.halt()
    # It takes this lock for each request.
    freeze = "sys.modules['pydevd'].get_global_debugger()._main_lock.acquire"
    seconds = 0.5 * (stage == "running")
    await dap.value(f"threading.Timer({seconds} + 0.3, {freeze}).start()", context="repl")
    if stage == "running":
        await dap.request("continue", {"threadId": dap.thread})
    await asyncio.sleep(1 + seconds)
    pending = dap.send("stackTrace", {"threadId": dap.thread})
    if stage == "running":
        # At its first stop in the interpreter, cuda-gdb can read debug information for seconds.
        await dap.go("pause")
        await dap.request("continue", {"threadId": dap.thread})
        await asyncio.wait_for(dap.go("pause"), PROMISED_SECONDS)
    await asyncio.wait_for(dap.request("threads"), PROMISED_SECONDS)
    assert pending.done() == (stage == "running")
    await asyncio.wait_for(dap.request("disconnect"), PROMISED_SECONDS)
    assert pending.done()


@cases(STAGES)
async def test_attached(dap, host, running, victim, blow, stage):
    process = running(host, "wakes")
    pending = await reach(dap, stage, {"processId": process.pid, "stopOnAttach": False})
    await strike(dap, victim, blow, pending)
    if victim == "program":
        process.send_signal(signal.SIGCONT)
    # Only cuda-gdb knew the registers from before a call.
    if blow == signal.SIGSTOP or (victim == "cuda-gdb" and stage != "calling"):
        await assert_finishes(process)
    if (victim, blow) == ("program", signal.SIGKILL):
        assert dap.named("exited") == [{"exitCode": 137}]


async def assert_finishes(process):
    """On its way out it passes the user's breakpoint, and cuda-gdb's own in the loader."""
    await assert_runs_on(process)
    process.send_signal(signal.SIGUSR1)
    assert await asyncio.to_thread(process.wait, 10) == 0


async def leave(dap, how):
    if how == "adapter killed":
        dap.process.kill()
    else:
        dap.process.stdin.close()
    await asyncio.wait_for(dap.process.wait(), 3 * PROMISED_SECONDS)


leavings = pytest.mark.parametrize("how", ["client gone", "adapter killed"])


@leavings
@pytest.mark.parametrize("stage", STAGES + PYTHON_STAGES)
@pytest.mark.parametrize("python", ["same"], indirect=True)
async def test_launched_program_is_left_by(adapter_env, tmp_path, host, mixed, how, stage):
    config = mixed("laps") if "python" in stage else {"program": host, "args": ["family"]}
    async with Dap(adapter_env, tmp_path / "log") as dap:
        await reach(dap, stage, config)
        await leave(dap, how)
    await eventually(lambda: not tagged_processes(adapter_env[TAG]), 2 * PROMISED_SECONDS)
    await eventually(lambda: no_run_folder(adapter_env))


@pytest.mark.parametrize("how", ["cuda-gdb killed", "disconnect", "client gone", "adapter killed"])
async def test_program_that_is_forked_but_not_yet_run(adapter_env, tmp_path, host, how):
    # With no writer, the exec wrapper waits here, and cuda-gdb does not answer -exec-run.
    os.mkfifo(fifo := tmp_path / "input")
    async with Dap(adapter_env, tmp_path / "log") as dap:
        await reach(dap, "prepared", {"program": host, "stdin": str(fifo)})
        pending = [dap.send("configurationDone")]
        debugger = dap.debugger()
        await eventually(
            lambda: any(exec_wrapper.__file__ in each.cmdline() for each in debugger.children())
        )
        if how == "cuda-gdb killed":
            await strike(dap, "cuda-gdb", signal.SIGKILL, pending)
        elif how == "disconnect":
            await asyncio.wait_for(dap.request("disconnect"), 3 * PROMISED_SECONDS)
        else:
            await leave(dap, how)
    await eventually(lambda: not tagged_processes(adapter_env[TAG]), 2 * PROMISED_SECONDS)


async def test_program_with_no_debugger_that_has_not_yet_given_its_id(dap, host):
    await reach(dap, "prepared", {"program": host, "args": ["family"], "noDebug": True})
    dap.send("configurationDone")
    (parent,) = await eventually(lambda: dap.started(exec_wrapper.AS_PARENT))
    # The adapter finds the request in its input before the id, though the program is running.
    dap.process.send_signal(signal.SIGSTOP)
    leaving = dap.send("disconnect")
    try:
        await eventually(lambda: len(parent.children(recursive=True)) == 2)
    finally:
        dap.process.send_signal(signal.SIGCONT)
    assert (await leaving)["success"]


def test_family_of_a_program_whose_id_is_not_yet_known(tmp_path):
    script = "set -m; sleep 60 & echo $!; wait"
    with psutil.Popen(["bash", "-c", script], stdout=PIPE, start_new_session=True) as starter:
        program = int(starter.stdout.readline())
        try:
            assert watchdog.family_of(0, starter.pid, str(tmp_path)) == {program}
        finally:
            os.kill(program, signal.SIGKILL)


@leavings
@pytest.mark.parametrize("stage", STAGES)
async def test_attached_program_is_left_by(adapter_env, tmp_path, host, running, how, stage):
    process = running(host, "wakes")
    async with Dap(adapter_env, tmp_path / "log") as dap:
        await reach(dap, stage, {"processId": process.pid, "stopOnAttach": False})
        await leave(dap, how)
    await assert_finishes(process)
    await eventually(lambda: no_run_folder(adapter_env))


@pytest.mark.gpu
@pytest.mark.parametrize("victim", ["cuda-gdb", "program", "adapter"])
async def test_death_at_a_gpu_stop_frees_the_gpu(adapter_env, tmp_path, grid, victim):
    async with Dap(adapter_env, tmp_path / "log") as dap:
        await dap.start({"program": grid}, {GRID.path: [GRID.even]})
        assert await dap.halt() == GRID.even
        if victim == "adapter":
            await leave(dap, "adapter killed")
        else:
            await strike(dap, victim, signal.SIGKILL, [])
    await eventually(lambda: not tagged_processes(adapter_env[TAG]), 2 * PROMISED_SECONDS)
    await eventually(lambda: no_run_folder(adapter_env))

"""Attaching to a running process, which must be as it was afterwards."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from dap_cuda.gdb.locate import find_debugger
from tests.support import HOST, Dap, Marked, eventually, is_free, needs, no_run_folder, on_stdio

WAITS = Marked("waits.py")


@pytest.fixture(params=["local", "server", "server with no shell"])
def attach_to(request):
    """Makes the configuration for a process id."""

    def config(pid, **more):
        if request.param == "local":
            return {"processId": pid, **more}
        target = on_stdio("--attach", "-", pid)
        if request.param != "server":
            target = {"command": ["env", *target["command"]]}
        return {"request": "attach", "target": target, **more}

    return config


async def assert_runs_on(process):
    """A breakpoint or a signal that was left behind would end it within a few turns of its loop."""
    await eventually(lambda: is_free(process.pid))
    await asyncio.sleep(0.2)
    assert process.poll() is None
    assert is_free(process.pid)


async def test_look_change_detach_and_see_it_finish(dap, host, running, attach_to):
    process = running(host, "spin")
    await dap.start(attach_to(process.pid))
    await dap.halt()
    assert (dap.stop["reason"], dap.stop["description"]) == ("pause", "Attached")
    assert dap.named("process")[0]["startMethod"] == "attach"
    assert "spin" in [each["name"] for each in dap.stack]
    await dap.set_breakpoints(HOST.path, HOST.spin)
    assert await dap.go() == HOST.spin
    assert await dap.value("square(12)") == "144"
    await dap.console("keep_going = 0")
    await dap.request("disconnect", {"terminateDebuggee": True})
    assert process.wait(10) == 0
    assert not dap.named("exited")
    assert not dap.output("console", "important", "stdout")


@pytest.mark.parametrize("ending", ["disconnect", "terminate", "SIGTERM", "SIGKILL"])
@pytest.mark.parametrize("state", ["running", "stopped", "racing"])
async def test_every_ending_leaves_it_running(
    adapter_env, tmp_path, host, running, attach_to, ending, state
):
    process = running(host, "spin")
    group = os.getpgid(process.pid)
    # Racing: the program stops at the logpoint all the time, so an interrupt often comes second.
    wish = {"racing": {"logMessage": "{turns}"}, "running": {"condition": "turns < 0"}}
    async with Dap(adapter_env, tmp_path / "log") as dap:
        config = attach_to(process.pid, stopOnAttach=False)
        await dap.start(config, {HOST.path: [{"line": HOST.spin, **wish.get(state, {})}]})
        await (dap.halt() if state == "stopped" else asyncio.sleep(0.2))
        if ending.startswith("SIG"):
            dap.process.send_signal(getattr(signal, ending))
            await dap.process.wait()
        else:
            await dap.request(ending)
    await assert_runs_on(process)
    assert os.getpgid(process.pid) == group
    assert not dap.named("exited")
    await eventually(lambda: no_run_folder(adapter_env))


async def test_detach_that_outlasts_the_adapter_still_completes(
    dap, host, running, attach_to, tmp_path
):
    process = running(host, "spin")
    wish = {"line": HOST.spin, "condition": "turns < 0"}
    await dap.start(attach_to(process.pid), {HOST.path: [wish]})
    await dap.halt()
    debugger = dap.debugger()
    (script := tmp_path / "busy.gdb").write_text("shell exec sleep 600\n")
    dap.send("evaluate", {"expression": f"-exec source {script}", "context": "repl"})
    (sleeper,) = await eventually(
        lambda: [each for each in debugger.children() if each.name() == "sleep"]
    )
    await dap.request("disconnect")
    await dap.process.wait()
    assert "still detaching" in dap.output("console")
    sleeper.kill()
    await assert_runs_on(process)


async def test_pause_restart_and_exit(dap, host, running, attach_to):
    process = running(host, "spin")
    await dap.start(attach_to(process.pid, stopOnAttach=False))
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert dap.stop["reason"] == "pause"
    await dap.request("restart")
    await dap.set_breakpoints(HOST.path, HOST.spin)
    assert await dap.halt() == HOST.spin
    await dap.console("keep_going = 0")
    assert await dap.finish() == 0


@pytest.mark.parametrize("is_remote", [False, True])
async def test_program_that_blocks_sigint_is_not_sent_one(dap, host, running, is_remote):
    process = running(host, "masked")
    server = {"target": on_stdio("--multi", "-")} if is_remote else {}
    await dap.start({"processId": str(process.pid), "stopOnAttach": False, **server})
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    await dap.request("continue", {"threadId": 1})
    await dap.request("restart", {"arguments": {"processId": process.pid, **server}})
    await dap.halt()
    await dap.console("keep_going = 0")
    await dap.request("disconnect")
    assert process.wait(10) == 0


async def test_sigint_from_someone_else_reaches_the_program(dap, host, running, attach_to):
    process = running(host, "spin")
    await dap.start(attach_to(process.pid, stopOnAttach=False))
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    await dap.request("continue", {"threadId": 1})
    process.send_signal(signal.SIGINT)
    await dap.halt()
    assert "which the program gets" in dap.stop["description"]
    assert await dap.finish() == 128 + signal.SIGINT


@pytest.mark.parametrize("has_shell", [True, False])
async def test_children_of_a_remote_process_are_never_interrupted(dap, host, running, has_shell):
    process = running(host, "family", start_new_session=True)
    (child,) = psutil.Process(process.pid).children()
    try:
        command = ["env"] * (not has_shell) + on_stdio("--attach", "-", process.pid)["command"]
        await dap.start({"request": "attach", "target": {"command": command}})
        await dap.halt()
        await dap.set_breakpoints(HOST.path, {"line": HOST.spin, "hitCondition": "100"})
        await dap.request("continue", {"threadId": 1})
        if has_shell:
            await dap.request("pause", {"threadId": 1})
        else:
            assert "child processes" in await dap.refused("pause", {"threadId": 1})
        await dap.halt()
        await dap.request("disconnect")
        await assert_runs_on(process)
        assert is_free(child.pid)
    finally:
        child.kill()


async def test_python_stack_and_a_later_compile(dap, running, attach_to):
    process = running(sys.executable, WAITS.path, stdin=subprocess.PIPE)
    config = attach_to(process.pid, cwd=os.path.dirname(WAITS.path))
    await dap.start(config, {WAITS.path: [WAITS.kernel]})
    await dap.halt()
    if config.get("target", {}).get("command", [""])[0] == "env":
        await eventually(lambda: "Python stack cannot be read" in dap.output("console"))
    else:
        (frame,) = [each for each in dap.stack if each["name"] == "wait"]
        assert (frame["source"]["path"], frame["line"]) == (WAITS.path, WAITS.wait)
        assert await dap.values(frame) == {"reason": '"for a debugger"'}
        for command in ("next", "stepIn", "stepOut"):
            refusal = await dap.refused(command, {"threadId": dap.thread})
            assert "Python's lines cannot be stepped here. Only a program that" in refusal
    assert "compiled before dap-cuda attached" in dap.output("console")
    process.stdin.close()
    assert await dap.finish() == 0
    assert process.stdout.read() == "debug build\n"


@needs("cupy_backends")
@pytest.mark.parametrize(("in_memory", "build"), [("0", "plain"), ("1", "debug")])
async def test_no_debug_build_can_reach_the_users_cache(dap, running, in_memory, build):
    env = {"CUPY_CACHE_IN_MEMORY": in_memory}
    process = running(sys.executable, WAITS.path, "cupy", stdin=subprocess.PIPE, env=env)
    await dap.start({"processId": process.pid}, {WAITS.path: [WAITS.kernel]})
    await dap.halt()
    process.stdin.close()
    assert await dap.finish() == 0
    assert process.stdout.read() == f"{build} build\n"
    assert ("CUPY_CACHE_IN_MEMORY=1" in dap.output("console")) == (build == "plain")


async def test_process_killed_during_the_attach_is_left_to_its_parent(dap, host, running, tmp_path):
    process = running(host, "spin")
    # The sleep keeps cuda-gdb from answering, as it does by itself when the kill comes earlier.
    script = tmp_path / "hang.gdb"
    script.write_text(f"shell kill -9 {process.pid}; sleep 600\n")
    config = {"processId": process.pid, "initCommands": [f"source {script}"]}
    refusal = await dap.refused("attach", config)
    assert f"Process {process.pid} ended while the debugger was attaching" in refusal
    assert process.wait(5) == -signal.SIGKILL


async def test_refusals_name_their_cause(dap, adapter_env, host, running, build, tmp_path):
    process = running(host, "spin")
    ended = running("echo")
    await eventually(lambda: psutil.Process(ended.pid).status() == psutil.STATUS_ZOMBIE)
    threaded = running(sys.executable, "-uc", _WITH_THREAD)
    confined = tmp_path / "confined"
    words = shlex.join([build("cc", "deny_ptrace.c"), find_debugger()])
    confined.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    confined.chmod(0o755)
    for config, cause in [
        ({"processId": 4194303}, "no process 4194303"),
        ({"processId": "${command:pickProcess}"}, "must be a number"),
        ({"processId": 0}, "must be a number"),
        ({"processId": ended.pid}, "has already ended"),
        ({"processId": os.getpid()}, "would stop the debugger"),
        ({"processId": int(threaded.first_line)}, f"Attach to its process, {threaded.pid}"),
        ({"processId": process.pid, "debuggerPath": str(confined)}, "SYS_PTRACE"),
        ({"processId": process.pid, "coreFile": "x"}, "cannot go with"),
        ({"processId": process.pid, "initCommands": ["nonsense"]}, '"initCommands" failed'),
    ]:
        assert cause in await dap.refused("attach", config)
    await assert_runs_on(process)
    async with Dap(adapter_env, tmp_path / "log") as first:
        await first.start({"processId": process.pid})
        refusal = await dap.refused("attach", {"processId": process.pid})
        assert "is already debugging it" in refusal
    await dap.start({"processId": process.pid})
    await dap.halt()
    await dap.request("disconnect")
    assert not dap.output("important")


_WITH_THREAD = """
import threading, time
thread = threading.Thread(target=time.sleep, args=(600,))
thread.start()
print(thread.native_id)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to start another user's process")
async def test_process_of_another_user(adapter_env, running, tmp_path):
    process = running("sh", "-c", "echo; exec sleep 600", user=65534)
    dap = Dap(adapter_env, tmp_path / "log")
    dap.command[:0] = ["setpriv", "--bounding-set=-sys_ptrace"]
    async with dap:
        assert "belongs to user 65534" in await dap.refused("attach", {"processId": process.pid})


async def test_code_that_a_call_has_mapped_takes_a_breakpoint(dap, host, running, attach_to):
    await dap.start(attach_to(running(host, "spin").pid))
    await dap.halt()
    # A private, anonymous page that can be read and run.
    mmap = "((long (*)(long, long, int, int, int, long))mmap)(0, 4096, 5, 0x22, -1, 0)"
    wish = {"instructionReference": hex(int(await dap.value(mmap, context="repl")))}
    answer = await dap.request("setInstructionBreakpoints", {"breakpoints": [wish]})
    await dap.request("disconnect")
    assert answer["breakpoints"][0]["verified"], answer

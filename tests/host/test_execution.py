import asyncio
import os
import signal
import sys
import time

import psutil
import pytest

from tests.support import HOST, eventually


async def stop_at(dap, host, *lines, args=()):
    await dap.start({"program": host, "args": list(args)}, {HOST.path: lines})
    await dap.halt()


async def test_step_in_over_and_out(dap, host):
    await stop_at(dap, host, {"line": HOST.loop, "hitCondition": "1"})
    assert (await dap.go("stepIn"), dap.stop["reason"]) == (HOST.square, "step")
    assert await dap.go("next") == HOST.square + 1
    assert await dap.go("stepOut") == HOST.loop
    assert await dap.go("next") == HOST.loop - 1


@pytest.mark.parametrize(
    ("command", "start", "expected"),
    [
        ("next", HOST.loop, ("loop", HOST.loop - 1)),
        ("stepIn", HOST.loop, ("square", HOST.square)),
        ("stepOut", HOST.loop_start, ("main", HOST.past_the_end - 1)),
    ],
)
async def test_step_goes_on_across_hidden_stops(dap, host, command, start, expected):
    await stop_at(dap, host, start, {"line": HOST.square, "logMessage": "passed"})
    await dap.set_breakpoints(HOST.path, {"line": HOST.square, "logMessage": "passed"})
    await dap.go(command)
    assert (dap.top["name"], dap.top["line"], dap.stop["reason"]) == (*expected, "step")
    assert "passed" in dap.output("console")


async def test_step_in_that_is_interrupted_in_a_prologue_goes_on_to_the_body(dap, host):
    await stop_at(dap, host, HOST.loop)
    await dap.set_breakpoints(HOST.path)
    hidden = {"name": "*square", "hitCondition": "99"}
    made = await dap.request("setFunctionBreakpoints", {"breakpoints": [hidden]})
    assert made["breakpoints"][0]["verified"]
    assert await dap.go("stepIn") == HOST.square


async def test_step_over_stops_at_a_breakpoint_inside(dap, host):
    await stop_at(dap, host, HOST.loop, HOST.square)
    assert (await dap.go("next"), dap.stop["reason"]) == (HOST.square, "breakpoint")


async def test_step_survives_hidden_stops_in_other_threads(dap, host):
    await stop_at(dap, host, HOST.threads_ready, args=["threads"])
    await dap.set_breakpoints(HOST.path, {"line": HOST.square, "logMessage": "worker {value}"})
    main = dap.thread
    assert await dap.go("next") == HOST.join
    assert (await dap.go("next"), dap.thread, dap.stop["reason"]) == (HOST.joined, main, "step")
    assert sorted(dap.output("console").split()[1::2]) == ["100", "101", "102"]


async def test_step_cut_short_by_another_thread_says_so(dap, host):
    await stop_at(dap, host, HOST.threads_ready, args=["threads"])
    await dap.set_breakpoints(HOST.path, HOST.worker_end)
    main = dap.thread
    while dap.thread == main:
        await dap.go("next")
    assert "another thread stopped first" in dap.stop["description"]


async def test_pause_and_requests_while_running(dap, host):
    await dap.start({"program": host, "args": ["spin"]})
    await dap.printed("spinning")
    (thread,) = await dap.threads()
    assert "is running" in await dap.refused("stackTrace", {"threadId": thread["id"]})
    assert "is running" in await dap.refused("next", {"threadId": thread["id"]})
    await dap.request("pause", {"threadId": thread["id"]})
    await dap.halt()
    assert (dap.stop["reason"], dap.thread) == ("pause", thread["id"])
    await dap.console("keep_going = 0")
    assert await dap.finish() == 0


async def test_pause_wins_over_a_stream_of_hidden_stops(dap, host):
    wish = {"line": HOST.spin, "hitCondition": "1000000"}
    await dap.start({"program": host, "args": ["spin"]}, {HOST.path: [wish]})
    for _ in range(20):
        await dap.request("pause", {"threadId": 1})
        assert (await dap.stopped())["reason"] == "pause"
        await dap.request("continue", {"threadId": 1})
    await asyncio.sleep(0.2)
    assert len(dap.named("stopped")) == 20


async def test_stop_on_entry(dap, host):
    await dap.start({"program": host, "stopOnEntry": True})
    assert (await dap.halt(), dap.stop["reason"]) == (HOST.main, "entry")
    assert "no caller" in await dap.refused("stepOut", {"threadId": dap.thread})
    assert await dap.finish() == 0


@pytest.mark.parametrize("code", [0, 8, 255])
async def test_exit_code_is_not_octal(dap, host, code):
    await dap.start({"program": host, "args": ["exit", str(code)]})
    assert await dap.exit_code() == code


async def test_host_crash_is_an_exception(dap, host):
    await stop_at(dap, host, args=["crash"])
    assert (dap.top["line"], dap.stop["reason"]) == (HOST.crash, "exception")
    assert (await dap.request("exceptionInfo", {"threadId": dap.thread}))[
        "exceptionId"
    ] == "SIGSEGV"
    assert await dap.finish() == 128 + signal.SIGSEGV


async def test_restart_keeps_breakpoints_and_takes_new_arguments(dap, host):
    await stop_at(dap, host, HOST.main)
    stale = dap.top["id"]
    await dap.request("restart", {"arguments": {"program": host, "args": ["exit", "4"]}})
    assert await dap.halt() == HOST.main
    assert "stale" in await dap.refused("scopes", {"frameId": stale})
    assert await dap.finish() == 4


@pytest.mark.parametrize("command", ["terminate", "disconnect"])
async def test_ending_kills_the_program_and_its_children(dap, host, command):
    await dap.start({"program": host, "args": ["family"]})
    await dap.printed("spinning")
    await dap.request(command)
    await dap.event("terminated")
    assert dap.named("exited") == ([{"exitCode": 143}] if command == "terminate" else [])


async def test_ending_kills_a_daemon_too(dap):
    await dap.start({"program": "sh", "args": ["-c", "(setsid sleep 60 &); echo up; sleep 60"]})
    await dap.printed("up")
    await dap.request("disconnect")


@pytest.mark.parametrize("how", ["close", "sigterm"])
async def test_nothing_outlives_an_editor_that_goes_away(dap, host, how):
    await dap.start({"program": host, "args": ["family"]})
    await dap.printed("spinning")
    dap.process.stdin.close() if how == "close" else dap.process.terminate()
    assert await asyncio.wait_for(dap.process.wait(), 20) == 0


async def test_program_killed_while_stopped(dap, host):
    await stop_at(dap, host, HOST.loop)
    os.kill(dap.named("process")[0]["systemProcessId"], signal.SIGKILL)
    await dap.send("continue", {"threadId": dap.thread})
    assert await dap.exit_code() == 137


async def test_raw_command_that_resumes_is_followed(dap, host):
    await stop_at(dap, host, HOST.loop_start)
    await dap.console(f"-exec break host.c:{HOST.loop_done}")
    await dap.console("-exec next")
    assert await dap.halt() == HOST.loop - 1
    assert await dap.go() == HOST.loop_done


async def test_no_debug_runs_straight_through(dap, host):
    (made,) = await dap.start({"program": host, "noDebug": True}, {HOST.path: [HOST.loop]})
    assert not made["verified"]
    assert await dap.exit_code() == 0


async def test_bad_restart_leaves_the_run_as_it_is(dap, host):
    await stop_at(dap, host, HOST.loop_done)
    assert "does not exist" in await dap.refused("restart", {"arguments": {"program": "/no/such"}})
    assert await dap.value("total") == "285"


@pytest.mark.parametrize("delay", [0, 0.01, 0.03, 0.1])
async def test_terminate_during_launch(dap, host, delay):
    await dap.request("configurationDone")
    launch = dap.send("launch", {"program": host, "args": ["spin"]})
    await asyncio.sleep(delay)
    await dap.request("terminate")
    await launch
    await dap.event("terminated")
    assert not psutil.Process(dap.process.pid).children()


async def test_programs_own_sigint_is_delivered(dap, tmp_path):
    script = tmp_path / "app.py"
    script.write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGINT, lambda *_: sys.exit(7))\n"
        "signal.raise_signal(signal.SIGINT)\n"
    )
    await dap.start({"program": str(script), "python": sys.executable})
    await dap.halt()
    assert await dap.finish() == 7


MAKES_A_CONTEXT = """
import ctypes, os, sys, time
ctypes.CDLL(None).prctl(15, b"cuda-EvtHandlr")
print("ready", flush=True)
while not os.path.exists(sys.argv[1]): time.sleep(0.01)
ctypes.CDLL(None).prctl(15, b"done")
time.sleep(60)
"""


async def test_pause_waits_while_a_cuda_context_is_being_made(dap, tmp_path):
    (script := tmp_path / "main.py").write_text(MAKES_A_CONTEXT)
    config = {"program": str(script), "python": sys.executable, "args": [str(tmp_path / "made")]}
    await dap.start(config)
    await dap.printed("ready")
    await dap.request("pause", {"threadId": 1})
    await asyncio.sleep(0.5)
    assert "-exec-interrupt" not in dap.log.read_text()
    (tmp_path / "made").touch()
    assert (await dap.stopped())["reason"] == "pause"


STARTS_CUDA = """
import ctypes, sys, threading, time
ctypes.CDLL(None).prctl(15, b"cuda00001400006")
print("ready", flush=True)
while True:
    if sys.argv[1] == "busy":
        threading.Thread(target=time.sleep, args=[0.2]).start()
    time.sleep(0.05)
"""


async def start_cuda(dap, tmp_path, mode):
    (script := tmp_path / "main.py").write_text(STARTS_CUDA)
    config = {"program": str(script), "python": sys.executable, "debugPython": False}
    await dap.start(config | {"args": [mode]})
    await dap.printed("ready")


async def seconds_until_paused(dap):
    began = time.monotonic()
    await dap.request("pause", {"threadId": 1})
    assert (await dap.stopped())["reason"] == "pause"
    return time.monotonic() - began


async def test_pause_waits_for_new_threads_before_the_first_context_but_not_for_good(dap, tmp_path):
    await start_cuda(dap, tmp_path, "busy")
    assert await seconds_until_paused(dap) > 1


async def test_pause_waits_for_a_thread_that_grew_old_while_it_stood_still(dap, tmp_path):
    await start_cuda(dap, tmp_path, "idle")
    await seconds_until_paused(dap)
    await asyncio.sleep(0.6)
    began = time.monotonic()
    await dap.request("continue", {"threadId": 1})
    await eventually(lambda: dap.named("continued"))
    await seconds_until_paused(dap)
    assert time.monotonic() - began > 0.4

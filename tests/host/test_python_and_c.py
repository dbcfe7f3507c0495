"""Stops of debugpy's and of cuda-gdb's in one run. A C extension takes the place of a kernel."""

import asyncio
import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import Marked, eventually, needs_nvim_dap, run_nvim

MAIN, NATIVE = Marked("mixed/main.py"), Marked("mixed/native.c")


async def stop_at(dap, config, python=(), native=(), **traits):
    await dap.start(config, {MAIN.path: python, NATIVE.path: native}, **traits)
    return await dap.halt()


async def pause_when_ready(dap):
    await dap.printed("ready")
    await asyncio.sleep(0.2)
    await dap.request("pause", {"threadId": 1})
    return await dap.halt()


async def test_python_then_c_then_python(dap, mixed):
    assert (
        await stop_at(dap, mixed("plain"), [MAIN.scale, MAIN.report], [NATIVE.twice]) == MAIN.scale
    )
    thread, python_frame = dap.thread, dap.top
    await dap.console("number = -5")
    assert (await dap.go(), dap.thread, await dap.value("value")) == (NATIVE.twice, thread, "-5")
    assert await dap.threads() == [{"id": thread, "name": "Python: MainThread"}]
    assert dap.places() == [
        ("twice", NATIVE.twice),
        ("scale", NATIVE.scale),
        ("double", MAIN.scale),
        ("plain", MAIN.first),
        ("<module>", MAIN.main),
    ]
    assert await dap.values(dap.stack[2]) == {"number": "-5", "label": '"doubling"'}
    assert await dap.value("number", dap.stack[2], "hover") == "-5"
    assert await dap.value("number + 1", dap.stack[2]) == "-4"
    asked = {"expression": "print(number)", "frameId": dap.stack[2]["id"]}
    assert "Python is frozen" in await dap.refused("evaluate", asked)
    assert "stale" in await dap.refused("scopes", {"frameId": python_frame["id"]})
    await dap.console("value = 21")
    assert (await dap.go(), await dap.value("total")) == (MAIN.report, "43")
    assert "-halt" in await dap.refused("cuda/focus")
    assert await dap.finish() == 0


async def test_breakpoint_set_while_frozen_is_hit_on_the_very_next_line(dap, mixed):
    assert await stop_at(dap, mixed("plain"), [], [NATIVE.twice]) == NATIVE.twice
    (made,) = await dap.set_breakpoints(MAIN.path, MAIN.after_scale)
    assert made["reason"] == "pending"
    assert (await dap.go(), await dap.value("result")) == (MAIN.after_scale, "6")
    assert dap.latest(made)["verified"]
    assert await dap.go("next") == MAIN.report
    assert await dap.finish() == 0


async def test_breakpoint_set_while_a_wait_was_frozen_is_hit_when_it_ends(dap, mixed):
    await dap.start(mixed("sleeping"))
    await pause_when_ready(dap)
    await dap.set_breakpoints(MAIN.path, MAIN.awake)
    await dap.console("-stdin go")
    assert await dap.go() == MAIN.awake
    assert "get past" not in dap.output("console")


async def test_breakpoint_set_while_frozen_is_hit_in_another_thread(dap, mixed):
    await stop_at(dap, mixed("waking"), [], [NATIVE.twice])
    await dap.set_breakpoints(MAIN.path, MAIN.awake)
    await dap.console("-stdin go")
    assert await dap.go() == MAIN.awake


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGWINCH])
async def test_signal_during_a_c_stop_is_handled_by_the_program(dap, mixed, number):
    await stop_at(dap, mixed("timing_out"), [], [NATIVE.scale])
    os.kill(dap.named("process")[0]["systemProcessId"], number)
    await dap.go("stepOut")
    assert (dap.stop["reason"], dap.top["source"]["path"]) == ("step", MAIN.path)
    assert await dap.finish() == 0
    expected = "timed out\n" if number == signal.SIGALRM else "in time\n"
    assert dap.output("stdout", "stderr") == expected


async def test_showing_a_value_passes_a_native_breakpoint_and_says_so(dap, mixed):
    await stop_at(dap, mixed("plain"), [MAIN.numbers], [NATIVE.twice])
    assert await dap.value("native.scale(4)") == "8"
    assert "has passed a breakpoint" in dap.output("console")
    assert await dap.go() == NATIVE.twice


async def test_breakpoint_removed_while_frozen_is_not_hit(dap, mixed):
    await stop_at(dap, mixed("plain"), [MAIN.after_scale], [NATIVE.twice])
    await dap.set_breakpoints(MAIN.path)
    assert await dap.finish() == 0


@pytest.mark.parametrize("command", ["next", "stepOut"])
async def test_stepping_out_of_c_comes_back_to_python(dap, mixed, command):
    await stop_at(dap, mixed("plain"), [], [NATIVE.twice])
    assert await dap.go("stepOut") == NATIVE.scale
    lines = []
    while dap.top["name"] == "scale":
        lines.append(await dap.go(command))
    assert (lines[-1], dap.stop["reason"]) == (MAIN.after_scale, "step")
    assert len(lines) == (1 if command == "stepOut" else 3)
    assert await dap.value("result * 2") == "12"
    assert await dap.finish() == 0


@pytest.mark.parametrize(
    ("function", "line", "output"),
    [("refused", NATIVE.refuse, "caught 'from C'\n"), ("foreign", NATIVE.halve, "half 2.5\n")],
)
async def test_stepping_out_keeps_an_exception_and_a_result(dap, mixed, function, line, output):
    await stop_at(dap, mixed(function), [], [line])
    await dap.go("stepOut")
    assert dap.top["name"] == function
    assert (await dap.finish(), dap.output("stdout", "stderr")) == (0, output)


async def test_stack_at_the_gate_has_a_clean_end(dap, mixed):
    await stop_at(dap, mixed("plain"), [], [NATIVE.scale])
    waits = [{"name": name, "condition": "$_thread == 1"} for name in ("poll", "select")]
    await dap.request("setFunctionBreakpoints", {"breakpoints": waits})
    await dap.go("stepOut")
    # Past its end, cuda-gdb would take stray numbers for addresses, and some for a kernel's.
    stack = await dap.console("-exec backtrace")
    assert stack.endswith("_start ()")
    assert "_PyEval_EvalFrameDefault" not in stack
    assert await dap.finish() == 0


async def test_stepping_out_goes_past_the_library_that_made_the_call(dap, mixed):
    await stop_at(dap, mixed("through_library"), [], [NATIVE.scale])
    assert dap.stack[1]["presentationHint"] == "subtle"
    await dap.set_breakpoints(NATIVE.path)
    assert (await dap.go("stepOut"), await dap.value("least")) == (MAIN.least, "[3, 4]")


@pytest.mark.parametrize("command", ["next", "stepIn"])
async def test_python_step_that_a_native_stop_cut_short_is_dropped(dap, mixed, command):
    await stop_at(dap, mixed("plain"), [MAIN.scale], [NATIVE.twice])
    assert await dap.go(command) == NATIVE.twice
    assert await dap.finish() == 0


async def test_dropped_step_does_not_hide_a_breakpoint_on_its_line(dap, mixed):
    await stop_at(dap, mixed("plain"), [MAIN.scale, MAIN.after_scale], [NATIVE.twice])
    assert await dap.go("next") == NATIVE.twice
    assert (await dap.go(), dap.stop["reason"]) == (MAIN.after_scale, "breakpoint")


async def test_python_breakpoint_ends_a_native_step(dap, mixed):
    assert await stop_at(dap, mixed("nested"), [MAIN.double], [NATIVE.call]) == NATIVE.call
    assert (await dap.go("next"), await dap.value("number")) == (MAIN.double, "-7")
    assert await dap.finish() == 0


async def test_c_frames_between_python_frames_and_the_interpreters_own(dap, mixed):
    await stop_at(dap, mixed("nested"), [], [NATIVE.twice])
    names = ["twice", "scale", "double", "<lambda>", "call", "nested", "<module>"]
    assert [each["name"] for each in dap.stack] == names
    page = await dap.request("stackTrace", {"threadId": dap.thread, "startFrame": 3, "levels": 2})
    assert page == {"stackFrames": dap.stack[3:5], "totalFrames": len(names)}
    await dap.console("-native")
    await dap.halt()
    assert "_PyEval_EvalFrameDefault" in [each["name"] for each in dap.stack]


async def test_worker_thread_keeps_its_id_and_steps_out(dap, mixed):
    await stop_at(dap, mixed("threaded"), [MAIN.scale], [NATIVE.twice])
    threads = await dap.threads()
    assert [each["name"] for each in threads] == ["Python: worker", "Python: MainThread"]
    assert (await dap.go(), await dap.threads()) == (NATIVE.twice, threads)
    assert "threaded" in [each["name"] for each in await dap.frames(threads[1]["id"])]
    await dap.go("stepOut")
    assert (await dap.go("stepOut"), dap.thread) == (MAIN.after_scale, threads[0]["id"])
    assert await dap.finish() == 0


@pytest.mark.parametrize("client", ["vscode", "neovim"])
async def test_native_stop_inside_an_evaluation(dap, mixed, client):
    await stop_at(dap, mixed("plain"), [MAIN.library], clientID=client)
    await dap.set_breakpoints(NATIVE.path, NATIVE.twice)
    typed = {"expression": "native.scale(50)", "context": "repl"}
    assert "result will be printed" in await dap.refused("evaluate", typed)
    assert (await dap.halt(), await dap.value("value")) == (NATIVE.twice, "50")
    assert [each["name"] for each in dap.stack][-2:] == ["plain", "<module>"]
    order = [each["event"] for each in dap.events if each["event"] in ("stopped", "continued")]
    assert order == ["stopped", *["continued"] * (client == "neovim"), "stopped"]
    assert (await dap.go(), await dap.value("first")) == (MAIN.library, "7")
    assert "native.scale(50) -> 100\n" in dap.output("console")
    assert await dap.finish() == 0


@pytest.mark.parametrize("command", ["continue", "stepOut"])
async def test_native_stop_of_another_thread_during_a_python_stop(dap, mixed, command):
    await stop_at(dap, mixed("racing"), [MAIN.racing], [NATIVE.halve])
    main = dap.thread
    await dap.console("-stdin A")
    assert (await dap.halt(), await dap.value("value")) == (NATIVE.halve, "65")
    assert dap.thread != main
    if command == "stepOut":
        await dap.go(command)
    assert (await dap.go(command), dap.thread) == (MAIN.racing, main)
    assert await dap.finish() == 0


async def test_halt_covers_a_python_stop(dap, mixed):
    await stop_at(dap, mixed("plain"), [MAIN.report])
    assert "-halt" in await dap.refused("evaluate", {"expression": "-exec bt", "context": "repl"})
    await dap.console("-halt")
    assert (await dap.halt(), dap.stop["reason"]) == (MAIN.report, "pause")
    assert await dap.console("-exec print 6 * 7") == "$1 = 42"
    assert (await dap.go("next"), await dap.value("total + 1")) == (MAIN.report, "8")


async def test_pause_in_c_that_keeps_the_gil(dap, mixed):
    await dap.start(mixed("spinning"))
    assert (await pause_when_ready(dap), dap.stack[1]["line"]) == (NATIVE.spin, MAIN.spin)
    await dap.console("is_done = 1")
    assert await dap.finish() == 0


@pytest.mark.parametrize("command", ["next", "continue"])
async def test_pause_in_a_blocking_call(dap, mixed, command):
    await dap.start(mixed("sleeping"))
    assert (await pause_when_ready(dap), dap.stop["reason"]) == (MAIN.input, "pause")
    await dap.request(command, {"threadId": dap.thread})
    await dap.console("-stdin go")
    if command == "next":
        assert (await dap.halt(), dap.stop["reason"]) == (MAIN.awake, "step")
        await dap.request("continue", {"threadId": dap.thread})
    assert await dap.exit_code() == 0


@pytest.mark.parametrize("debug_python", [True, False])
async def test_crash_shows_the_python_stack(dap, mixed, debug_python):
    await stop_at(dap, mixed("crashing", debugPython=debug_python))
    assert dap.stop["reason"] == "exception"
    assert dap.places()[:2] == [("crash", NATIVE.crash), ("crashing", MAIN.crash)]


async def test_disconnect_while_both_are_stopped(dap, mixed):
    await stop_at(dap, mixed("plain"), [MAIN.numbers], [NATIVE.twice])
    dap.send("evaluate", {"expression": "native.scale(1)", "context": "repl"})
    await eventually(lambda: len(dap.named("stopped")) == 2)
    await dap.request("disconnect")


@needs_nvim_dap
def test_real_nvim_dap_goes_to_c_and_back(mixed, adapter_env, tmp_path):
    arguments = [mixed("plain"), {MAIN.path: MAIN.scale, NATIVE.path: NATIVE.scale}]
    script = Path(__file__).with_name("nvim_dap.lua")
    lines = run_nvim(script, map(json.dumps, arguments), adapter_env, tmp_path)
    assert lines == [*[MAIN.scale, NATIVE.scale] * 2, MAIN.after_scale, MAIN.report]


@pytest.mark.parametrize(
    ("file", "line", "name"),
    [(MAIN, MAIN.turn, "turn"), (NATIVE, NATIVE.scale, "value")],
    ids=["python", "c"],
)
async def test_hit_counts_and_logpoints_mean_the_same_in_both(dap, mixed, file, line, name):
    wish = {"line": line, "condition": f"{name} >= 1", "hitCondition": "%2"}
    wish["logMessage"] = f"{{{{n}}}}={{{name}}} 5%"
    await dap.start(mixed("loop"), {file.path: [wish]})
    assert await dap.exit_code() == 0
    assert dap.output("console").splitlines() == ["{n}=2 5%", "{n}=4 5%"]

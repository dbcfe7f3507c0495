"""Python code, debugged by the real debugpy inside a program that cuda-gdb runs."""

import asyncio
import subprocess
import sys

import psutil
import pytest

from tests.support import Marked, eventually

MAIN = Marked("mixed/main.py")


async def stop_at(dap, config, *lines, **traits):
    made = await dap.start(config, {MAIN.path: lines}, **traits)
    await dap.halt()
    return made


def script(tmp_path, text, **more):
    (path := tmp_path / "script.py").write_text(text)
    return {"program": str(path), "python": sys.executable, **more}


async def test_breakpoint_steps_variables_and_evaluation(dap, mixed):
    (made,) = await stop_at(dap, mixed("plain"), MAIN.first)
    assert dap.latest(made) == {"id": made["id"], "verified": True, "line": MAIN.first}
    assert (dap.stop["reason"], dap.stop["hitBreakpointIds"]) == ("breakpoint", [made["id"]])
    assert dap.places() == [("plain", MAIN.first), ("<module>", MAIN.main)]
    assert await dap.threads() == [{"id": dap.thread, "name": "Python: MainThread"}]
    numbers = (await dap.children(await dap.scope(dap.top)))["numbers"]
    first = (await dap.children(numbers))["'first'"]
    assert await dap.set_variable(first, "0", "20") == "20"
    assert await dap.console("numbers['first'][1] * 2") == "8"
    assert (await dap.go("stepIn"), dap.stop["reason"]) == (MAIN.double, "step")
    assert "stale" in await dap.refused("variables", numbers)
    assert await dap.go("next") == MAIN.scale
    assert await dap.go("stepIn") == MAIN.after_scale
    assert await dap.value("numbers", dap.stack[1]) == "{'first': [20, 4]}"
    assert "NameError" in await dap.refused("evaluate", {"expression": "nope"})
    typed = {"text": "resu", "column": 5, "frameId": dap.top["id"]}
    assert [each["label"] for each in (await dap.request("completions", typed))["targets"]] == [
        "result"
    ]
    await dap.request("setExpression", {"expression": "result", "value": "99"})
    await dap.console("print('from the console')")
    assert await dap.go("stepOut") == MAIN.first
    assert await dap.finish() == 0
    assert dap.output("stdout", "console") == "from the console\ndoubling 100\ndone; 100\n"
    assert not dap.output("stderr")


@pytest.mark.parametrize("just_my_code", [True, False])
async def test_just_my_code(dap, mixed, just_my_code):
    await stop_at(dap, mixed("plain", justMyCode=just_my_code), MAIN.library)
    await dap.go("stepIn")
    assert dap.top["name"] == ("plain" if just_my_code else "dumps")
    assert [each["name"] for each in dap.stack][-2:] == ["plain", "<module>"]


async def test_condition_hit_count_logpoint_and_function(dap, mixed):
    await dap.start(mixed("loop"), {MAIN.path: [{"line": MAIN.turn, "hitCondition": "=2"}]})
    assert (await dap.halt(), await dap.value("turn")) == (MAIN.turn, "1")
    await dap.set_breakpoints(MAIN.path, {"line": MAIN.turn, "condition": "turn in [3]"})
    assert (await dap.go(), await dap.value("turn")) == (MAIN.turn, "3")
    await dap.set_breakpoints(MAIN.path, {"line": MAIN.turn, "logMessage": "turn {turn ** 2}"})
    assert await dap.finish() == 0
    assert dap.output("console") == "turn 16\n"
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "loop"}]})
    await dap.request("restart")
    await dap.halt()
    assert (dap.top["name"], dap.stop["reason"]) == ("loop", "function breakpoint")


@pytest.mark.parametrize(
    ("function", "chosen", "kind"),
    [("raising", "uncaught", "ValueError"), ("refused", "raised", "KeyError")],
)
async def test_exception_filters(dap, mixed, function, chosen, kind):
    await dap.request("setExceptionBreakpoints", {"filters": [chosen]})
    await stop_at(dap, mixed(function))
    assert (dap.stop["reason"], dap.top["name"]) == ("exception", function)
    info = await dap.request("exceptionInfo", {"threadId": dap.thread})
    assert info["exceptionId"] == kind
    stack = await dap.request("stackTrace", {"threadId": dap.thread})
    assert stack["stackFrames"][-1]["name"] == "<module>"
    assert await dap.finish() == (1 if chosen == "uncaught" else 0)


async def test_traceback_is_that_of_a_plain_run(dap, mixed, adapter_env):
    config = mixed("raising")
    command = [config["python"], config["program"], "raising"]
    plain = subprocess.run(command, env=adapter_env | config["env"], capture_output=True, text=True)
    await dap.start(config)
    assert (await dap.exit_code(), dap.output("stderr")) == (1, plain.stderr)


@pytest.mark.parametrize("just_my_code", [True, False])
async def test_stop_on_entry_is_the_first_python_line(dap, mixed, just_my_code):
    await stop_at(dap, mixed("plain", stopOnEntry=True, justMyCode=just_my_code))
    assert (dap.stop["reason"], dap.top["source"]["path"]) == ("entry", MAIN.path)
    assert len(dap.stack) == 1


async def test_line_with_a_string_that_only_looks_like_code(dap, mixed):
    await stop_at(dap, mixed("plain"), MAIN.semicolon)
    assert await dap.value("text") == "'7'"


async def test_pause_and_a_breakpoint_set_while_running(dap, mixed):
    await dap.start(mixed("busy"))
    await dap.printed("ready")
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert (dap.stop["reason"], dap.top["name"]) == ("pause", "busy")
    await dap.request("continue", {"threadId": dap.thread})
    (made,) = await dap.set_breakpoints(MAIN.path, MAIN.busy)
    assert (made["verified"], await dap.halt()) == (True, MAIN.busy)
    await dap.console("turns = -2")
    assert await dap.finish() == 0


async def test_forked_child_runs_past_a_breakpoint(dap, mixed):
    await stop_at(dap, mixed("forking"), MAIN.report)
    assert await dap.value("number") == "2"
    assert "doubling 3" in dap.output("stdout")


async def test_debug_python_false_leaves_debugpy_out(dap, tmp_path):
    config = script(tmp_path, "import sys\nprint('debugpy' in sys.modules)", debugPython=False)
    (made,) = await dap.start(config, {config["program"]: [2]})
    assert (await dap.exit_code(), dap.output("stdout")) == (0, "False\n")
    assert '"debugPython" is false' in dap.latest(made)["message"]


async def test_python_is_debugged_with_kernels_left_alone(dap, tmp_path):
    config = script(tmp_path, "import os\nbreakpoint()\nprint(1)", debugInfo="off")
    await dap.start(config)
    await dap.halt()
    assert await dap.value("os.getenv('CUPY_CACHE_DIR')") == "None"


async def test_isolated_interpreter_says_why_it_takes_no_breakpoint(dap, tmp_path):
    config = script(tmp_path, "print(1)", python=[sys.executable, "-I"])
    (made,) = await dap.start(config, {config["program"]: [1]})
    assert await dap.exit_code() == 0
    assert "-E, -I or -S" in dap.latest(made)["message"]


async def test_program_runs_when_debugpy_cannot_start(dap, tmp_path):
    (own := tmp_path / "own").mkdir()
    (own / "queue.py").write_text("raise RuntimeError('not the queue')")
    config = script(tmp_path, "print('ran')", env={"PYTHONPATH": str(own)})
    (made,) = await dap.start(config, {config["program"]: [1]})
    assert (await dap.exit_code(), dap.output("stdout")) == (0, "ran\n")
    assert "module name conflict" in dap.latest(made)["message"]
    assert "Python code is not being debugged" in dap.output("console")


async def test_module_named_like_one_that_debugpy_uses(dap, tmp_path):
    (tmp_path / "queue.py").write_text("whose = 'mine'")
    config = script(tmp_path, "import queue\nprint(queue.whose)")
    await dap.start(config, {config["program"]: [2]})
    assert (await dap.halt(), await dap.value("queue.whose")) == (2, "'mine'")


async def test_pytest_as_a_module(dap, tmp_path):
    (test := tmp_path / "test_it.py").write_text("def test_it():\n    x = 5\n    assert x == 5\n")
    config = {"module": "pytest", "python": sys.executable, "cwd": str(tmp_path), "args": "-q"}
    await dap.request("setExceptionBreakpoints", {"filters": ["uncaught"]})
    await dap.start(config, {str(test): [3]})
    assert (await dap.halt(), await dap.value("x")) == (3, "5")
    assert await dap.finish() == 0
    assert "1 passed" in dap.output("stdout")


async def test_function_that_only_looks_compiled_stops_in_python(dap, tmp_path):
    config = script(tmp_path, "jit = lambda f: f\n@jit\ndef f(x):\n    # Note\n    return x\nf(4)")
    made = await dap.start(config, {config["program"]: [3, 4, 5]})
    assert (await dap.halt(), await dap.value("x")) == (5, "4")
    assert [dap.latest(each)["verified"] for each in made] == [False, False, True]


async def test_code_with_no_file_has_a_source(dap, tmp_path):
    text = "import linecache\ncode = 'x = 1\\nbreakpoint()\\ny = 2\\n'\n"
    text += "linecache.cache['made'] = 0, None, code.splitlines(True), 'made'\n"
    await dap.start(
        script(tmp_path, text + "exec(compile(code, 'made', 'exec'))", justMyCode=False)
    )
    await dap.halt()
    assert (await dap.text())[:2] == ["x = 1", "breakpoint()"]


async def test_slow_evaluation_holds_nothing_up(dap, mixed):
    await stop_at(dap, mixed("plain"), MAIN.first)
    typed = {"expression": "input() * 2", "context": "repl", "frameId": dap.top["id"]}
    waiting = dap.send("evaluate", typed)
    watch = dap.send("evaluate", typed | {"expression": "1", "context": "watch"})
    await dap.request("cancel", {"requestId": dap.requests[-1]})
    assert (await watch)["message"] == "cancelled"
    assert len(await dap.threads()) == 1
    await dap.console("-stdin ab")
    assert (await asyncio.wait_for(waiting, 20))["body"]["result"] == "'abab'"
    dap.send("evaluate", typed)
    await dap.request("terminate")
    assert await dap.exit_code() == 130


async def test_program_goes_on_when_debugpy_is_lost(dap, mixed):
    await stop_at(dap, mixed("sleeping"), MAIN.input)
    ends = "sys.modules['pydevd'].get_global_debugger().writer._cmd_queue.get = None"
    dap.send("evaluate", {"expression": ends, "context": "repl"})
    await dap.event("continued")
    await eventually(lambda: "Python code is not being debugged" in dap.output("console"))
    (made,) = await dap.set_breakpoints(MAIN.path, MAIN.awake)
    assert dap.latest(made)["reason"] == "failed"
    await dap.console("-stdin go")
    assert await dap.exit_code() == 0


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("os.closerange(3, 2000); threading.Thread().start(); time.sleep(2)", "file descriptor"),
        ("len(sys.argv) > 1 or os.execv(sys.executable, ['python', __file__, '2'])", "exec"),
    ],
)
async def test_breakpoints_say_so_when_the_program_throws_debugpy_out(dap, tmp_path, act, cause):
    config = script(tmp_path, f"import os, sys, threading, time\n{act}\nprint('end')")
    (made,) = await dap.start(config, {config["program"]: [3]})
    assert await dap.exit_code() == 0
    assert not dap.latest(made)["verified"]
    assert cause in dap.latest(made)["message"]


async def test_pause_before_python_has_started(dap, mixed):
    await dap.start(mixed("sleeping"))
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert (dap.stop["reason"], dap.top["source"]["path"]) == ("pause", MAIN.path)


CONDITIONED = """\
class Array:
    def __bool__(self):
        raise ValueError("ambiguous")
def turn(n, table={2: "two"}, array=Array()):
    return n
seen = []
for n_ in range(4):
    turn(n_)
print(seen)
"""


async def start_conditioned(dap, tmp_path, python, **wish):
    config = script(tmp_path, CONDITIONED, python=python)
    await dap.start(config, {config["program"]: [{"line": 5, **wish}]})


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ("nope == 2", "NameError: name 'nope' is not defined"),
        ("array", "ValueError: ambiguous"),
        ("n ==", "SyntaxError: "),
        ("{}[n]", "KeyError: 0"),
        ("__import__('sys').exit(3)", "SystemExit: 3"),
    ],
)
async def test_condition_that_fails_is_explained_once_and_spares_the_program(
    dap, tmp_path, python, condition, problem
):
    await start_conditioned(dap, tmp_path, python, condition=condition)
    assert (await dap.exit_code(), dap.output("stdout", "stderr")) == (0, "[]\n")
    (line,) = dap.output("console").splitlines()
    assert line.startswith("Breakpoint script.py:5 ")
    assert f"`{condition}` cannot be evaluated: {problem}" in line


@pytest.mark.parametrize("condition", ["table[n]", "any(key == n for key in table)", " n == 2"])
async def test_condition_stops_where_it_holds(dap, tmp_path, python, condition):
    await start_conditioned(dap, tmp_path, python, condition=condition)
    assert (await dap.halt(), await dap.value("n")) == (5, "2")
    assert await dap.finish() == 0


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("{n} {nope} {n + 1}", "2 <nope: NameError: name 'nope' is not defined> 3"),
        ("{ {2: 'é'}[n] } {[n * each for each in table]} {n, n}", "é [4] (2, 2)"),
        ("{{{n}}} \\{{ '%s\" {} } {n", "{2} \\{ '%s\" {} } {n"),
    ],
)
async def test_logpoint_shows_each_part_on_its_own(dap, tmp_path, python, message, line):
    await start_conditioned(dap, tmp_path, python, condition="n == 2", logMessage=message)
    assert (await dap.exit_code(), dap.output("console")) == (0, f"{line}\n")


@pytest.mark.parametrize(
    ("wish", "seen"),
    [({}, [0, 1, 2, 3]), ({"condition": "n > 1"}, [2, 3]), ({"hitCondition": "2"}, [1])],
)
async def test_log_message_is_evaluated_only_when_it_is_logged(dap, tmp_path, python, wish, seen):
    await start_conditioned(dap, tmp_path, python, logMessage="{seen.append(n)}", **wish)
    assert (await dap.exit_code(), dap.output("stdout")) == (0, f"{seen}\n")


async def test_debugpys_threads_take_neither_a_name_nor_a_signal(dap, tmp_path):
    text = "import signal as s, threading\ns.pthread_sigmask(s.SIG_BLOCK, [14]); s.alarm(1)\n"
    text += "import time; time.sleep(1.5); print(int(s.sigwait([14])), threading.Thread().name)"
    await dap.start(script(tmp_path, text))
    assert (await dap.exit_code(), dap.output("stdout")) == (0, "14 Thread-1\n")


async def test_hundreds_of_breakpoints_in_a_long_file(dap, python, tmp_path):
    """With a compile of the file for each, the client's time limit would pass."""
    functions = (f"def f{n}(x):\n    y = x + {n}\n\n    return y\n\n" for n in range(10_000))
    config = script(tmp_path, "".join(functions) + "f9980(1)\nf9981(1)\n", python=python)
    await dap.start(config, {config["program"]: range(2, 50_000, 100)})
    assert (await dap.halt(), dap.top["name"]) == (49_902, "f9980")
    # These are on empty lines, and move up.
    await dap.set_breakpoints(config["program"], *range(8, 50_000, 100))
    assert (await dap.go(), dap.top["name"]) == (49_907, "f9981")


async def test_stop_at_a_breakpoint_runs_no_more_of_the_program(dap, tmp_path):
    config = script(tmp_path, f"name = {str(tmp_path / 'ran')!r}\nopen(name, 'w').close()\n")
    await dap.start(config, {config["program"]: [2]})
    await dap.halt()
    program = psutil.Process(dap.named("process")[0]["systemProcessId"])
    # As on a busy machine, cuda-gdb takes a while to end the program.
    (debugger := program.parent()).suspend()
    asyncio.get_running_loop().call_later(0.4, lambda: debugger.is_running() and debugger.resume())
    await dap.request("disconnect")
    assert not (tmp_path / "ran").exists()


async def test_sigcont_is_no_stop(dap, tmp_path):
    code = (
        "import os, signal\nsignal.signal(18, lambda *_: print('got'))\nos.kill(os.getpid(), 18)\n"
    )
    await dap.start(script(tmp_path, code))
    assert (await dap.exit_code(), dap.output("stdout")) == (0, "got\n")

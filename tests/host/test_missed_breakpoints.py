"""A breakpoint stops, or says why not."""

import json
import os
import re
import subprocess
import sys

import pytest

from dap_cuda.breakpoints.log_messages import split_log_message
from dap_cuda.gdb.problems import has_gpu
from tests.support import GRID, Marked, eventually

POOL = Marked("pool.py")
COVERED = """\
import threading


def halves(n):
    while n:
        yield n
        n //= 2


def pick(n):
    if n > 9:
        return "never"
    total = sum(halves(n))
    return total


def test_pick():
    thread = threading.Thread(target=pick, args=(0,))
    thread.start()
    thread.join()
    assert pick(4) == 7
    assert pick(1) == 1
"""
TOTAL, LAST = 13, 22


def script(tmp_path, python, text):
    (path := tmp_path / "script.py").write_text(text)
    return {"program": str(path), "python": python}, str(path)


@pytest.mark.parametrize("core", ["ctrace", "pytrace"])
async def test_stops_under_coverage_which_stays_right(dap, tmp_path, python, core):
    if core == "ctrace" and python != sys.executable:
        pytest.skip("coverage's C tracer is built for the adapter's Python")
    (test := tmp_path / "test_it.py").write_text(COVERED)
    args = ["-q", "--cov=.", "--cov-branch", "--cov-report=json", "-p", "pytest_cov"]
    packages = os.path.dirname(pytest.__path__[0])
    env = {"COVERAGE_CORE": core, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": packages}

    def measured():
        report = json.loads((tmp_path / "coverage.json").read_text())
        (tmp_path / "coverage.json").unlink()
        return report["files"]

    subprocess.run([python, "-m", "pytest", *args], cwd=tmp_path, env=env, check=True)
    alone = measured()
    config = {"module": "pytest", "python": python, "args": args, "env": env}
    await dap.start(config | {"cwd": str(tmp_path)}, {str(test): [TOTAL]})
    assert (await dap.halt(), await dap.value("n")) == (TOTAL, "0")
    assert (await dap.go(), await dap.value("n")) == (TOTAL, "4")
    assert (await dap.go("next"), await dap.value("total")) == (TOTAL + 1, "7")
    await dap.set_breakpoints(str(test), LAST)
    assert await dap.go() == LAST
    assert await dap.finish() == 0
    assert measured() == alone
    assert alone["test_it.py"]["missing_lines"] == [TOTAL - 1]
    assert not re.search("CoverageWarning|PYDEV", dap.output("stdout", "stderr"))


async def test_stops_while_and_after_the_program_traces_itself(dap, tmp_path, python):
    text = """\
import sys
seen = []
def tracer(frame, event, argument):
    seen.append((event, frame.f_lineno))
    return tracer
def work():
    return 1
sys.settrace(tracer)
assert sys.gettrace() is tracer
work()
sys.settrace(None)
work()
print([each for each in seen if each[1] in (6, 7)][-3:], len(seen))
"""
    config, path = script(tmp_path, python, text)
    await dap.start(config, {path: [7, 9, 12]})
    assert [await dap.halt(), await dap.go(), await dap.go(), await dap.go()] == [9, 7, 12, 7]
    assert await dap.finish() == 0
    assert dap.output("stdout", "stderr") == subprocess.check_output([python, path], text=True)


RECURSIVE = """\
import sys, threading
def deep(n):
    if n == sys.getrecursionlimit() - 25:
        n += 0
    deep(n + 1)
def catch():
    for _ in range(2):
        try:
            deep(0)
        except RecursionError:
            print("caught", sys.getrecursionlimit())
catch()
sys.setrecursionlimit(100)
thread = threading.Thread(target=catch)
thread.start()
thread.join()
print("done")
"""


@pytest.mark.parametrize("variable", ["", "DAP_CUDA_OTHER_PYTHON", "DAP_CUDA_OLDEST_PYTHON"])
@pytest.mark.parametrize("lines", [[], [17], [4, 11, 17]])
async def test_a_recursion_error_that_the_program_catches(dap, tmp_path, lines, variable):
    if not (python := os.environ.get(variable) if variable else sys.executable):
        pytest.skip(f"needs the Python that {variable} names")
    config, path = script(tmp_path, python, RECURSIVE)
    await dap.start(config, {path: lines})
    expected = [each for each in [4, 11] * 4 + [17] if each in lines]
    assert [await (dap.go() if n else dap.halt()) for n in range(len(expected))] == expected
    assert await (dap.finish() if lines else dap.exit_code()) == 0
    assert dap.output("stdout", "stderr") == subprocess.check_output([python, path], text=True)


async def test_debugpy_in_a_thread_is_not_taken_for_the_programs_tracer(dap, tmp_path, python):
    text = """\
import sys, threading
def work():
    sys.settrace(sys.gettrace())
    print(sys.modules["_dap_cuda_agent.tracers"]._thread.theirs)
threading.Thread(target=work).start()
"""
    config, path = script(tmp_path, python, text)
    await dap.start(config, {path: [4]})
    assert (await dap.halt(), await dap.finish(), dap.output("stdout")) == (4, 0, "None\n")


async def test_program_that_takes_the_tool_ids(dap, tmp_path, python):
    if subprocess.run([python, "-c", "import sys; sys.monitoring"], capture_output=True).returncode:
        pytest.skip("sys.monitoring came with Python 3.12")
    text = """\
import os, sys, time
sys.monitoring.use_tool_id(sys.monitoring.DEBUGGER_ID, "mine")
sys.monitoring.set_events(sys.monitoring.DEBUGGER_ID, 0)
sys.monitoring.use_tool_id(4, "mine too")
while not os.path.exists(sys.argv[0] + ".end"):
    time.sleep(0.02)
"""
    config, path = script(tmp_path, python, text)
    _, late = await dap.start(config, {path: [4, 6]})
    assert await dap.halt() == 4
    await dap.request("continue", {"threadId": dap.thread})
    await eventually(lambda: "sys.monitoring tool id" in dap.latest(late).get("message", ""))
    (tmp_path / "script.py.end").touch()
    assert await dap.exit_code() == 0


def pool(tmp_path, python, how):
    return {"program": POOL.path, "python": python, "args": [how, str(tmp_path / "end")]}


@pytest.mark.parametrize("how", ["fork", "spawn", "thread"])
async def test_breakpoint_reaches_a_worker_that_already_runs(family, tmp_path, python, how):
    breakpoints = {}
    await family.start(pool(tmp_path, python, how), breakpoints)
    await family.printed("working")
    assert not family.asked
    breakpoints[POOL.path] = [POOL.lap]
    await family.set_breakpoints(POOL.path, POOL.lap)
    worker = await family.worker("rank 0")
    assert await worker.halt() == POOL.lap
    (tmp_path / "end").touch()
    assert (await worker.finish(), await family.exit_code()) == (0, 0)


@pytest.mark.parametrize(
    ("how", "follows", "reason"), [("fork", False, '"subProcess"'), ("handler", True, "Restart")]
)
async def test_worker_that_passes_a_breakpoint_is_named_on_it(
    family, tmp_path, how, follows, reason
):
    await family.start(pool(tmp_path, sys.executable, how) | {"subProcess": follows})
    await family.printed("working")
    (made,) = await family.set_breakpoints(POOL.path, POOL.lap)
    assert reason in made["message"]
    (tmp_path / "end").touch()
    assert (await family.exit_code(), family.output("stdout")) == (0, "working\n")


@pytest.mark.parametrize("kind", ["string", "numba", "native"])
async def test_kernel_breakpoint_says_at_once_that_there_is_no_gpu(dap, tmp_path, host, kind):
    text = '''\
K = """
__global__ void k(int* y) {
  *y = 1;
}
"""
def never_called():
    from numba import cuda
    @cuda.jit
    def k(y):
        y[0] = 1
'''
    config, path = script(tmp_path, sys.executable, text)
    if kind == "native":
        config, path = {"program": host}, GRID.path
    line = {"string": 3, "numba": 10, "native": GRID.poke}[kind]
    (made,) = await dap.start(config | {"env": {"CUDA_VISIBLE_DEVICES": ""}}, {path: [line]})
    reason = "hides every GPU" if has_gpu() else "No NVIDIA GPU"
    assert reason in made["message"]
    await dap.exit_code()
    assert reason in dap.latest(made)["message"]
    assert reason in dap.output("console")


async def test_real_kernel_with_no_gpu_by_line_and_by_name(dap, build):
    relay = Marked("relay.cu")
    config = {"program": build("nvcc", "relay.cu", "-g", "-G"), "args": ["0"]}
    points = {relay.path: [relay.first, relay.wait]}
    by_line, _ = await dap.start(config | {"env": {"CUDA_VISIBLE_DEVICES": ""}}, points)
    assert await dap.halt() == relay.wait
    named = {"breakpoints": [{"name": "relay"}]}
    (by_name,) = (await dap.request("setFunctionBreakpoints", named))["breakpoints"]
    await dap.finish()
    for made in (by_line, by_name):
        assert "no kernel can run" in dap.latest(made).get("message", "")


async def test_host_line_that_is_not_reached_is_no_kernel(dap, tmp_path):
    (source := tmp_path / "c.c").write_text("int f(void) {\n  return 1;\n}\nint main(void) {}\n")
    subprocess.run(["cc", "-g", source, "-o", tmp_path / "c"], check=True)
    (made,) = await dap.start({"program": str(tmp_path / "c")}, {str(source): [2]})
    await dap.exit_code()
    assert dap.latest(made) == {"id": made["id"], "verified": True, "line": 2}


@pytest.mark.parametrize(
    ("expression", "is_python"),
    [
        *((each, False) for each in ["c == '}'", r"c == '\''", r'f("\"}", "{")', 'R"x(")})x"']),
        *((each, False) for each in ["n > 1'000", "S{1, {2}}.a", r"c == '\\'"]),
        *((each, True) for each in ["d['}']", '"""a"}"""', "f'{x}' + str({1: {2}})", r"'\'{'"]),
    ],
)
def test_expression_of_a_log_message_ends_at_its_own_brace(expression, is_python):
    pairs = split_log_message(f"it's {{{expression}}}, {{{{isn't}}}} {{x}} {{", is_python)
    shown = "".join(f"<{code}>" if code else text for text, code in pairs)
    assert shown == f"it's <{expression}>, {{isn't}} <x> {{"


async def test_logpoints_with_quoted_braces(dap, tmp_path):
    (source := tmp_path / "c.c").write_text("int main(void) {\n  char c = '}';\n  return 0;\n}\n")
    subprocess.run(["cc", "-g", source, "-o", tmp_path / "c"], check=True)
    config, path = script(tmp_path, sys.executable, "c = '}'\npass\n")
    message = {"logMessage": "is {c == '}'}!"}
    points = {str(source): [message | {"line": 3}], path: [message | {"line": 2}]}
    await dap.start({"program": str(tmp_path / "c")}, points)
    await dap.exit_code()
    await dap.request("restart", {"arguments": config})
    await dap.exit_code()
    said = "".join(each["output"] for each in dap.named("output"))
    assert ("is 1!" in said, "is True!" in said) == (True, True)

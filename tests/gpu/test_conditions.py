"""The fast ways to test a condition, against the plain way and against the truth."""

import re
from collections import Counter

import pytest

from tests.data.test_machine_code import disassemble
from tests.support import GRID, Marked, needs, python_config

both_libraries = pytest.mark.parametrize("library", ["cupy", "core"])
SCRIPT, MILLION = Marked("matches.py"), Marked("string_kernel.py")
THREADS = range(210)
# By line: a condition, what is logged, and the values that must come.
CASES = {
    SCRIPT.called: (
        "value > 205",
        "value",
        [i + k for i in THREADS for k in range(i % 4) if i + k > 205],
    ),
    # The first is subnormal, and the GPU takes it for zero.
    SCRIPT.pair: ("v > 0 && v < 2.5f", "i", [0, 1, 2]),
    SCRIPT.body: (
        "k >= 1 && i / 10 == 9",
        "i * 10 + k",
        [i * 10 + k for i in range(90, 100) for k in range(1, i % 4)],
    ),
    SCRIPT.odd: ("pair.index % 50 == 1 || i == 4", "i", [1, 51, 101, 151, 201]),
    SCRIPT.even: ("blockIdx.x == 2 && threadIdx.y == 6 && x[i] > 203", "i", [204, 206, 208]),
    SCRIPT.load: ("fabsf(x[i] - 100) < 1.5f && !isnan(x[i])", "i", [99, 100, 101]),
    SCRIPT.comment: ("v * 2 == 66", "i", [33]),
}


def markers(dap):
    return set(re.findall(r"-break-insert .* --line (3\d{6})$", dap.log.read_text(), re.M))


def plainly(condition):
    """No fast way reads a `?`."""
    return f"({condition}) ? 1 : 0"


def logged(dap, label):
    return sorted(map(int, re.findall(rf"] {label}: (\d+)", dap.output("console"))))


async def log_every_match(dap, script, cases, is_fast, *arguments):
    """Returns the lines for which the console warned of a repeat that was none."""
    wishes = [
        {"line": line, "condition": test if is_fast else plainly(test)}
        | {"logMessage": f"{line}: {{{shown}}}"}
        for line, (test, shown, _) in cases.items()
    ]
    await dap.start(python_config(script, *arguments), {script.path: wishes})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert len(markers(dap)) == len(cases) * is_fast
    found = Counter((line, value) for line in cases for value in logged(dap, line))
    true = Counter((line, value) for line, (*_, values) in cases.items() for value in values)
    assert not true - found, f"missed: {true - found}"
    assert found.keys() == true.keys(), f"no match: {found.keys() - true.keys()}"
    # In a loop cuda-gdb now and then leaves a warp where it was. That must not go unmentioned.
    repeated = found - true
    assert sum(repeated.values()) < sum(true.values()) / 4, f"repeated: {repeated}"
    doubted = set(map(int, re.findall(r":(\d+) has found a GPU thread", dap.output("console"))))
    assert {line for line, _ in repeated} <= doubted, f"repeated in silence: {repeated}"
    return doubted - {line for line, _ in repeated}


@pytest.mark.gpu
@needs("cupy")
@pytest.mark.parametrize(("library", "is_fast"), [("cupy", True), ("core", True), ("cupy", False)])
async def test_every_match_is_found_and_the_result_is_the_same(dap, library, is_fast):
    assert not await log_every_match(dap, SCRIPT, CASES, is_fast, library)


@pytest.mark.gpu
@needs("cupy")
async def test_an_instruction_step_in_a_split_warp_takes_one_instruction(dap):
    # The first thread's warp would wait at the load.
    cases = {line: case for line, case in CASES.items() if line != SCRIPT.load}
    wishes = [{"line": line, "condition": test} for line, (test, *_) in cases.items()]
    await dap.start(python_config(SCRIPT, "cupy"), {SCRIPT.path: wishes})
    await dap.halt()
    # In this order, cuda-gdb alone takes the second thread to the end of its loop.
    for block, thread, line in [(1, [9, 2], SCRIPT.body), (2, [9, 6], SCRIPT.called)]:
        assert await dap.focus(block=[block], thread=thread) == line
        start = int(dap.top["instructionPointerReference"], 16)
        assert await dap.go("stepIn", granularity="instruction") == line
        assert int(dap.top["instructionPointerReference"], 16) == start + 16


@pytest.mark.gpu
@needs("cupy")
async def test_matches_in_each_wave_of_a_million_threads(dap):
    wish = {"line": MILLION.odd, "condition": "i % 100000 == 7", "logMessage": "i: {i}"}
    await dap.start(python_config(MILLION, "cupy", "clean"), {MILLION.path: [wish]})
    assert await dap.exit_code() == 0
    assert logged(dap, "i") == list(range(7, 1 << 20, 100000))
    assert "result [5.0, -3.0]" in dap.output("stdout")


@pytest.mark.recorded
async def test_coordinates_in_each_wave_of_a_million_threads(dap, grid):
    test = "(blockIdx.x * blockDim.x + threadIdx.x) % 100000 == 8 && v > 10"
    wish = {"line": GRID.even, "condition": test, "logMessage": "i: {i}"}
    await dap.start({"program": grid}, {GRID.path: [wish]})
    assert await dap.exit_code() == 0
    assert logged(dap, "i") == list(range(100008, 1 << 20, 100000))


@pytest.mark.gpu
async def test_an_index_in_each_wave_of_a_million_threads(dap, grid):
    wish = {"line": GRID.even, "condition": "i % 100000 == 8 && v > 10", "logMessage": "i: {i}"}
    await dap.start({"program": grid}, {GRID.path: [wish]})
    assert await dap.exit_code() == 0
    assert logged(dap, "i") == list(range(100008, 1 << 20, 100000))
    assert dap.log.read_text().count("-cuda-focus-switch") < 1000


@pytest.mark.gpu
async def test_an_index_that_the_user_has_changed_is_tested_as_it_is_now(dap, grid):
    first = {"line": GRID.store, "condition": "i == 3"}
    await dap.start({"program": grid, "args": ["diverge", "2"]}, {GRID.path: [first]})
    await dap.halt()
    await dap.request("evaluate", {"expression": "i = 77777", "frameId": dap.top["id"]})
    await dap.set_breakpoints(GRID.path, {"line": GRID.odd, "condition": "i == 77777"})
    assert (await dap.go(), await dap.value("threadIdx.x")) == (GRID.odd, "3")


@pytest.mark.gpu
@needs("cupy")
async def test_a_stop_and_the_steps_from_it_show_nothing_of_the_guards(dap):
    wishes = [
        {"line": SCRIPT.load, "condition": "i == 5"},
        *({"line": line, "condition": "i == 6"} for line in (SCRIPT.body, SCRIPT.odd)),
        {"line": SCRIPT.called, "condition": "value < 0"},
    ]
    made, *_ = await dap.start(python_config(SCRIPT, "cupy"), {SCRIPT.path: wishes})
    assert (await dap.halt(), await dap.value("i")) == (SCRIPT.load, "5")
    assert dap.latest(made) == {"id": made["id"], "verified": True, "line": SCRIPT.load}
    assert set(await dap.values(dap.top)) == {"x", "y", "i", "total", "v", "pair"}
    thread = dap.thread
    assert SCRIPT.store in {each.get("line") for each in await disassemble(dap, 0, 1000)}
    assert [await dap.go("next") for _ in range(3)] == [SCRIPT.pair, SCRIPT.loop, SCRIPT.body]
    assert (await dap.go("stepIn"), await dap.value("value")) == (SCRIPT.called, "5")
    assert await dap.go("next") == SCRIPT.returned
    assert (await dap.go("stepOut"), dap.thread) == (SCRIPT.body, thread)


@pytest.mark.gpu
@needs("cupy")
async def test_a_breakpoint_on_the_head_of_a_guarded_function_stops(dap):
    wishes = [SCRIPT.head, {"line": SCRIPT.called, "condition": "value < 0"}]
    await dap.start(python_config(SCRIPT, "cupy"), {SCRIPT.path: wishes})
    assert await dap.halt() == SCRIPT.called
    assert await dap.go("next") == SCRIPT.returned


@pytest.mark.gpu
@needs("cupy")
async def test_a_changed_or_removed_condition_stops_firing_also_from_a_cached_binary(dap):
    def wish(test):
        return {"line": SCRIPT.store, "condition": test}

    await dap.start(python_config(SCRIPT, "cupy"), {SCRIPT.path: [wish("i % 100 == 1")]})
    assert (await dap.halt(), await dap.value("i")) == (SCRIPT.store, "1")
    await dap.set_breakpoints(SCRIPT.path, wish("i == 20"))
    assert (await dap.go(), await dap.value("i")) == (SCRIPT.store, "20")
    await dap.set_breakpoints(SCRIPT.path, wish("i % 100 == 1"))
    compiles = dap.log.read_text().count('func="nvrtcCompileProgram"')
    await dap.request("restart")
    assert (await dap.halt(), await dap.value("i")) == (SCRIPT.store, "1")
    # CuPy compiles an empty text in every run.
    assert dap.log.read_text().count('func="nvrtcCompileProgram"') < 2 * compiles
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0


@pytest.mark.gpu
@needs("cupy")
@both_libraries
async def test_a_condition_that_does_not_compile_is_tested_plainly(dap, library):
    # C++ compares no pointer with a number, but cuda-gdb does.
    wish = {"line": SCRIPT.store, "condition": "i == 77 && y != 16"}
    await dap.start(python_config(SCRIPT, library), {SCRIPT.path: [wish]})
    assert (await dap.halt(), await dap.value("i")) == (SCRIPT.store, "77")
    assert await dap.finish() == 0
    assert "error" not in dap.output("console", "stderr")


@pytest.mark.recorded
async def test_a_slow_condition_shows_its_progress_until_it_is_paused(dap, grid):
    wish = {"line": GRID.store, "condition": "v < 0"}
    await dap.start({"program": grid}, {GRID.path: [wish]}, supportsProgressReporting=True)
    assert "grid.cu" in (await dap.event("progressStart"))["body"]["title"]
    assert "at block" in (await dap.event("progressUpdate"))["body"]["message"]
    await dap.request("pause", {"threadId": 1})
    assert (await dap.stopped())["reason"] == "pause"
    assert len(dap.named("progressEnd")) == 1

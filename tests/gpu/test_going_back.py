"""Late conditions, `$launch`, and running a launch again."""

import shutil
from pathlib import Path

import pytest

from tests.gpu.test_conditions import markers
from tests.gpu.test_triton import KERNELS, RUNNING
from tests.gpu.test_triton import finish as finish_triton
from tests.gpu.test_triton import start as start_triton
from tests.support import GRID, Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
STATE = Marked("launches/state.py")
BUG, FIX = "col < m && t + y", "col < n && t + y"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "project").mkdir()
    return Marked(shutil.copy(Marked("launches/matmul.py").path, tmp_path / "project"))


def edit(script, old, new):
    text = Path(script.path).read_text()
    assert old in text
    Path(script.path).write_text(text.replace(old, new))


async def start(dap, script, arguments, *breakpoints, **more):
    config = python_config(script, *arguments.split(), **{"debugPython": False, **more})
    await dap.start(config, {script.path: list(breakpoints)})
    return await dap.halt()


async def values(dap, *names):
    return [await dap.value(each) for each in names]


async def restart(dap):
    await dap.request("restartFrame", {"frameId": dap.top["id"]})
    return await dap.halt()


async def thread_of(dap):
    focus = (await dap.request("cuda/focus"))["focus"]
    return focus["block"], focus["thread"]


async def output_at_end(dap, script):
    await dap.set_breakpoints(script.path)
    assert await dap.finish() == 0, dap.output("stderr")
    return dap.output("stdout").strip()


async def test_a_late_condition_stops_in_the_next_launch(dap, script):
    python = {"line": script.compare, "condition": "step == 1"}
    await start(dap, script, "1000 3", python, debugPython=True)
    await dap.set_breakpoints(
        script.path, {"line": script.store, "condition": "row == 990 && col == 7"}
    )
    for number in ("2", "3"):
        assert await dap.go() == script.store
        assert await values(dap, "row", "col", "$launch") == ["990", "7", number]
        assert dap.top["name"] == "matmul"
    assert len(markers(dap)) == 1
    assert "on each GPU thread in turn" not in dap.output("console", "important")
    assert await output_at_end(dap, script) == "wrong: 3000"


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [("$launch == 150", [150]), ("$launch % 90 == 0 && row == 3 && col == 2", [90, 180])],
)
async def test_a_stop_in_launch_n(dap, script, condition, numbers):
    await start(dap, script, "16 200", {"line": script.first, "condition": "$launch == 1"})
    await dap.set_breakpoints(script.path, {"line": script.sum, "condition": condition})
    for number in numbers:
        assert await dap.go() == script.sum
        # The first element of `a` is the step.
        assert await values(dap, "$launch", "(int)a[0]") == [str(number)] * 2
    assert await dap.finish() == 0
    assert dap.log.read_text().count("*stopped") < 400


async def test_launch_within_an_or(dap, script):
    condition = "row + col == 0 && ($launch == 2 || m == 17)"
    await start(dap, script, "16 3", {"line": script.sum, "condition": condition})
    assert await dap.value("$launch") == "2"
    assert await dap.finish() == 0


async def test_restart_frame_stops_in_the_same_thread_with_the_same_inputs(dap, script):
    guilty = {"line": script.store, "condition": "$launch == 2 && row == 40 && col == 33"}
    await start(dap, script, "64 3", guilty)
    before = await thread_of(dap), await values(dap, "sum", "$launch")
    assert await restart(dap) == script.first
    assert dap.stop["reason"] == "restart"
    assert await thread_of(dap) == before[0]
    assert await dap.go() == script.store
    assert (await thread_of(dap), await values(dap, "sum", "$launch")) == before
    assert await dap.value("c[row * n + col]") == "1"
    # The kernel adds to `c`, so a launch that counted twice would show.
    assert await output_at_end(dap, script) == "wrong: 192"


@pytest.mark.parametrize("added", ["", "\n        // And a line more."])
async def test_restart_frame_runs_the_edited_text(dap, script, added):
    guilty = {"line": script.store, "condition": "$launch == 3 && row == 1 && col == 65"}
    await start(dap, script, "64 3", guilty, script.end, debugPython=True)
    assert await dap.value("sum") == "0"
    edit(script, BUG, "col < nn && t + y")
    said = await dap.refused("restartFrame", {"frameId": dap.top["id"]})
    assert f'matmul.py:{script.bug}: error: identifier "nn" is undefined' in said
    assert await values(dap, "sum", "col") == ["0", "65"]
    edit(script, "col < nn && t + y", FIX + added.join(["", " "]).replace("more.", "more.\n"))
    moved = 2 * bool(added)
    assert await restart(dap) == script.first
    assert dap.top["source"]["path"] == script.path
    assert await dap.go() == script.store + moved
    assert await dap.value("sum") == await dap.value("sum + 0") != "0"
    assert await dap.go() == script.end + moved
    assert await dap.finish() == 0
    assert dap.output("stdout") == "wrong: 0\n"


async def test_step_back_and_reverse_continue(dap, script):
    here = {"line": script.left, "condition": "row == 20 && col == 5 && t == 16"}
    await start(dap, script, "32 1", here)
    thread, before = await thread_of(dap), await dap.value("sum")
    assert [await dap.go("next"), await dap.go("next")] == [script.bug, script.bug + 1]
    assert await dap.go("stepBack") == script.bug
    assert (await thread_of(dap), await values(dap, "t", "sum")) == (thread, ["16", before])
    await dap.go("next")
    assert await dap.go("reverseContinue") == script.left
    assert (await thread_of(dap), await values(dap, "t", "sum")) == (thread, ["16", before])
    assert await dap.go("reverseContinue") == script.first
    assert await output_at_end(dap, script) == "wrong: 96"


async def test_step_back_from_a_breakpoint_goes_to_the_statement_before(dap, script):
    await start(dap, script, "32 1", {"line": script.bug, "condition": "row + col == 0 && t == 32"})
    assert await dap.go("stepBack") == script.left
    assert await dap.value("t") == "32"


async def test_another_path_is_noticed(dap):
    await start(dap, STATE, "timed", STATE.ticked)
    assert await dap.go("next") == STATE.timed
    assert await dap.go("stepBack") == STATE.ticked - 1
    assert "has taken another path this time" in dap.output("console", "important")
    assert await output_at_end(dap, STATE) == "192"


@pytest.mark.parametrize(("name", "printed"), [("variables", "81 8"), ("pointers", "192 192")])
async def test_all_that_a_launch_reaches_is_put_back(dap, name, printed):
    line = {"line": getattr(STATE, name), "condition": "$launch == 2"}
    await start(dap, STATE, name, line)
    thread = await thread_of(dap)
    await restart(dap)
    assert await thread_of(dap) == thread
    assert await output_at_end(dap, STATE) == printed
    assert "first build" not in dap.output("console", "important")


async def test_a_graph_keeps_its_breakpoint_beside_a_new_build(dap):
    await start(dap, STATE, "graph", STATE.between, debugPython=True)
    await dap.set_breakpoints(STATE.path, {"line": STATE.timed, "condition": "i == 9"})
    assert await dap.go() == STATE.timed
    assert await values(dap, "i", "out[i]", "$launch") == ["9", "1", "2"]
    assert await dap.go() == STATE.timed
    assert await values(dap, "i", "out[i]") == ["9", "2"]
    assert "were not kept" in await dap.refused("restartFrame", {"frameId": dap.top["id"]})
    assert await output_at_end(dap, STATE) == "192"


async def test_a_slow_kernel_keeps_its_inputs(dap):
    await start(dap, STATE, "slow", STATE.slow)
    await dap.request("restartFrame", {"frameId": dap.top["id"]})
    assert await dap.halt() < STATE.slow


async def test_inputs_past_the_limit_are_refused(dap, script):
    await start(dap, script, "1000 1", script.first, maxKeptMiB=1)
    assert '"maxKeptMiB"' in await dap.refused("restartFrame", {"frameId": dap.top["id"]})


async def test_a_prebuilt_kernel_runs_again(dap, grid):
    await dap.start({"program": grid, "args": ["diverge", "4"]}, {GRID.path: [GRID.store]})
    await dap.halt()
    thread = await thread_of(dap)
    assert await dap.value("$launch") == "1"
    assert await restart(dap) < GRID.store
    assert await thread_of(dap) == thread
    await output_at_end(dap, GRID)


@needs("triton")
async def test_a_triton_kernel_runs_again(dap):
    await start_triton(
        dap, "softmax", {"line": KERNELS.exp, "condition": "$launch == 1 and tl.program_id(0) == 3"}
    )
    assert await dap.value("$launch") == "1"
    following = await dap.go("next")
    assert await dap.go("stepBack") == KERNELS.exp < following
    assert await restart(dap) < KERNELS.exp
    assert await dap.value("tl.program_id(0)") == "3"
    assert dap.stack[-1]["source"]["path"] == RUNNING.path
    await finish_triton(dap, "softmax")

"""Breakpoints and steps in loops, where a warp is split and cuda-gdb can run past them."""

import pytest

from tests.gpu.test_conditions import log_every_match
from tests.support import Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
LOOPS = Marked("loops.py")
WATCHED = [i for i in range(128) if i % 6 >= 4]
TURNS = [i * 10 + k for i in WATCHED for k in range(i % 6)]
EACH_TURN = ("i % 6 >= 4", "i * 10 + k", TURNS)
IN_MEMORY = "i * 10 + turn[threadIdx.x]"
CASES = {
    "body": ("uneven", {LOOPS.body: EACH_TURN}),
    "called": ("uneven", {LOOPS.called: ("value / 10 % 6 >= 4", "value", TURNS)}),
    "break": ("breaking", {LOOPS.staying: EACH_TURN, LOOPS.leaving: ("i >= 0", "i", range(128))}),
    "barrier": (
        "together",
        {
            LOOPS.in_memory: ("i % 6 >= 4", IN_MEMORY, TURNS),
            LOOPS.barrier: (
                "i % 6 >= 4",
                IN_MEMORY,
                [i * 10 + k for i in WATCHED for k in range(5)],
            ),
        },
    ),
}


@pytest.mark.parametrize("is_fast", [True, False])
@pytest.mark.parametrize("case", CASES)
async def test_each_turn_is_found(dap, case, is_fast):
    kernel, lines = CASES[case]
    false_alarms = await log_every_match(dap, LOOPS, lines, is_fast, kernel)
    # A counter in memory need leave no trace in the registers.
    assert not false_alarms or kernel == "together"


async def test_continue_stops_at_each_turn(dap):
    await dap.start(python_config(LOOPS, "uneven"), {LOOPS.path: [LOOPS.body]})
    await dap.halt()
    turns = [await dap.value("first + k")]
    for _ in range(5):
        await dap.go()
        turns.append(await dap.value("first + k"))
    assert turns == ["0", "1", "2", "3", "4", "32"]


@pytest.mark.parametrize("kind", ["next", "stepIn"])
async def test_steps_show_each_turn(dap, kind):
    wish = {"line": LOOPS.before, "condition": "i == 35"}
    await dap.start(python_config(LOOPS, "uneven"), {LOOPS.path: [wish]})
    lines = [await dap.halt()]
    while lines[-1] != LOOPS.after and len(lines) < 40:
        lines.append(await dap.go(kind))
    assert (lines.count(LOOPS.loop), await dap.value("i")) == (6, "35"), lines


async def test_instruction_steps_go_round_a_loop(dap):
    await dap.start(python_config(LOOPS, "uneven"), {LOOPS.path: [LOOPS.body]})
    await dap.halt()
    await dap.focus(thread=[5])
    await dap.set_breakpoints(LOOPS.path)
    lines = [await dap.go("next", granularity="instruction") for _ in range(22)]
    assert (lines[0], lines[-1], set(lines)) == (LOOPS.body, LOOPS.loop, {LOOPS.body, LOOPS.loop})
    assert (await dap.value("i"), await dap.value("k")) == ("5", "1")


async def test_a_kernel_strings_shared_array_is_among_the_locals(dap):
    wish = {"line": LOOPS.in_memory, "condition": "i == 5 && turn[5] == 3"}
    await dap.start(python_config(LOOPS, "together"), {LOOPS.path: [wish]})
    assert (await dap.halt(), await dap.value("turn[5]")) == (LOOPS.in_memory, "3")
    assert "turn" in await dap.values(dap.top)

"""An interrupt costs no breakpoint's hit, and looks for signs that cuda-gdb will lose some."""

import asyncio
import itertools
import random

import pytest

from tests.support import GRID, Marked, eventually

pytestmark = pytest.mark.gpu

RELAY = Marked("relay.cu")
LAPS = 25
STUCK = "one instruction past a breakpoint"


@pytest.fixture(scope="module")
def relay(build):
    return build("nvcc", "relay.cu", "-arch=native", "-g", "-G")


async def pause(dap, _):
    await dap.request("pause", {"threadId": dap.thread})


async def change_breakpoints(dap, turn):
    wishes = [{"name": "nowhere"}] * (turn % 2)
    await dap.request("setFunctionBreakpoints", {"breakpoints": wishes})


@pytest.mark.parametrize("interrupt", [pause, change_breakpoints])
async def test_no_hit_is_lost_to_an_interrupt(dap, relay, interrupt):
    lines = [RELAY.first, RELAY.second]
    await dap.start({"program": relay, "args": [str(LAPS)]}, {RELAY.path: [*lines, RELAY.wait]})
    delays, hits = random.Random(0), []
    while (line := await dap.halt()) != RELAY.wait:
        is_hit = dap.stop["reason"] == "breakpoint"
        if is_hit:
            hits.append((int(await dap.value("lap")), line))
        await dap.request("continue", {"threadId": dap.thread})
        if is_hit:
            # Spread over the short stages of a resume as well as the long ones.
            await asyncio.sleep(2 ** delays.uniform(-1, 6) / 1000)
            await interrupt(dap, len(hits))
    # Warps that come late to a line make a stop of their own.
    assert [hit for hit, _ in itertools.groupby(hits)] == [*itertools.product(range(LAPS), lines)]
    assert 'signal-name="SIGINT"' in dap.log.read_text()
    assert not dap.output("important")
    assert STUCK not in dap.output("console")


@pytest.mark.parametrize("milliseconds", range(60, 160, 10))
async def test_a_pause_before_the_contexts_thread_is_named_is_held(dap, grid, milliseconds):
    await dap.start({"program": grid, "args": ["diverge", "2"]}, {GRID.path: [GRID.report]})
    # After the main thread and two of the driver's.
    await eventually(lambda: '=thread-created,id="4"' in dap.log.read_text())
    await asyncio.sleep(milliseconds / 1000)
    await dap.request("pause", {"threadId": 1})
    await dap.stopped()
    before, announcement, _ = dap.log.read_text().partition("[Context Create")
    assert announcement
    assert "-exec-interrupt" not in before


async def test_a_thread_stuck_just_past_a_breakpoint_is_warned_of(dap, build):
    """Only a shared GPU sticks by itself, so a warp that waits at a barrier stands in for it."""
    await dap.start({"program": build("nvcc", "barrier.cu", "-arch=native", "-g", "-G")})
    await dap.printed("launching")
    await asyncio.sleep(1)
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    await dap.focus(block=[0], thread=[0])
    assert STUCK not in dap.output("console")
    behind = {"instructionReference": dap.top["instructionPointerReference"], "offset": -16}
    await dap.request("setInstructionBreakpoints", {"breakpoints": [behind]})
    await dap.request("continue", {"threadId": dap.thread})
    await eventually(lambda: STUCK in dap.output("console"), 10)

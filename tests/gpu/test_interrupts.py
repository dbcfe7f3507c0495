"""An interrupt costs no breakpoint's hit, and looks for signs that cuda-gdb will lose some."""

import asyncio
import itertools
import os
import random
import signal
import time

import pytest

from tests.support import GRID, Marked, eventually

pytestmark = pytest.mark.recorded

RELAY = Marked("relay.cu")
LAPS = 25
# The hits before the first interrupt, which show how long a resume takes.
UNDISTURBED = 2
STUCK = "one instruction past a breakpoint"


@pytest.fixture(scope="module")
def relay(build):
    return build("nvcc", "relay.cu", "-arch=native", "-g", "-G")


async def pause(dap, _):
    await dap.request("pause", {"threadId": dap.thread})


async def change_breakpoints(dap, turn):
    wishes = [{"name": "nowhere"}] * (turn % 2)
    await dap.request("setFunctionBreakpoints", {"breakpoints": wishes})


async def call_on_host(dap):
    (top, *_) = await dap.frames(1)
    assert await dap.value("(int)abs(-3)", top, "repl") == "3"


async def check_every_hit(dap, relay, interrupt, delay, at_pause=None):
    """Interrupts after each resume from a hit. `delay` gets the usual time to the next hit."""
    lines = [RELAY.first, RELAY.second]
    await dap.start({"program": relay, "args": [str(LAPS)]}, {RELAY.path: [*lines, RELAY.wait]})
    hits, resumed_at = [], 0
    while (line := await dap.halt()) != RELAY.wait:
        if len(hits) == UNDISTURBED:
            usual = time.monotonic() - resumed_at
        if is_hit := dap.stop["reason"] == "breakpoint":
            hits.append((int(await dap.value("lap")), line))
        elif at_pause:
            await at_pause(dap)
        resumed_at = time.monotonic()
        await dap.request("continue", {"threadId": dap.thread})
        if is_hit and len(hits) > UNDISTURBED:
            await asyncio.sleep(delay(usual))
            await interrupt(dap, len(hits))
    # Warps that come late to a line make a stop of their own.
    assert [hit for hit, _ in itertools.groupby(hits)] == [*itertools.product(range(LAPS), lines)]
    assert 'signal-name="SIGINT"' in dap.log.read_text()
    assert not dap.output("important")
    assert STUCK not in dap.output("console")


@pytest.mark.parametrize("interrupt", [pause, change_breakpoints])
async def test_no_hit_is_lost_to_an_interrupt(dap, relay, interrupt):
    chance = random.Random(0)
    # Spread over the short stages of a resume as well as the long ones.
    await check_every_hit(dap, relay, interrupt, lambda usual: usual * 2 ** chance.uniform(-7, 0))


@pytest.mark.parametrize(
    ("interrupt", "at_pause"), [(pause, None), (change_breakpoints, None), (pause, call_on_host)]
)
async def test_no_hit_is_lost_to_an_interrupt_just_before_one(dap, relay, interrupt, at_pause):
    chance = random.Random(0)
    await check_every_hit(
        dap, relay, interrupt, lambda usual: usual * chance.uniform(0.55, 0.95), at_pause
    )
    assert "handle SIGURG stop" in dap.log.read_text(), "no interrupt came at the right time"


@pytest.mark.gpu
async def test_a_sigint_that_comes_after_a_hit_repeats_no_stop(dap, relay):
    await dap.start({"program": relay, "args": ["3"]}, {RELAY.path: [RELAY.second]})
    await dap.halt()
    os.kill(dap.named("process")[0]["systemProcessId"], signal.SIGINT)
    await dap.go()
    assert dap.stop["description"] == "Interrupted"
    assert await dap.go() == RELAY.second
    assert await dap.value("lap") == "1"
    assert STUCK not in dap.output("console")


@pytest.mark.parametrize("attempt", range(12))
async def test_a_step_after_a_pause_loses_no_news_of_the_gpu(dap, grid, attempt):
    """In some attempts, the pause finds the main thread stopped by cuda-gdb's SIGURG."""
    await dap.start({"program": grid, "args": ["diverge", "2"]}, {GRID.path: [GRID.report]})
    await eventually(lambda: '=thread-created,id="4"' in dap.log.read_text())
    await dap.request("pause", {"threadId": 1})
    await dap.stopped()
    await dap.request("stepOut", {"threadId": 1})
    await dap.halt()
    assert await dap.go() == GRID.report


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

"""Steps that need other warps, steps over library code, Run to Cursor, and pausing any of them."""

import asyncio
import re

import pytest

from tests.support import Marked, eventually

pytestmark = pytest.mark.recorded
WAITS = Marked("waits.cu")
# By kernel: the line to stop at, which the other warps have not passed, and the line that waits.
WAITING = {
    "split_barrier": (WAITS.split_barrier, WAITS.split_barrier),
    "mbarrier": (WAITS.arrive, WAITS.mbarrier),
    "named_barrier": (WAITS.warp, WAITS.named_barrier),
    "reduce": (WAITS.reduce, WAITS.reduce),
    "grid_sync": (WAITS.grid_sync, WAITS.grid_sync),
    "spin_lock": (WAITS.rank, WAITS.spin_lock),
    "inlined": (WAITS.post, WAITS.inlined),
}


async def stop_at(dap, waits, kernel, line, blocks=2, *more, thread=0, **config):
    """The breakpoint stays, as a user's does."""
    config = {"program": waits, "args": [kernel, str(blocks), *more], **config}
    first = {"line": line, "condition": f"blockIdx.x == 0 && threadIdx.x == {thread}"}
    await dap.start(config, {WAITS.path: [first]})
    assert await dap.halt() == line


async def step(dap, command="next"):
    thread = dap.thread
    line = await dap.go(command)
    assert (dap.thread, dap.stop["reason"]) == (thread, "step")
    return line


async def step_to(dap, line):
    for _ in range(12):
        if await step(dap) == line:
            return
    raise AssertionError(f"still at {dap.places()}")


async def run_to(dap, line):
    """As VS Code and nvim-dap do it."""
    await dap.set_breakpoints(WAITS.path, line)
    return await dap.go()


@pytest.mark.parametrize("kernel", WAITING)
async def test_a_step_over_a_wait_ends_on_the_next_line(dap, waits, kernel):
    first, waiting = WAITING[kernel]
    await stop_at(dap, waits, kernel, first)
    if first != waiting:
        await step_to(dap, waiting)
    assert (await step(dap), len(dap.stack)) == (waiting + 1, 1)
    if kernel == "reduce":
        assert await dap.value("sum") == str(sum(range(64)))
    assert await dap.finish() == 0


@pytest.mark.parametrize("kernel", ["split_barrier", "inlined"])
async def test_steps_get_past_a_wait_in_optimised_code(dap, optimised_waits, kernel):
    # A line that only calls inlined code has no address of its own.
    waiting = WAITING[kernel][1]
    await stop_at(dap, optimised_waits, kernel, waiting - (2 if kernel == "split_barrier" else 1))
    for _ in range(8):
        if await step(dap) > waiting and dap.top["source"]["path"] == WAITS.path:
            break
    assert dap.top["line"] - waiting in (1, 2)


async def test_a_step_over_a_wait_in_a_full_gpu(dap, waits):
    await dap.start(
        {"program": waits, "args": ["split_barrier", "4096"]}, {WAITS.path: [WAITS.split_barrier]}
    )
    await dap.halt()
    assert await step(dap) == WAITS.split_barrier + 1


async def test_steps_round_a_polling_loop_get_out_of_it(dap, waits):
    await stop_at(dap, waits, "flag", WAITS.flag_rank)
    await step_to(dap, WAITS.flag_seen)


async def test_steps_end_while_the_warps_other_lanes_spin(dap, build):
    source = Marked("split_flag.cu")
    program = build("nvcc", source.path, "-arch=native", "-g", "-G")
    first = {"line": source.post, "condition": "threadIdx.x == 0"}
    await dap.start({"program": program}, {source.path: [first]})
    await dap.halt()
    assert [await step(dap) for _ in range(3)] == [source.split, source.otherwise, source.joined]


async def test_steps_into_and_out_of_an_inlined_wait(dap, waits):
    await stop_at(dap, waits, "inlined", WAITS.post)
    await step(dap)
    assert await step(dap, "stepIn") == getattr(WAITS, "await")
    assert (await step(dap, "stepOut") - WAITS.inlined, len(dap.stack)) in [(0, 1), (1, 1)]


async def test_a_step_that_needs_no_other_warp_moves_none(dap, waits):
    await stop_at(dap, waits, "calls", WAITS.pair)
    await step_to(dap, WAITS.printf)
    assert await dap.focus(block=[1], thread=[0]) <= WAITS.pair


@pytest.mark.parametrize(("line", "thread"), [(WAITS.endless, 32), (WAITS.never_met, 0)])
async def test_a_step_that_cannot_end_can_be_paused(dap, waits, line, thread):
    await stop_at(dap, waits, "endless", line, 1, thread=thread)
    stepped = dap.thread
    await dap.request("next", {"threadId": stepped})
    await asyncio.sleep(0.5)
    await dap.request("pause", {"threadId": stepped})
    await dap.halt()
    assert (dap.stop["reason"], dap.thread) == ("pause", stepped)
    assert "not paused" not in dap.output("console")


async def test_a_condition_on_coordinates_and_a_loop_counter_can_be_paused(dap, waits):
    spec = {"line": WAITS.sum, "condition": "blockIdx.x == 1 && threadIdx.x == 5 && k == 99999"}
    await dap.start({"program": waits, "args": ["calls", "8", "long"]}, {WAITS.path: [spec]})
    await eventually(lambda: 'bkptno="' in dap.log.read_text().partition("CudaFocus")[2])
    for turn in range(8):
        await asyncio.sleep(0.013 * turn)
        await dap.request("pause", {"threadId": 1})
        stop = await dap.stopped()
        assert stop["reason"] == "pause"
        await dap.request("continue", {"threadId": stop["threadId"]})
    assert "not paused" not in dap.output("console")


async def test_step_in_passes_over_cudas_headers(dap, waits):
    await stop_at(dap, waits, "calls", WAITS.mixed, thread=3)
    assert (await step(dap, "stepIn"), await dap.value("value > 0.14 && value < 0.15")) == (
        WAITS.halve,
        "true",
    )
    await step(dap, "stepOut")
    assert [await step(dap, "stepIn") for _ in range(2)] == [WAITS.library, WAITS.printf]


async def test_step_in_enters_them_without_just_my_code(dap, waits):
    await stop_at(dap, waits, "calls", WAITS.library, justMyCode=False)
    await step(dap, "stepIn")
    assert dap.top["source"]["path"] != WAITS.path
    assert dap.stack[-1]["line"] == WAITS.library


async def test_printf_shows_after_its_step(dap, waits):
    await stop_at(dap, waits, "calls", WAITS.printf)
    assert "low" not in dap.output("stdout")
    assert await step(dap) == WAITS.total
    await dap.printed("low 0")


async def test_run_to_cursor_stays_in_the_thread(dap, waits):
    await stop_at(dap, waits, "calls", WAITS.total, 8, thread=77)
    await dap.focus(block=[5], thread=[77])
    thread = dap.thread
    assert (await run_to(dap, WAITS.far), dap.thread) == (WAITS.far, thread)
    assert await dap.value("total") == "3"


async def test_run_to_a_line_that_the_thread_does_not_reach_says_so(dap, waits):
    await stop_at(dap, waits, "spin_lock", WAITS.rank, 1, thread=1)
    await run_to(dap, WAITS.spin_lock + 1)
    assert re.search("thread 1 (has )?finished", dap.output("console"))


async def test_a_breakpoint_that_is_set_by_hand_stops_any_thread(dap, waits):
    await stop_at(dap, waits, "spin_lock", WAITS.rank, 1, thread=1)
    await dap.set_breakpoints(WAITS.path, WAITS.spin_lock + 1)
    await asyncio.sleep(0.4)
    assert await dap.go() == WAITS.spin_lock + 1
    assert "finished" not in dap.output("console")


async def test_what_would_hang_or_crash_cuda_gdb_is_refused(dap, waits):
    async def refusal(text, frame):
        asked = {"expression": text, "context": "repl", "frameId": frame["id"]}
        return await dap.refused("evaluate", asked)

    await stop_at(dap, waits, "calls", WAITS.total)
    main = (await dap.frames(1))[-1]
    assert "no data breakpoints" in await refusal("-exec watch total", dap.top)
    assert "no data breakpoints" in await refusal("-exec rwatch -l out[2]", main)
    assert "cannot be changed" in await refusal("$pc = $pc + 16", dap.top)
    assert await step(dap) == WAITS.total + 1

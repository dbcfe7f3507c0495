"""A .cu program on a live GPU. Its default grid is 1,048,576 threads, which diverge."""

import asyncio

import pytest

from tests.support import GRID

pytestmark = pytest.mark.gpu


async def stop_at(dap, grid, *lines, args=(), **traits):
    made = await dap.start({"program": grid, "args": list(args)}, {GRID.path: lines}, **traits)
    await dap.halt()
    return made


async def test_breakpoint_binds_only_to_device_code(dap, grid):
    (made,) = await stop_at(dap, grid, GRID.twice)
    assert not made["verified"]
    changes = [each["breakpoint"] for each in dap.named("breakpoint")]
    assert changes == [{"id": made["id"], "verified": True, "line": GRID.twice}]
    assert dap.stop["hitBreakpointIds"] == [made["id"]]
    assert [(each["name"], each["line"]) for each in dap.stack] == [
        ("twice", GRID.twice),
        ("diverge", GRID.even),
    ]


async def test_window_is_bounded_and_every_thread_has_its_own_values(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    await dap.focus(block=[900], thread=[200])
    await dap.focus(block=[3], thread=[64])
    threads = await dap.threads()
    names = [each["name"] for each in threads]
    assert names[:3] == [
        "diverge: block 3 thread 64",
        "diverge: block 3 thread 1 (diverged)",
        "diverge: block 900 thread 200",
    ]
    gpu = [each for each in threads if each["name"].startswith("diverge")]
    assert 32 < len(gpu) <= 48
    host = names[len(gpu) :]
    assert host[0].startswith("Host: program")
    assert len(host) > 1
    assert all(name.startswith("CUDA driver: ") for name in host[1:])
    pairs = {}
    for thread in gpu:
        _, _, block, _, index, *_ = thread["name"].split()
        i = int(block) * 256 + int(index)
        stack = await dap.frames(thread["id"])
        assert len(stack) == (1 if i % 2 else 2)
        if i % 2 == 0:
            assert (await dap.values(stack[0]))["value"] == str(i)
        variables = await dap.children(await dap.scope(stack[-1]))
        assert variables["i"]["value"] == str(i)
        assert variables["v"]["value"] == str(i)
        assert variables["near"]["value"] == f"{{{i - 1}, {i}, {i + 1}}}"
        pairs[i] = variables["pair"]
    # These were made under one focus and are opened after many others.
    for i, pair in pairs.items():
        assert (await dap.children(pair))["index"]["value"] == str(i)


async def test_host_frames_read_device_memory_and_not_zeros(dap, grid):
    await stop_at(dap, grid, GRID.store)
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    stack = await dap.frames(host["id"])
    assert stack[-1]["name"] == "main"
    assert len(stack) < 10
    assert all(each["presentationHint"] == "subtle" for each in stack[:-1])
    assert await dap.value("x[5]", stack[-1]) == "5"
    await dap.set_breakpoints(GRID.path, GRID.report)
    assert await dap.go() == GRID.report
    assert await dap.value("y[2] + *(y + 3)") == "3"
    assert await dap.value("*x@3") == "{0, 1, 2}"
    address = await dap.value("x + 9")
    assert await dap.value(f"*(float*){address}") == "9"
    await dap.console("y[0] = 42")
    pointer = (await dap.children(await dap.scope(dap.top)))["y"]
    assert (await dap.children(pointer))["*y"]["value"] == "42"


async def test_set_variable_changes_the_result(dap, grid):
    await stop_at(dap, grid, GRID.branch)
    await dap.focus(thread=[2])
    scope = await dap.scope(dap.top)
    assert await dap.set_variable(scope, "v", "100") == "100"
    variables = await dap.children(scope)
    assert await dap.set_variable(variables["pair"], "weight", "7") == "7"
    tile = await dap.children(variables["tile"], start=250, count=2)
    assert {name: each["value"] for name, each in tile.items()} == {"[250]": "250", "[251]": "251"}
    await dap.set_breakpoints(GRID.path)
    assert await dap.finish() == 0
    assert "y[2]=208 y[3]=-2.5" in dap.output("stdout")


async def test_steps_stay_on_the_thread_stepped(dap, grid):
    await stop_at(dap, grid, GRID.store)
    await dap.focus(block=[3], thread=[38])
    thread = dap.thread
    for command, line in [
        ("next", GRID.barrier),
        ("next", GRID.branch),
        ("next", GRID.even),
        ("stepIn", GRID.twice),
        ("stepOut", GRID.even),
        ("next", GRID.after_twice),
    ]:
        assert (await dap.go(command), dap.thread, dap.stop["reason"]) == (line, thread, "step")
    assert await dap.value("v") == "1612"
    assert "no caller" in await dap.refused("stepOut", {"threadId": thread})


async def test_step_is_not_taken_over_by_warps_that_reach_the_breakpoint_just_left(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    await dap.focus(block=[5], thread=[8])
    thread = dap.thread
    assert (await dap.go("stepOut"), dap.thread) == (GRID.even, thread)
    assert await dap.go() == GRID.twice


async def test_diverged_thread_steps_and_says_when_it_finishes(dap, grid):
    await stop_at(dap, grid, GRID.even, args=["diverge", "1"])
    dap.thread = thread = (await dap.threads())[1]["id"]
    assert (await dap.go("next"), dap.thread) == (GRID.result, thread)
    assert (await dap.go("next"), dap.thread) == (GRID.end, thread)
    await dap.go("next")
    assert dap.thread != thread
    assert "block 0 thread 1 has finished" in dap.stop["description"]
    assert "finished" in await dap.refused("stackTrace", {"threadId": thread})


@pytest.mark.parametrize("condition", ["", "threadIdx.x == 40"])
async def test_breakpoints_hit_at_the_same_time_are_both_reported(dap, grid, condition):
    high = {"line": GRID.high_warp, "condition": condition}
    await stop_at(dap, grid, GRID.low_warp, high, args=["split"])
    seen = {(dap.top["line"], await dap.where()), (await dap.go(), await dap.where())}
    assert seen == {(GRID.low_warp, (0, 0)), (GRID.high_warp, (0, 40 if condition else 32))}
    assert await dap.finish() == 0


async def test_logpoint_does_not_swallow_a_breakpoint(dap, grid):
    log = {"line": GRID.low_warp, "logMessage": "lane {threadIdx.x} of {blockDim.x}"}
    await stop_at(dap, grid, log, GRID.high_warp, args=["split"])
    assert dap.top["line"] == GRID.high_warp
    assert await dap.finish() == 0
    assert dap.output("console").count("[block 0 thread 0] lane 0 of 64\n") == 1


async def test_condition_set_before_the_module_loads(dap, grid):
    await stop_at(dap, grid, {"line": GRID.store, "condition": "i == 777"})
    assert await dap.where() == (3, 9)


async def test_condition_that_is_wrong_on_the_gpu_is_reported(dap, grid):
    wish = {"line": GRID.store, "condition": "nope == 5"}
    (made,) = await dap.start({"program": grid}, {GRID.path: [wish]})
    assert await dap.exit_code() == 0
    assert "`nope == 5` is not valid" in dap.latest(made)["message"]


async def test_hit_count_counts_stops_of_the_gpu(dap, grid):
    await stop_at(dap, grid, {"line": GRID.store, "hitCondition": "2"})
    assert (await dap.where())[0] > 0
    assert "Block 0 is not resident" in await dap.refused("cuda/focus", {"block": [0]})


async def test_continue_after_moving_the_focus_does_not_repeat_the_stop(dap, grid):
    await stop_at(dap, grid, GRID.even, args=["diverge", "2"], clientID="neovim")
    await dap.focus(block=[1], thread=[7])
    assert await dap.finish() == 0


async def test_function_breakpoint_on_a_kernel(dap, grid):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "diverge"}]})
    await dap.start({"program": grid})
    assert (await dap.halt(), dap.stop["reason"]) == (GRID.first, "function breakpoint")
    assert await dap.where() == (0, 0)


async def test_lists_page_a_large_grid_and_absent_threads_are_explained(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    blocks = (await dap.request("cuda/blocks", {"count": 1}))["total"]
    page = await dap.request("cuda/threads", {"start": 255, "count": 2})
    assert page["total"] == blocks * 256
    assert [(each["block"][0], each["thread"][0], each["line"]) for each in page["threads"]] == [
        (0, 255, GRID.odd),
        (1, 0, GRID.twice),
    ]
    for word in ("devices", "contexts", "sms", "warps", "lanes", "kernels", "launchTrace"):
        assert (await dap.request(f"cuda/{word}"))["total"] > 0
    answer = await dap.refused("cuda/focus", {"block": [4095]})
    assert f"Resident blocks: 0 to {blocks - 1}." in answer
    assert "block 3 thread 7" in await dap.console("cuda block 3 thread 7")
    await dap.halt()
    assert (await dap.values(dap.top, "CUDA"))["state"] == "diverged"
    assert dap.named("cuda/focusChanged")[-1]["threadId"] == dap.thread


async def test_pause_and_breakpoints_while_a_kernel_spins(dap, grid):
    await stop_at(dap, grid, GRID.wait, args=["spin"])
    assert dap.top["name"] == "main"
    await dap.request("continue", {"threadId": dap.thread})
    await asyncio.sleep(0.5)
    await dap.request("pause", {"threadId": dap.thread})
    await dap.halt()
    assert (dap.stop["reason"], dap.stack[-1]["line"]) == ("pause", GRID.spin)
    await dap.request("continue", {"threadId": dap.thread})
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "clock64"}]})
    await dap.halt()
    assert (dap.stop["reason"], dap.stack[-1]["name"]) == ("function breakpoint", "spin")
    await dap.request("setFunctionBreakpoints", {"breakpoints": []})
    await dap.value("*flag = 1", dap.stack[-1], "repl")
    assert await dap.finish() == 0


async def test_restart_and_terminate_at_a_gpu_stop(dap, grid):
    await stop_at(dap, grid, GRID.store)
    await dap.request("restart")
    assert await dap.halt() == GRID.store
    await dap.request("terminate")
    assert await dap.exit_code() == 137


async def test_missing_device_debug_information_is_explained(dap, optimised_grid):
    made = await dap.start({"program": optimised_grid}, {GRID.path: [GRID.twice, GRID.store]})
    assert await dap.exit_code() == 0
    for each in map(dap.latest, made):
        assert not each["verified"]
        assert "nvcc -g -G" in each["message"]

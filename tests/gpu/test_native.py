"""A .cu program on a live GPU. Its default grid is 1,048,576 threads, which diverge."""

import asyncio

import pytest

from tests.data.test_machine_code import disassemble
from tests.support import GRID, Marked, eventually

pytestmark = pytest.mark.recorded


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


# It reads a variable from another register than cuda-gdb would, which a replay cannot.
@pytest.mark.gpu
async def test_window_is_bounded_and_every_thread_has_its_own_values(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    block, index = await dap.where()
    far = (await dap.request("cuda/threads", {"thread": [200], "start": 500}))["threads"]
    other = next(each["block"][0] for each in far if each.get("line") == GRID.twice)
    await dap.focus(block=[other], thread=[200])
    await dap.focus(block=[block], thread=[index])
    threads = await dap.threads()
    names = [each["name"] for each in threads]
    assert names[0] == f"diverge: block {block} thread {index}"
    assert any(name.endswith("(diverged)") for name in names[1:6])
    assert f"diverge: block {other} thread 200" in names[2:8]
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
        if stack[0]["line"] == GRID.twice:
            assert (i % 2, (await dap.values(stack[0]))["value"]) == (0, str(i))
        variables = await dap.children(await dap.scope(stack[-1]))
        assert variables["i"]["value"] == str(i)
        assert variables["v"]["value"] in (str(i), "<optimized out>")
        assert variables["near"]["value"] == f"{{{i - 1}, {i}, {i + 1}}}"
        pairs[i] = variables["pair"]
    # These were made under one focus and are opened after many others.
    for i, pair in pairs.items():
        assert (await dap.children(pair))["index"]["value"] == str(i)


async def test_host_frames_read_device_memory_and_not_zeros(dap, grid):
    await stop_at(dap, grid, GRID.store)
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    stack = await dap.frames(host["id"])
    assert (stack[-1]["name"], stack[-1]["line"]) == ("main", GRID.launch)
    driver = [each for each in stack if each["name"] == "[CUDA driver]"]
    assert 1 <= len(driver) <= 3
    assert all(each["presentationHint"] == "subtle" for each in driver)
    assert await dap.value("x[5]", stack[-1]) == "5"
    await dap.set_breakpoints(GRID.path, GRID.report)
    assert await dap.go() == GRID.report
    assert await dap.value("y[2] + *(y + 3)") == "3"
    assert await dap.value("*x@3") == "{0, 1, 2}"
    address = await dap.value("x + 9")
    assert await dap.value(f"*(float*){address}") == "9"
    await dap.console("y[0] = 42")
    pointer = (await dap.children(await dap.scope(dap.top)))["y"]
    assert (await dap.children(pointer))["[0]"]["value"] == "42"


async def test_set_variable_changes_the_result(dap, grid):
    await stop_at(dap, grid, {"line": GRID.branch, "condition": "i == 2"}, args=["diverge", "2"])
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
    i = await dap.neighbour(6)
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
    assert await dap.value("v") == str(2 * i)
    assert "no caller" in await dap.refused("stepOut", {"threadId": thread})
    assert "ran past" not in dap.output("console")


async def test_step_out_that_cuda_gdb_lets_run_on_says_so(dap, grid, tmp_path):
    await stop_at(dap, grid, GRID.twice, args=["diverge", "1"])
    logpoints = ({"line": line, "logMessage": "here"} for line in (GRID.twice_return, GRID.result))
    await dap.set_breakpoints(GRID.path, *logpoints)
    # At the first logpoint the step's own breakpoint, the newest, is lost as on a shared GPU.
    script = tmp_path / "lose.gdb"
    script.write_text("define hook-stop\ndisable $bpnum\nend\n")
    await dap.console(f"-exec source {script}")
    thread = dap.thread
    assert (await dap.go("stepOut") > GRID.even, dap.thread) == (True, thread)
    assert "ran past the end of its step" in dap.output("console")


async def test_step_is_not_taken_over_by_warps_that_reach_the_breakpoint_just_left(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    await dap.neighbour(8)
    thread = dap.thread
    assert (await dap.go("stepOut"), dap.thread) == (GRID.even, thread)
    assert await dap.go() == GRID.twice


async def test_step_over_a_call_with_a_logpoint_in_it(dap, grid):
    await stop_at(dap, grid, GRID.even, args=["diverge", "1"])
    await dap.set_breakpoints(GRID.path, {"line": GRID.twice, "logMessage": "value {value}"})
    i = await dap.neighbour(4)
    thread = dap.thread
    assert (await dap.go("next"), dap.thread) == (GRID.after_twice, thread)
    assert await dap.value("v") == str(2 * i)
    assert "] value " in dap.output("console")
    assert "ran past" not in dap.output("console")


async def test_diverged_thread_steps_and_says_when_it_finishes(dap, grid):
    # A kept launch has its locals read at each step, and no replay has `v`'s true register.
    config = {"program": grid, "args": ["diverge", "1"], "maxKeptMiB": 0}
    await dap.start(config, {GRID.path: [GRID.even]})
    await dap.halt()
    i = await dap.neighbour(1)
    thread = dap.thread
    assert (await dap.go("next"), dap.thread) == (GRID.result, thread)
    assert (await dap.go("next"), dap.thread) == (GRID.end, thread)
    await dap.go("next")
    assert dap.thread != thread
    assert f"block 0 thread {i} has finished" in dap.stop["description"]
    assert "finished" in await dap.refused("stackTrace", {"threadId": thread})


@pytest.mark.parametrize("condition", ["", "threadIdx.x == 40"])
async def test_breakpoints_hit_at_the_same_time_are_both_reported(dap, grid, condition):
    high = {"line": GRID.high_warp, "condition": condition}
    await stop_at(dap, grid, GRID.low_warp, high, args=["split"])
    seen = {(dap.top["line"], await dap.where()), (await dap.go(), await dap.where())}
    assert seen == {(GRID.low_warp, (0, 0)), (GRID.high_warp, (0, 40 if condition else 32))}
    assert await dap.finish() == 0


async def test_host_step_says_that_it_passes_untested_threads(dap, grid):
    wish = {"line": GRID.store, "condition": "i == 5 || i == 700"}
    await stop_at(dap, grid, wish, args=["diverge", "4"])
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    await dap.request("stepOut", {"threadId": host["id"]})
    await eventually(lambda: "before its condition is tested" in dap.output("console"), 5)


async def test_logpoint_does_not_swallow_a_breakpoint(dap, grid):
    log = {"line": GRID.low_warp, "logMessage": "lane {threadIdx.x} of {blockDim.x}"}
    await stop_at(dap, grid, log, GRID.high_warp, args=["split"])
    assert dap.top["line"] == GRID.high_warp
    assert await dap.finish() == 0
    assert dap.output("console").count("[block 0 thread 0] lane 0 of 64\n") == 1


async def test_condition_stops_for_each_thread_that_matches(dap, grid):
    wish = {"line": GRID.store, "condition": "i == 5 || i == 6 || i == 700"}
    await stop_at(dap, grid, wish, args=["diverge", "4"])
    seen = {await dap.where()}
    for _ in range(2):
        await dap.go()
        seen.add(await dap.where())
    assert seen == {(0, 5), (0, 6), (2, 188)}
    assert await dap.finish() == 0


async def test_condition_on_a_million_threads_can_be_changed_and_paused(dap, grid):
    await stop_at(dap, grid, {"line": GRID.branch, "condition": "i % 256 == 9"})
    assert (await dap.where())[1] == 9
    await dap.set_breakpoints(GRID.path, {"line": GRID.branch, "condition": "v < 0"})
    await dap.request("continue", {"threadId": dap.thread})
    await eventually(lambda: "Testing the condition" in dap.output("console"))
    await dap.request("pause", {"threadId": dap.thread})
    assert (await dap.stopped())["reason"] == "pause"
    # To look for a hang would delay the pause.
    assert "-cuda-info-warps" not in dap.log.read_text().rpartition('"command":"pause"')[2]
    await dap.request("continue", {"threadId": dap.thread})
    await dap.set_breakpoints(GRID.path)
    assert await dap.exit_code() == 0


async def test_condition_that_is_wrong_on_the_gpu_stops_and_says_so(dap, grid):
    await stop_at(dap, grid, {"line": GRID.store, "condition": "nope == 5"})
    assert '`nope == 5` cannot be evaluated: No symbol "nope"' in dap.output("console")


async def test_logpoint_and_hit_count_with_a_condition_count_threads(dap, grid):
    log = {"line": GRID.branch, "condition": "threadIdx.x == 1", "logMessage": "i={i}"}
    counted = {"line": GRID.result, "condition": "threadIdx.x == 0", "hitCondition": "3"}
    await stop_at(dap, grid, log, counted, args=["diverge", "3"])
    assert await dap.finish() == 0
    assert sorted(dap.output("console").splitlines()) == [
        f"[block {block} thread 1] i={block * 256 + 1}" for block in range(3)
    ]


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("chore", ["dlopen", "thread", "system", "signal", "logpoint"])
async def test_busy_host_does_not_make_a_gpu_breakpoint_be_missed(dap, busy_host, chore, blocking):
    busy = Marked("busy_host.cu")
    logged = [{"line": busy.chore, "logMessage": "chore"}] if chore == "logpoint" else []
    config = {"program": busy_host, "args": [chore], "launchBlocking": blocking}
    await dap.start(config, {busy.path: [busy.tick, *logged]})
    for launch in range(6):
        assert (await dap.halt(), await dap.value("launch")) == (busy.tick, str(launch))
        await dap.request("continue", {"threadId": dap.thread})
    assert await dap.exit_code() == 0


async def test_continue_after_moving_the_focus_does_not_repeat_the_stop(dap, grid):
    await stop_at(dap, grid, GRID.even, args=["diverge", "2"], clientID="neovim")
    await dap.focus(block=[1], thread=[7])
    assert await dap.finish() == 0


async def test_function_breakpoint_on_a_kernel(dap, grid):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "diverge"}]})
    await dap.start({"program": grid})
    assert (await dap.halt(), dap.stop["reason"]) == (GRID.first, "function breakpoint")
    assert (await dap.request("cuda/focus"))["focus"]


async def test_lists_page_a_large_grid_and_absent_threads_are_explained(dap, grid):
    await stop_at(dap, grid, GRID.twice)
    blocks = (await dap.request("cuda/blocks", {"count": 1}))["total"]
    page = await dap.request("cuda/threads", {"start": 255, "count": 2})
    assert page["total"] == blocks * 256
    assert [(row["block"][0], row["thread"][0]) for row in page["threads"]] == [(0, 255), (1, 0)]
    for word in ("devices", "contexts", "sms", "warps", "lanes", "kernels", "launchTrace"):
        assert (await dap.request(f"cuda/{word}"))["total"] > 0
    answer = await dap.refused("cuda/focus", {"block": [4095]})
    assert f"Resident blocks: 0 to {blocks - 1}." in answer
    assert "block 3 thread 7" in await dap.console("cuda block 3 thread 7")
    await dap.halt()
    assert (await dap.values(dap.top, "CUDA"))["threadIdx"] == "(7,0,0)"
    assert dap.named("cuda/focusChanged")[-1]["threadId"] == dap.thread


async def test_pause_and_breakpoints_while_a_kernel_spins(dap, grid):
    config = {"program": grid, "args": ["spin"], "launchBlocking": False}
    await dap.start(config, {GRID.path: [GRID.wait]})
    assert await dap.halt() == GRID.wait
    await dap.request("continue", {"threadId": dap.thread})
    await asyncio.sleep(0.5)
    await dap.request("pause", {"threadId": dap.thread})
    await dap.halt()
    assert (dap.stop["reason"], dap.stack[-1]["line"]) == ("pause", GRID.spin)
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    await dap.frames(host["id"])
    assert (await dap.request("cuda/threads"))["total"] == 4 * 64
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
    assert await dap.exit_code() == 143


@pytest.mark.gpu
async def test_missing_device_debug_information_is_explained(dap, optimised_grid):
    made = await dap.start({"program": optimised_grid}, {GRID.path: [GRID.twice, GRID.store]})
    assert await dap.exit_code() == 0
    for each in map(dap.latest, made):
        assert not each["verified"]
        assert "nvcc -g -G" in each["message"]


@pytest.mark.parametrize("delay", [0.02, 0.05, 0.08, 0.11])
async def test_pauses_all_through_the_start_of_cuda(dap, grid, delay):
    await dap.start({"program": grid, "args": ["diverge", "2"]}, {GRID.path: [GRID.report]})
    while True:
        await asyncio.sleep(delay)
        await dap.request("pause", {"threadId": 1})
        if (stop := await dap.stopped())["reason"] != "pause":
            break
        await dap.request("continue", {"threadId": stop["threadId"]})
    assert "Context Create" in dap.log.read_text()
    assert not dap.output("important")
    assert "Context" not in dap.output("console")


async def test_gpu_code_is_not_decoded_as_the_hosts_once_its_kernel_has_ended(dap, grid):
    await dap.start({"program": grid, "args": ["diverge", "1"]}, {GRID.path: [GRID.first]})
    await dap.halt()
    address = dap.top["instructionPointerReference"]
    await dap.set_breakpoints(GRID.path, GRID.report)
    assert await dap.go() == GRID.report
    assert {each["instruction"] for each in await disassemble(dap, 0, 4, address)} == {"??"}


async def test_the_drivers_own_fork_is_not_mentioned(dap, grid):
    await stop_at(dap, grid, GRID.report, args=["diverge", "1"])
    assert "Detaching after fork" in dap.log.read_text()
    assert "forked" not in dap.output("console")

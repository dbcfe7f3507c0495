"""Real dumps of one program at two pauses. Each of its kernels is judged as if it ran alone."""

import asyncio
import contextlib
import functools
import itertools
from types import SimpleNamespace

import pytest

from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.checks.looks import Look, State
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.inspection.waiting.positions import Kind
from dap_cuda.protocol.config import AttachConfig
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.trace import Trace
from tests.hangs import BUILDS, CORRECT, HANGS, STUCK, WORK, dump_of
from tests.support import PROGRAMS, reported

SOURCES = {"/tmp/dap-cuda-fixtures": str(PROGRAMS)}
# In the dumps of the debug build, the later kernels have not started.
IN_DUMP = {"debug": list(HANGS)[:9], "lineinfo": [*HANGS, *CORRECT]}
# Its loop has a call that was not inlined.
MISSED = [("lineinfo", "through_call")]
AWAITED = {
    "straggler": "for threads 96-127, which are",
    "slow_lane": "for lane 0, which is",
    "producer": "In block 3, threads 0-31 are",
    "slow_arrival": "while threads 64-95 are",
}


@contextlib.asynccontextmanager
async def opened(dump):
    link = SimpleNamespace(send_event=lambda *_: None, is_caught_up=lambda: True)
    parts = {"editor": Editor(link), "trace": Trace(), "breakpoints": BreakpointTable()}
    owner = SimpleNamespace(**parts, numbers=itertools.count(1), end=lambda **_: None)
    debuggee = Debuggee(AttachConfig(core_file=str(dump), source_map=SOURCES), owner)
    try:
        await debuggee.prepare()
        yield debuggee
    finally:
        await debuggee.close()


async def looks_in(debuggee):
    """By the kernel's name, from its first block."""
    looks = {}
    for kernel in await debuggee.waits.kernels():
        warps = await debuggee.grid.warps(Coordinates(kernel.kernel, [0]))
        thread = GpuKey.first_in(warps[0])
        looks[kernel.name] = thread, await debuggee.execution.hangs.looks.take(thread, [kernel])
    return looks


async def judge_all(build):
    async with opened(dump_of(build, 1)) as debuggee:
        first = await looks_in(debuggee)
    async with opened(dump_of(build, 2)) as debuggee:
        judge, stops = debuggee.execution.hangs.judge, {}
        for name, (thread, look) in (await looks_in(debuggee)).items():
            pause = StopInfo(Reason.PAUSE, thread)
            once, twice = await judge(pause, look, None), await judge(pause, look, first[name][1])
            stops[name] = SimpleNamespace(once=once, twice=twice)
    return stops


@functools.cache
def stops_in(build):
    return asyncio.run(judge_all(build))


def cases(kernels):
    return [(build, each) for build in BUILDS for each in kernels if each in IN_DUMP[build]]


@pytest.mark.parametrize(("build", "kernel"), [e for e in cases(HANGS) if e not in MISSED])
def test_two_looks_find_a_hang(build, kernel):
    text, lines = HANGS[kernel]
    stop = stops_in(build)[kernel].twice
    assert text in stop.fault.explanation
    assert [each.line for each in stop.fault.related] == lines
    assert stop.thread == GpuKey.of(stop.fault.related[0].focus)


@pytest.mark.parametrize(("build", "kernel"), [e for e in cases(HANGS) if e not in MISSED])
def test_one_look_proves_only_a_deadlock_within_a_warp(build, kernel):
    stop = stops_in(build)[kernel].once
    if kernel in ("shuffle", "syncwarp"):
        assert stop.fault.title == f"GPU hang: {kernel} is deadlocked"
    else:
        assert stop.fault is None
        assert HANGS[kernel][0] in stop.detail
        assert "one look cannot tell" in stop.detail


@pytest.mark.parametrize(("build", "kernel"), [*cases(CORRECT), *MISSED])
def test_a_slow_kernel_is_no_finding(build, kernel):
    stops = stops_in(build)[kernel]
    assert (stops.once.fault, stops.twice.fault) == (None, None)


@pytest.mark.parametrize(("build", "kernel"), cases(AWAITED))
def test_the_slow_thread_is_named(build, kernel):
    detail = stops_in(build)[kernel].once.detail
    assert detail.endswith(f"{AWAITED[kernel]} running (work.h:{WORK.work}).")


@pytest.mark.parametrize("build", BUILDS)
def test_the_report_of_a_dump(adapter_env, build):
    (folder,) = SOURCES
    arguments = "--source-map", f"{folder}={PROGRAMS}", dump_of(build, 1)
    status, report = reported(adapter_env, "core", *arguments)
    (stop,) = report["stops"]
    # Either deadlock may be the one that is found first.
    text, (waits, awaited) = HANGS[stop["place"]["name"]]
    assert (status, stop["check"], stop["isFault"]) == (1, "hang", True)
    assert stop["detail"].endswith(text)
    assert [(each["role"], each["path"], each["line"]) for each in stop["related"]] == [
        ("waits", STUCK.path, waits),
        ("awaited", STUCK.path, awaited),
    ]
    assert (stop["place"]["line"], stop["focus"]) == (waits, stop["related"][0]["focus"])
    assert {each["line"] for each in stop["otherThreads"]["block"]} == {waits, awaited}


@pytest.mark.parametrize("build", BUILDS)
async def test_a_thread_at_a_barrier_is_shown_on_its_line(dap, build):
    await dap.start({"coreFile": str(dump_of(build, 1)), "sourceMap": SOURCES})
    await dap.halt()
    kernels = (await dap.request("cuda/kernels"))["kernels"]
    numbers = {each["name"]: each["kernel"] for each in kernels}
    for name, thread, line in [
        ("late_flag", 0, STUCK.late_flag_barrier),
        ("named", 0, STUCK.named_one),
        ("named", 64, STUCK.named_two),
        ("past_barrier", 0, STUCK.past_barrier),
    ]:
        assert await dap.focus(kernel=numbers[name], block=[0], thread=[thread]) == line


async def waiting_in(dump, kernel):
    """A look at each set of lanes that waits, as if it were alone on the GPU."""
    async with opened(dump) as debuggee:
        looks, alone = debuggee.execution.hangs.looks, {}
        (found,) = (each for each in await debuggee.waits.kernels() if each.name == kernel)
        for block in await debuggee.grid.blocks(Coordinates(found.kernel)):
            for lanes in await debuggee.waits.in_block(found.kernel, block.block):
                if lanes.position.kind is not Kind.RUNNING:
                    look = Look(
                        State.ALL_WAIT, [lanes], [[lanes]], await looks.registers_of([lanes])
                    )
                    alone[lanes.first, lanes.mask, lanes.position.addresses] = look
    return alone


@pytest.mark.parametrize(
    ("kernel", "has_moved"), [("contended", True), ("grid_steps", True), ("lock", False)]
)
async def test_registers_tell_whether_a_thread_has_left_its_wait_and_come_back(kernel, has_moved):
    first, second = [await waiting_in(dump_of("lineinfo", each), kernel) for each in (1, 2)]
    verdicts = {not second[each].is_same_as(first[each]) for each in first.keys() & second.keys()}
    assert verdicts == {has_moved}


async def test_a_findings_places_are_links_and_its_threads_are_marked(dap):
    await dap.start({"coreFile": str(dump_of("debug", 1)), "sourceMap": SOURCES})
    await dap.halt()
    related = dap.stop["related"]
    links = [each for each in dap.named("output") if "source" in each]
    assert [(each["source"]["path"], each["line"]) for each in links] == [
        (each["path"], each["line"]) for each in related
    ]
    warps = (await dap.request("cuda/blockMap", {"threadId": dap.thread}))["map"]["warps"]
    marked = [lane["thread"] for warp in warps for lane in warp if lane["state"] == "finding"]
    assert marked == sorted(each["focus"]["thread"] for each in related)
    assert len(marked) == 2

"""Real dumps of one program at two pauses. Each of its kernels is judged as if it ran alone."""

import asyncio
import contextlib
import itertools
from types import SimpleNamespace

import pytest

from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.protocol.config import AttachConfig
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.trace import Trace
from tests.hangs import BUILDS, CORRECT, HANGS, dump_of
from tests.support import PROGRAMS

SOURCES = {"/tmp/dap-cuda-fixtures": str(PROGRAMS)}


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
            stops[name] = SimpleNamespace(once=once, twice=twice, look=look)
    return stops


@pytest.fixture(scope="module", params=BUILDS)
def stops(request):
    return asyncio.run(judge_all(request.param))


@pytest.mark.parametrize("kernel", HANGS)
def test_two_looks_find_a_hang(stops, kernel):
    text, lines = HANGS[kernel]
    fault = stops[kernel].twice.fault
    assert text in fault.explanation
    assert [each.line for each in fault.related] == lines
    assert stops[kernel].twice.thread == GpuKey.of(fault.related[0].focus)


@pytest.mark.parametrize("kernel", CORRECT)
def test_a_slow_kernel_is_no_finding(stops, kernel):
    assert (stops[kernel].once.fault, stops[kernel].twice.fault) == (None, None)

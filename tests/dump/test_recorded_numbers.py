"""The numbers that cuda-gdb gives for a `record:` logpoint, here in a dump's thread."""

import contextlib
import math
from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.control.record_hits import RecordHits, number_of
from dap_cuda.errors import UserError
from dap_cuda.launches.records.store import Store
from dap_cuda.launches.records.summary import facts_of
from dap_cuda.protocol.config import AttachConfig
from dap_cuda.session.session import Session
from tests.data.programs import FOLDER
from tests.support import DUMPS, eventually

NUMBERS = {
    "colour.y": ("float32", 2.5),
    "cell.y": ("int32", -8),
    "pixel.z": ("uint8", 65),
    "extent.x": ("uint32", 4),
    "(short)cell.y": ("int16", -8),
    "cell.y * 1000000000000": ("int64", -8 * 10**12),
    "1.0 / 3": ("float64", 1 / 3),
    "-1 / (colour.x - 1)": ("float32", -math.inf),
    "cell.x > 3": ("bool", True),
    "half": ("float16", 1.5),
    "brain": ("float32", 3.25),
    "e4m3": ("float32", -0.75),
    "legacy": ("uint64", 1),
}


@contextlib.asynccontextmanager
async def in_the_dump(adapter_env, monkeypatch):
    for name, value in adapter_env.items():
        monkeypatch.setenv(name, value)
    session = Session(Mock())
    await session.open({"coreFile": str(DUMPS / "types.nvcudmp.xz"), "cwd": FOLDER}, AttachConfig)
    try:
        await session.configuration_done()
        debuggee = session.debuggee
        info = await eventually(lambda: debuggee.execution.stop_info)
        async with session.lock:
            yield debuggee.evaluator, debuggee.values, info.thread
    finally:
        await session.close()


async def test_each_has_its_dtype_and_its_value(adapter_env, monkeypatch):
    async with in_the_dump(adapter_env, monkeypatch) as place:
        number = partial(number_of, *place)
        assert {each: await number(each) for each in NUMBERS} == NUMBERS
        assert math.isnan((await number("0 / (colour.x - 1)"))[1])
        for each in ("colour", "particle", "complex"):
            with pytest.raises(UserError, match="it is no number"):
                await number(each)


async def test_a_thread_that_cannot_read_a_value_keeps_its_row(adapter_env, monkeypatch, tmp_path):
    def logpoint(text):
        spec = BreakpointSpec("/k.cu", 3, log_message=f"record: {text}")
        context = SimpleNamespace(is_native=True, python_function=None)
        return SimpleNamespace(spec=spec, numbers=[], context=context)

    recorded = Mock(store=Store(tmp_path / "rows"))
    async with in_the_dump(adapter_env, monkeypatch) as (evaluator, values, thread):
        hits = RecordHits(evaluator, values, Mock(of=AsyncMock(return_value=1)), recorded, Mock())
        logical = logpoint("cell.y; *(int*)$at; 8 / $by")
        for at, by in (("8", 2), ("&cell.x", 0), ("8", 4)):
            await evaluator.text(thread, f"$at = {at}, $by = {by}")
            await hits.record(logical, thread)
        truth = int(await evaluator.text(thread, "cell.x"))
        recorded.recording.refuse.assert_not_called()
        await hits.record(logpoint("cell.y; misspelt"), thread)
    assert 'No symbol "misspelt"' in recorded.recording.refuse.call_args[0][1]
    rows = [
        [int(column[row]) if part.has(at)[row] else None for at, column in enumerate(part.values)]
        for part in recorded.store.parts
        for row in range(len(part))
    ]
    assert rows == [[-8, None, 4], [-8, truth, None], [-8, None, 2]]
    assert f"min {truth}, max {truth}" in facts_of(recorded.store.parts, 1, "{} {}".format)

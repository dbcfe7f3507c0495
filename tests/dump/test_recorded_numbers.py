"""The numbers that cuda-gdb gives for a `record:` logpoint, here in a dump's thread."""

import math
from unittest.mock import Mock

import pytest

from dap_cuda.control.record_hits import number_of
from dap_cuda.errors import UserError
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


async def test_each_has_its_dtype_and_its_value(adapter_env, monkeypatch):
    for name, value in adapter_env.items():
        monkeypatch.setenv(name, value)
    session = Session(Mock())
    await session.open({"coreFile": str(DUMPS / "types.nvcudmp.xz"), "cwd": FOLDER}, AttachConfig)
    try:
        await session.configuration_done()
        debuggee = session.debuggee
        info = await eventually(lambda: debuggee.execution.stop_info)

        async def number(expression):
            async with session.lock:
                return await number_of(debuggee.evaluator, debuggee.values, info.thread, expression)

        assert {each: await number(each) for each in NUMBERS} == NUMBERS
        assert math.isnan((await number("0 / (colour.x - 1)"))[1])
        for each in ("colour", "particle", "complex"):
            with pytest.raises(UserError, match="it is no number"):
                await number(each)
    finally:
        await session.close()

"""Triton's hits and steps, with nothing that a replay lacks: debugpy, PyTorch, or a second run."""

import importlib.util

import pytest

from dap_cuda.gdb.problems import has_gpu
from tests.gpu.test_triton import KERNELS, program_name, start

pytestmark = [
    pytest.mark.recorded,
    pytest.mark.skipif(has_gpu() and not importlib.util.find_spec("triton"), reason="needs triton"),
]


async def test_a_step_stays_in_its_program(dap):
    mine = {"line": KERNELS.comment, "condition": "tl.program_id(0) == 2"}
    assert await start(dap, "softmax", mine) == KERNELS.cols
    lines = [await dap.go(each) for each in ["next"] * 4 + ["stepIn", "next", "stepOut"]]
    assert lines[2:] == [KERNELS.load, KERNELS.call, KERNELS.top, KERNELS.shifted, KERNELS.exp]
    assert (await program_name(dap), await dap.value("row")) == ("softmax: program 2", "2")
    assert await dap.finish() == 0


async def test_a_condition_stops_at_each_turn_in_which_it_holds(dap):
    mine = "tl.program_id(0) == 1 and tl.program_id(1) == 0 and k >= 64"
    await start(dap, "matmul", {"line": KERNELS.dot, "condition": mine})
    assert (await program_name(dap), await dap.value("k")) == ("matmul: program 1,0", "64")
    assert await dap.value("rm[3]") == "67"
    assert (await dap.go(), await dap.value("k")) == (KERNELS.dot, "96")
    assert await dap.finish() == 0


async def test_a_condition_in_a_million_programs(dap):
    await start(dap, "million", {"line": KERNELS.early, "condition": "row == 900_000"})
    assert await program_name(dap) == "softmax: program 900000"
    assert await dap.finish() == 0


@pytest.mark.parametrize("blocks", [True, False])
async def test_a_fault_in_a_probed_kernel_has_blocks(dap, blocks):
    """The host gets this fault's error first. If it may go on, it loads a library."""
    never = {"line": KERNELS.exp, "condition": "row < 0"}
    assert await start(dap, "overrun", never, launchBlocking=blocks) == KERNELS.load
    assert (dap.stop["reason"], await dap.value("cols[1023]")) == ("exception", "1023")

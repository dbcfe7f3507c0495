"""Kernels in a notebook's cells, through Jupyter's own client."""

from pathlib import Path

import pytest

from dap_cuda.targets.processes import is_dead
from tests.notebooks.notebook import line_of
from tests.support import Marked, eventually, is_free, needs

pytestmark = pytest.mark.gpu
TOKEN = Marked("torch/token_id.py")
CAUSE = "`tokens[1, 5]` is 130, and `table.weight` has 128 rows."
# Each: the cell that defines a kernel, and one that launches it.
CUPY = (
    '''import cupy
scale = cupy.RawKernel(r"""
extern "C" __global__ void scale(float* x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = 3 * x[i];
  x[i] = v;  // @store
}
""", "scale")
''',
    "x = cupy.arange(64, dtype='float32'); scale((2,), (32,), (x,)); print(int(x.sum()))",
)
NUMBA = (
    """import numpy, warnings
numpy.row_stack = numpy.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 has dropped it.
from numba import cuda
warnings.filterwarnings("ignore", ".*Grid size 2")

@cuda.jit
def scale(x):
    i = cuda.grid(1)
    v = 3 * x[i]
    x[i] = v  # @store
""",
    "x = cuda.to_device(numpy.arange(64.0)); scale[2, 32](x); print(int(x.copy_to_host().sum()))",
)
TRITON = (
    """import torch, triton
import triton.language as tl

@triton.jit
def scale(x, BLOCK: tl.constexpr):
    i = tl.program_id(0)
    offsets = i * BLOCK + tl.arange(0, BLOCK)
    v = 3 * tl.load(x + offsets)
    tl.store(x + offsets, v)  # @store
""",
    "x = torch.arange(64.0, device='cuda'); scale[(2,)](x, 32); print(int(x.sum()))",
)
SUM = f"{3 * sum(range(64))}\n"


@pytest.mark.parametrize("is_compiled_before", [False, True])
@pytest.mark.parametrize(
    ("cells", "condition", "expression", "value"),
    [
        pytest.param(CUPY, "i == 37", "v", 111, marks=needs("cupy"), id="cupy"),
        pytest.param(NUMBA, "i == 37", "v", 111, marks=needs("numba"), id="numba"),
        pytest.param(TRITON, "i == 1", "v[5]", 111, marks=needs("triton"), id="triton"),
    ],
)
async def test_a_kernel_stops_in_its_cell(
    kernel, cells, condition, expression, value, is_compiled_before
):
    defines, launches = cells
    if is_compiled_before:
        await kernel.run(defines)
        # So CUDA has started with its core dumps on, which must give way to the debugger.
        assert await kernel.run(launches) == SUM
    for code in (defines, f"# Edited.\n{defines}"):
        await kernel.debug()
        path = (await kernel.ask("dumpCell", code=code))["sourcePath"]
        await kernel.break_at(
            path, {"line": (line := line_of(code, "store")), "condition": condition}
        )
        if code != defines or not is_compiled_before:
            await kernel.run(code)
        cell = kernel.start(launches)
        assert await kernel.halt() == (path, line)
        assert kernel.places()[-1] == (
            (await kernel.ask("dumpCell", code=launches))["sourcePath"],
            1,
        )
        assert float(await kernel.value(expression, context="watch")) == value
        await kernel.go()
        await cell.end()
        assert cell.output.endswith(SUM)
        await kernel.ask("disconnect")
        assert await kernel.run(launches) == SUM
        assert is_free(kernel.pid)


@needs("cupy")
async def test_interrupt_and_restart_at_a_gpu_stop(kernel):
    defines, launches = CUPY
    await kernel.debug()
    await kernel.break_in(defines, "store")
    await kernel.run(defines)
    cell = kernel.start(launches)
    await kernel.halt()
    await kernel.manager.interrupt_kernel()
    assert (await cell.end())["ename"] == "KeyboardInterrupt"
    kernel.start(launches)
    await kernel.halt()
    await kernel.restart()
    await kernel.run(defines)
    assert await kernel.run(launches) == SUM


@needs("cupy")
async def test_a_kernel_keeps_its_shared_memory_limit_as_the_debugger_comes(kernel):
    await kernel.run(f"{CUPY[0]}scale.max_dynamic_shared_size_bytes = 60000")
    await kernel.debug()
    assert await kernel.run(CUPY[1].replace("(x,)", "(x,), shared_mem=60000")) == SUM


@needs("torch")
@pytest.mark.parametrize("has_had_debugger", [False, True])
async def test_a_fault_is_reported_with_the_debugger_off(kernel, has_had_debugger):
    if has_had_debugger:
        await kernel.debug()
        await kernel.run("import torch; torch.ones(1).cuda()", store_history=False)
        await kernel.ask("disconnect")
    cell = kernel.start(Path(TOKEN.path).read_text())
    assert (await cell.end())["status"] == "error"
    assert "Device assert failed" in cell.output
    assert f"Cell In[1]:{TOKEN.here}" in cell.output
    assert "needs a restart" in cell.output + cell.reply["evalue"]


@needs("torch")
async def test_a_fault_is_reported_and_stops_with_the_debugger_on(kernel):
    await kernel.debug()
    cell = kernel.start(Path(TOKEN.path).read_text())
    await kernel.halt()
    assert kernel.places()[-1][1] == TOKEN.here
    assert CAUSE in " ".join(cell.output.split())
    assert f"> {TOKEN.here}  hidden = table(tokens)" in cell.output
    await kernel.go()
    assert (await cell.end())["ename"] == "GPUFault"
    await eventually(lambda: is_dead(kernel.pid))


@needs("torch")
async def test_a_checked_cell_has_its_fault_in_another_process(kernel):
    before, line, after = Path(TOKEN.path).read_text().partition("hidden = ")
    await kernel.run(before)
    cell = kernel.start(f"%%cuda_check bounds\n{line}{after}")
    assert (await cell.end()).get("ename") == "CheckFailed", cell.output
    assert CAUSE in " ".join(cell.output.split())
    assert await kernel.run("print(tokens[1, 5].item())") == "130\n"


@needs("cupy")
async def test_a_checked_cell_finds_an_overrun_in_another_cells_kernel(kernel):
    await kernel.run(f"{CUPY[0]}x = cupy.zeros(60, 'float32')")
    cell = kernel.start("%%cuda_check\nscale((2,), (32,), (x,))")
    assert (await cell.end())["ename"] == "CheckFailed"
    assert "out of bounds" in cell.output
    assert f"Cell In[1]:{line_of(CUPY[0], 'store')}" in cell.output

"""A kernel's breakpoint stops, or says why not."""

import shutil
import subprocess
import sys

import pytest

from tests.support import GRID, PROGRAMS, Marked, needs, python_config

pytestmark = pytest.mark.gpu
STRINGS = '''\
import cupy
module = cupy.RawModule(code="""
extern "C" __global__ void idle(int* y) {
  *y = 1;
}
extern "C" __global__ void busy(int* y) {
  *y = 2;
}
""")
module.get_function("busy")((1,), (1,), (cupy.zeros(1, "int32"),))
'''


@needs("cupy")
@pytest.mark.parametrize("more", ["", 'module.get_function("idle")\n'], ids=["compiled", "loaded"])
async def test_string_kernel_that_is_never_launched(dap, tmp_path, more):
    (script := tmp_path / "script.py").write_text(STRINGS + more)
    config = {"program": str(script), "python": sys.executable}
    idle, busy = await dap.start(config, {str(script): [4, 7]})
    assert (await dap.halt(), await dap.finish()) == (7, 0)
    assert "launched" in dap.latest(idle)["message"]
    assert "message" not in dap.latest(busy)
    assert dap.output("console").count("launched") == 1


async def test_native_kernel_that_is_never_launched(dap, build):
    relay = Marked("relay.cu")
    program = build("nvcc", "relay.cu", "-g", "-G", "-arch=native")
    config = {"program": program, "args": ["0"], "env": {"CUDA_MODULE_LOADING": "EAGER"}}
    (made,) = await dap.start(config, {relay.path: [relay.first]})
    assert await dap.exit_code() == 0
    assert "launched" in dap.latest(made)["message"]


async def test_edited_kernel_neither_stops_nor_is_shown(dap, tmp_path):
    source = tmp_path / "grid.cu"
    shutil.copy(PROGRAMS / source.name, source)
    command = ["nvcc", "-g", "-G", "-w", "-arch=native", source.name, "-o", "grid"]
    subprocess.run(command, cwd=tmp_path, check=True)
    source.write_text("\n" + source.read_text())
    config = {"program": str(tmp_path / "grid"), "args": ["wreck", "8"]}
    (made,) = await dap.start(config, {str(source): [GRID.poke]})
    await dap.halt()
    assert (dap.stop["reason"], dap.latest(made)["verified"]) == ("exception", False)
    assert "path" not in dap.top["source"]


@needs("torch")
async def test_a_library_that_is_loaded_after_a_kernel_takes_its_breakpoint(dap, build):
    source = Marked("late_library.c")
    library = build("cc", "late_library.c", "-g", "-shared", "-fPIC")
    config = python_config(Marked("late_library.py"), library, debugPython=False)
    await dap.start(config, {source.path: [source.twice]})
    assert (await dap.halt(), await dap.value("value")) == (source.twice, "4")

"""Kernels in cells, as far as they go with no GPU: they are compiled, and their lines are found."""

from tests.notebooks.notebook import line_of
from tests.support import needs

SOURCE = '''
SOURCE = """
extern "C" int twice(int value) {
  int doubled = 2 * value;
  return doubled;  // @returned
}
"""
'''
# As the agent has PyTorch's `load_inline` do it, which keeps what it has built too.
BUILDS = """import ctypes, functools, subprocess
from _dap_cuda_agent.libraries.builds import ask_build

@functools.cache
def built(source):
    (text,), _ = ask_build([source], [], "nvcc", [])
    command = "c++ -x c++ -g -shared -fPIC -o built.so -".split()
    subprocess.run(command, input=text, text=True, check=True)
    return ctypes.CDLL("./built.so")
"""
CALLS = "print(built(SOURCE).twice(21))"
CUPY = '''import cupy, functools, inspect
from _dap_cuda_agent import watch
from cupy._core import raw
from cupy.cuda import compiler

class Module(cupy.cuda.function.Module):
    """Takes the place of the step that loads a binary on the GPU."""

    def load(self, binary):
        self.level = "debug" if b".debug_info" in binary else "plain"

compiler.function = type("function", (), {"Module": Module})
compiler._get_arch = lambda: "90"
compiler._get_arch_for_options_for_nvrtc = lambda arch: ("-arch=sm_90", "cubin")
cupy.cuda.runtime.getDevice = lambda: 0
# CuPy's own memo asks for the current device.
assert raw._get_raw_module.__code__.co_name == "compiled"
raw._get_raw_module = functools.cache(inspect.unwrap(raw._get_raw_module))
watch.listeners[raw.__name__](raw)

def level(text):
    settings = (), "nvrtc", False, False, False, None, None
    return raw._get_raw_module(text, None, *settings).level

PLAIN = 'extern "C" __global__ void fill(int* y) { y[0] = 1; }'
WITH_STATE = '__constant__ int n; extern "C" __global__ void copy(int* y) { y[0] = n; }'
'''
TRITON = """import triton
import triton.language as tl

@triton.jit
def scale(x, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    tl.store(x + tl.arange(0, BLOCK), values * 2)  # @stored
"""
# What a launch does before it needs a GPU. The builds are Triton's own and the agent's.
TRITON_BUILD = """import sys, torch
from triton.backends.compiler import GPUTarget

class Driver:
    get_current_device = get_current_stream = staticmethod(lambda *device: 0)
    get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))

triton.runtime.driver.set_active(Driver())

def build():
    kernel = scale.warmup(torch.float32, BLOCK=8, grid=(1,))
    launching = sys.modules["_dap_cuda_agent.libraries.triton.launching"]
    conditions = launching._conditions_for(kernel)
    return kernel if conditions is None else launching.build(kernel, conditions)

def report():
    text = build().asm["ptx"]
    print("probed" if "dapcuda_probe" in text else f"plain {scale.fn.__code__.co_filename in text}")
"""


async def test_a_stop_in_a_string_shows_the_cell_that_was_run_last(kernel):
    await kernel.run(SOURCE)
    await kernel.debug()
    await kernel.break_in(SOURCE, "returned")
    assert "The breakpoint at Cell In[1]:5 is in no kernel" in await kernel.run(BUILDS)
    calls = (await kernel.ask("dumpCell", code=CALLS))["sourcePath"]

    async def stops_in(code, marker="returned"):
        path, _ = await kernel.break_in(code, marker)
        cell = kernel.start(CALLS)
        assert await kernel.halt() == (path, line_of(code, marker))
        assert kernel.places()[-1] == (calls, 1)
        assert (await kernel.values())["doubled"] == "42"
        await kernel.go()
        await cell.end()
        assert cell.output == "42\n"
        return path

    await stops_in(SOURCE)
    # The string is the same, so it is not compiled again. JupyterLab leaves the old breakpoint.
    edited = "# Moved down.\nsize = 3\n" + SOURCE
    await kernel.break_in(edited, "returned")
    await kernel.run(edited)
    path = await stops_in(edited)
    await kernel.break_at(path)
    assert await kernel.run(CALLS) == "42\n"

    # VS Code has a debug session for each cell.
    await kernel.ask("disconnect")
    await kernel.debug("vscode")
    await stops_in(edited)


@needs("cupy")
async def test_cupy_compiles_again_as_the_debugger_comes_and_goes(kernel):
    await kernel.run(CUPY)
    for expected in ("plain", "debug", "plain"):
        await (kernel.debug() if expected == "debug" else kernel.ask("disconnect"))
        assert await kernel.run("print(level(PLAIN), level(WITH_STATE))") == f"{expected} plain\n"


async def test_triton_compiles_again_as_the_debugger_comes_and_goes(start_kernel, torch_prefix):
    async with start_kernel(torch_prefix) as kernel:
        await kernel.run(TRITON)
        await kernel.run(TRITON_BUILD)
        # Triton's own key for it is the same, though it is in another file.
        edited = TRITON + "# Edited.\n"
        assert await kernel.run("report()") == "plain True\n"
        await kernel.run(edited)
        assert await kernel.run("report()") == "plain True\n"
        await kernel.debug()
        await kernel.break_in(edited, "stored")
        assert (await kernel.run("report()")).startswith("probed\n")
        await kernel.ask("disconnect")
        assert await kernel.run("report()") == "plain True\n"

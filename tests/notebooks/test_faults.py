"""Around a stand-in for the driver, which hands over a real GPU core dump as the real one would."""

import lzma
import signal
from pathlib import Path

import pytest

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from tests.notebooks.notebook import line_of

DRIVER = """import ctypes, lzma, os, time
import cuda.bindings.runtime
driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
kernel = ctypes.create_string_buffer(bytes(8) + b"gather")

def launch():
    # Each query of a host that waits takes one off.
    (left := ctypes.c_long.from_buffer(kernel)).value = 5
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)  # @launch
    return left.value

def write_dump(packed):
    path = os.environ["CUDA_COREDUMP_FILE"].replace("%p", str(os.getpid()))
    with lzma.open(packed) as source, open(path, "wb") as file:
        file.write(source.read())
"""
# As the agent has CuPy do it.
COMPILES = f'''from _dap_cuda_agent.libraries.builds import ask_build
KERNEL = r"""{KERNEL}"""
ask_build([KERNEL], [], "nvrtc", []);
'''
FAULTS = f"launch(); write_dump({demo.ATTACH['coreFile']!r})"
RESTART = "needs a restart"


@pytest.fixture
async def kernel(start_kernel, driver):
    async with start_kernel(env={"LD_LIBRARY_PATH": str(driver.parent)}) as opened:
        await opened.run(DRIVER)
        yield opened


async def test_a_fault_fails_its_cell_with_the_report(kernel):
    await kernel.run(COMPILES)
    await kernel.run(edited := f"# Edited.\n{COMPILES}")
    cell = kernel.start(FAULTS, stop_on_error=True)
    queued = kernel.start("print('went on')")
    reply = await cell.end()
    assert (reply["ename"], RESTART in reply["evalue"]) == ("GPUFault", True)
    assert (await queued.end())["status"] == "aborted"
    line = edited.splitlines().index("  float value = *source;") + 1
    assert "GPU fault" in cell.output
    assert f"weigh at Cell In[3]:{line}" in cell.output
    assert f"> {line}    float value = *source;" in cell.output
    assert f"gather at Cell In[1]:{line_of(DRIVER, 'launch')}" in cell.output
    assert "/ipykernel_" not in cell.output
    # What is on the host can still be saved.
    assert (await kernel.run("print(len(KERNEL), flush=True)")).startswith(f"{len(KERNEL)}\n")
    assert RESTART in await kernel.run("pass")


async def test_what_runs_on_after_a_fault_is_ended(kernel):
    child = f"if not (child := os.fork()): {FAULTS}; time.sleep(1000)\n"
    output = await kernel.run(f"{child}print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))")
    assert ("GPU fault" in output, RESTART in output) == (True, False)
    assert f"-{signal.SIGABRT.value}\n" in output

    cell = kernel.start(f"{FAULTS}; time.sleep(1000)")
    assert (await cell.end())["status"] == "error"
    assert "GPU fault" in cell.output
    assert RESTART in cell.output


async def test_a_fault_after_the_end_of_its_cell_is_not_lost(kernel):
    dump = await kernel.run("print(os.environ['CUDA_COREDUMP_FILE'], end='')")
    await (cell := kernel.start("launch()")).end()
    with lzma.open(demo.ATTACH["coreFile"]) as packed:
        Path(dump.replace("%p", str(kernel.pid))).write_bytes(packed.read())
    await cell.printed("GPU fault")
    assert (await kernel.start("pass").end())["ename"] == "GPUFault"


async def test_launches_wait_only_while_the_debugger_is_on(kernel):
    for _ in range(2):
        assert await kernel.run("print(launch())") == "5\n"
        await kernel.debug("vscode")
        assert await kernel.run("print(launch())") == "0\n"
        await kernel.ask("disconnect")
    assert not [each for each in kernel.events if each["event"] == "stopped"]

    # The driver writes no more dumps once it has had a debugger.
    await (cell := kernel.start("1 / 0")).end()
    assert not cell.output
    cell = kernel.start("launch(); ctypes.c_int.in_dll(driver, 'fault').value = 700; 1 / 0")
    await cell.end()
    assert "Illegal address" in cell.output
    assert f"gather at Cell In[1]:{line_of(DRIVER, 'launch')} (3 times)" in cell.output
    assert RESTART in cell.output

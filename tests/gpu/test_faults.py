import json
import subprocess
import sys

import pytest

from dap_cuda.errors import UserError
from tests.support import GRID, Marked

pytestmark = pytest.mark.recorded


async def explanation(dap):
    assert dap.stop["reason"] == "exception"
    return (await dap.request("exceptionInfo", {"threadId": dap.thread}))["description"]


async def test_fault_is_on_the_line_that_faulted(dap, grid):
    await dap.start({"program": grid, "args": ["fault"]})
    assert await dap.halt() == GRID.fault
    assert "block 3 thread 9 tried to write 4 bytes at 0x10," in await explanation(dap)
    assert (await dap.threads())[0]["name"] == "fault: block 3 thread 9 (faulted)"
    assert await dap.value("target") == "0x10"
    assert await dap.finish() == 137


async def test_fault_in_optimised_code_is_still_a_stop(dap, optimised_grid):
    await dap.start({"program": optimised_grid, "args": ["wreck"]})
    await dap.halt()
    assert "write 4 bytes" in await explanation(dap)


async def test_assert_names_its_thread_and_continuing_ends_the_program(dap, grid):
    await dap.start({"program": grid, "args": ["assert"]})
    assert await dap.halt() == getattr(GRID, "assert")
    assert "block 1 thread 77" in await explanation(dap)
    assert await dap.value("i") == "333"
    assert (await dap.threads())[0]["name"].endswith("(assert failed)")
    assert await dap.finish() == 137
    assert "Assertion `i != 333` failed" in dap.output("stdout", "stderr")


async def test_busy_host_does_not_make_an_assert_be_missed(dap, busy_host):
    await dap.start({"program": busy_host, "args": ["dlopen", "fail"]})
    await dap.halt()
    assert "assert() in device code failed" in await explanation(dap)


@pytest.fixture(scope="module")
def busy_assert(build):
    return build("nvcc", "busy_assert.cu", "-arch=native", "-lineinfo")


@pytest.mark.parametrize("chore", ["signal", "system"])
@pytest.mark.parametrize(("milliseconds", "blocking"), [(20, False), (5200, True)])
async def test_an_assert_stops_when_the_host_no_longer_waits(
    dap, busy_assert, chore, milliseconds, blocking
):
    arguments = [chore, str(milliseconds)]
    await dap.start({"program": busy_assert, "args": arguments, "launchBlocking": blocking})
    assert await dap.halt() == Marked("busy_assert.cu").fails
    assert "assert() in device code failed" in await explanation(dap)
    assert await dap.finish() == 137


async def test_api_error_filter(dap, grid):
    await dap.request("setExceptionBreakpoints", {"filters": ["apiErrors"]})
    await dap.start({"program": grid, "args": ["api"]})
    await dap.halt()
    assert "cudaMalloc failed with cudaErrorMemoryAllocation" in await explanation(dap)
    assert (dap.stack[-1]["name"], dap.stack[-1]["line"]) == ("main", GRID.api)


async def test_api_errors_pass_without_the_filter(dap, grid):
    await dap.start({"program": grid, "args": ["api"]})
    assert await dap.exit_code() == 0


async def test_kernel_launch_filter(dap, grid):
    await dap.request("setExceptionBreakpoints", {"filters": ["kernelLaunch"]})
    await dap.start({"program": grid})
    assert (await dap.halt(), dap.stop["reason"]) == (GRID.first, "kernel launch")
    await dap.request("setExceptionBreakpoints", {"filters": []})
    assert await dap.finish() == 0


@pytest.mark.gpu
async def test_unloadable_back_end_is_one_message_and_no_hang(dap, grid, tmp_path, adapter_env):
    (tmp_path / "libcudadebugger.so.1").write_text("not a library")
    libraries = f"{tmp_path}:{adapter_env.get('LD_LIBRARY_PATH', '')}"
    await dap.start({"program": grid, "env": {"LD_LIBRARY_PATH": libraries}})
    with pytest.raises(UserError, match="ended without stopping"):
        await dap.stopped()
    assert dap.output("important").count("cannot load its debugger back end") == 1


@pytest.mark.gpu
def test_doctor_proves_the_set_up(adapter_env):
    command = [sys.executable, "-m", "dap_cuda", "doctor", "--json"]
    done = subprocess.run(command, env=adapter_env, capture_output=True, text=True, timeout=120)
    assert json.loads(done.stdout)["ok"], done.stdout
    assert done.returncode == 0


@pytest.mark.gpu
def test_demo_runs_live(adapter_env):
    command = [sys.executable, "-m", "dap_cuda", "demo"]
    done = subprocess.run(command, env=adapter_env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "live on the GPU" in done.stdout
    assert "weight = 3.5" in done.stdout
    assert "float value = *source;" in done.stdout

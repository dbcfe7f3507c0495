"""Signals, `terminate` and "noDebug" while the GPU is in use."""

import os
import signal
import stat
import subprocess
import sys
import time

import pytest

from tests.support import Marked, reported

SIGNALLED = Marked("signalled.cu")


@pytest.fixture(scope="module")
def signalled(build):
    return build("nvcc", "signalled.cu", "-arch=native", "-g", "-G")


@pytest.mark.gpu
@pytest.mark.parametrize("whom", ["command", "group"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_signal_reaches_its_handler_while_a_kernel_runs(adapter_env, signalled, number, whom):
    with subprocess.Popen(
        [sys.executable, "-m", "dap_cuda", "run", "--", signalled],
        env=adapter_env | {"CUDA_LAUNCH_BLOCKING": "0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tool:
        assert tool.stdout.readline() == "spinning\n"
        # dap-cuda shields the driver's debug agent a moment after its start.
        time.sleep(1)
        os.kill(tool.pid if whom == "command" else -tool.pid, number)
        try:
            output, errors = tool.communicate(timeout=60)
        finally:
            tool.kill()
    assert output == f"signal {number:d} x1, cudaSuccess\n", errors
    assert (f"signalled.cu:{SIGNALLED.spin}" in errors) == (number == signal.SIGINT)


@pytest.mark.recorded
@pytest.mark.parametrize("lines", [[], [SIGNALLED.spin]], ids=["running", "at a GPU stop"])
async def test_terminate_runs_the_handler(dap, signalled, lines):
    await dap.start({"program": signalled, "launchBlocking": False}, {SIGNALLED.path: lines})
    await (dap.halt() if lines else dap.printed("spinning"))
    await dap.request("terminate")
    assert await dap.exit_code() == 0
    assert dap.output("stdout").endswith("signal 15 x1, cudaSuccess\n")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("mode", "error"), [("fault", "cudaErrorIllegalAddress"), ("assert", "cudaErrorAssert")]
)
async def test_no_debug_leaves_a_fault_to_the_program(dap, signalled, mode, error):
    await dap.start({"program": signalled, "args": [mode], "noDebug": True})
    assert await dap.exit_code() == 1
    assert dap.output("stdout").endswith(f"{error}\n")


@pytest.mark.gpu
def test_dump_is_private(adapter_env, signalled, tmp_path):
    _, report = reported(adapter_env, "run", "--dump", tmp_path / "dump", "--", signalled, "fault")
    written = [tmp_path / "dump", *(tmp_path / "dump").rglob("*")]
    assert report["stops"][0]["dump"] in map(str, written)
    assert {stat.S_IMODE(each.stat().st_mode) for each in written} == {0o600, 0o700}

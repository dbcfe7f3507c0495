"""`dap-cuda watch` with the real driver."""

import signal
import sys

import pytest

from tests.jobs.support import WATCH, finish, read_until, started
from tests.support import Marked, needs, reported

pytestmark = [pytest.mark.gpu, needs("torch"), needs("cupy")]
JOB, NATIVE = Marked("jobs/on_gpu.py"), Marked("jobs/last_kernel.cu")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
ALONE_OR_TWO = pytest.mark.parametrize("launcher", [[], TORCHRUN], ids=["alone", "torchrun"])


@pytest.fixture
def adapter_env(adapter_env, tmp_path):
    return adapter_env | {"DAP_CUDA_LOG": str(tmp_path / "traffic.log")}


@ALONE_OR_TWO
@pytest.mark.parametrize(("mode", "line"), [("assert", JOB.embeds), ("overrun", JOB.overruns)])
def test_a_fault_is_on_its_line(adapter_env, tmp_path, launcher, mode, line):
    words = sys.executable, *launcher, JOB.path, mode
    status, report = reported(adapter_env, "watch", *words, cwd=tmp_path)
    stop = report["stops"][0]
    assert (status, report["outcome"]) == (1, "faulted")
    assert report["exitCode"] != 0
    assert (stop["place"]["path"], stop["place"]["line"]) == (JOB.path, line)
    assert report["failedFirst"] == [1 if launcher else 0]
    (opened,) = reported(adapter_env, "core", stop["dump"])[1]["stops"]
    assert (opened["title"], opened["focus"]) == (stop["title"], stop["focus"])


@pytest.fixture(scope="module")
def native(build):
    return build("nvcc", "jobs/last_kernel.cu", "-arch=native", "-lineinfo")


@pytest.mark.parametrize("ending", ["return", "thread", "reset"])
def test_the_last_kernel_of_a_program_that_is_not_python(adapter_env, tmp_path, native, ending):
    words = "watch", "--timeout=20", "--", native, ending
    status, report = reported(adapter_env, *words, "clean", cwd=tmp_path)
    assert (status, report["stops"]) == (0, [])
    status, report = reported(adapter_env, *words, cwd=tmp_path)
    assert (status, report["outcome"]) == (1, "faulted")
    assert report["stops"][0]["place"]["line"] == NATIVE.overruns


def test_a_reset_after_a_late_fault_does_not_hang_in_the_debugger(adapter_env, tmp_path, native):
    _, report = reported(adapter_env, "run", "--timeout=20", "--", native, "reset", cwd=tmp_path)
    # cuda-gdb may lose the fault itself.
    assert report["outcome"] in ("exited", "faulted")


@ALONE_OR_TWO
def test_a_hang_is_on_its_line(adapter_env, tmp_path, launcher):
    words = "--stall", 10, sys.executable, *launcher, JOB.path, "hang"
    with started(adapter_env, *WATCH, *words, cwd=tmp_path) as job:
        read_until(job.stdout, "ready")
        assert f"on_gpu.py:{JOB.spins}" in read_until(job.stderr, "The job runs on")
        assert job.poll() is None


@pytest.mark.parametrize(("token", "status", "output"), [(7, 0, "4.0\n"), (8, 1, "")])
def test_a_look_changes_neither_a_result_nor_a_fault(adapter_env, tmp_path, token, status, output):
    words = "--signal", "USR2", sys.executable, JOB.path, "slow"
    with started(adapter_env, *WATCH, *words, cwd=tmp_path) as job:
        read_until(job.stdout, "launched")
        job.send_signal(signal.SIGUSR2)
        assert f"on_gpu.py:{JOB.spins}" in read_until(job.stderr, "The job runs on")
        *ending, errors = finish(job, f"{token}\n")
    print(errors)
    assert ending == [status, output]
    assert (f"on_gpu.py:{JOB.indexes}" in errors) == bool(status)

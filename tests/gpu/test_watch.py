"""`dap-cuda watch` with the real driver."""

import signal
import sys

import pytest

from tests.jobs.support import WATCH, finish, read_until, started
from tests.support import Marked, needs, reported

pytestmark = [pytest.mark.gpu, needs("torch"), needs("cupy")]
JOB = Marked("jobs/on_gpu.py")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
ALONE_OR_TWO = pytest.mark.parametrize("launcher", [[], TORCHRUN], ids=["alone", "torchrun"])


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
    assert reported(adapter_env, "core", stop["dump"])[1]["stops"][0]["focus"] == stop["focus"]


@ALONE_OR_TWO
def test_a_hang_is_on_its_line(adapter_env, tmp_path, launcher):
    words = "--stall", 10, sys.executable, *launcher, JOB.path, "hang"
    with started(adapter_env, *WATCH, *words, cwd=tmp_path) as job:
        read_until(job.stdout, "ready")
        read_until(job.stderr, f"on_gpu.py:{JOB.spins}")
        read_until(job.stderr, "The job runs on")
        assert job.poll() is None


def test_neither_a_look_nor_an_attach_harms_the_job(adapter_env, tmp_path):
    words = "--signal", "USR2", sys.executable, JOB.path, "good"
    with started(adapter_env, *WATCH, *words, cwd=tmp_path) as job:
        read_until(job.stdout, "ready")
        job.send_signal(signal.SIGUSR2)
        assert "Last launches" in read_until(job.stderr, "The job runs on")
        pid = reported(adapter_env, "report", tmp_path)[1]["stops"][0]["pid"]
        assert reported(adapter_env, "attach", pid)[1]["outcome"] == "detached"
        assert finish(job, "\n")[:2] == (0, "32.0\n")

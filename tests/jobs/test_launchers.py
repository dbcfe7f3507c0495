"""Real launchers run CPU ranks, of which rank 2 is the odd one. Each has a network of its own."""

import contextlib
import subprocess
import sys
import tempfile

import psutil

from tests.host.remote import private_network, require
from tests.jobs.slurm import slurm
from tests.jobs.support import WATCH, finish, look_until, places, read_until, started, until
from tests.support import Marked, needs, no_run_folder, reported

TRAIN, RANKS, MPI, RAY = (
    Marked(f"jobs/{name}.py") for name in ("train", "ranks", "with_mpi", "with_ray")
)


@needs("mpi4py")
def test_mpirun(adapter_env, tmp_path):
    mpirun = [require("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 4]
    words = [*mpirun, "--mca", "mpi_yield_when_idle", 1, sys.executable, MPI.path]
    with (
        private_network() as inside,
        started(adapter_env, *inside, *WATCH, "--out", tmp_path / "out", *words) as job,
    ):
        read_until(job.stdout, "ready", 4)
        expected = [([2], MPI.sleeps), ([0, 1, 3], MPI.reduces)]
        report = look_until(adapter_env, tmp_path / "out", expected)
    assert report["summary"] == [
        f"Ranks 0-1, 3 wait in allreduce at with_mpi.py:{MPI.reduces}; "
        f"rank 2 is at with_mpi.py:{MPI.sleeps}."
    ]


def test_torchrun_on_two_hosts(adapter_env, tmp_path, torch_python):
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(private_network())
        hosts = [first, stack.enter_context(private_network(first))]
        other = hosts[1][1].removeprefix("--target=")
        link = ["ip", "link", "add", "name", "net0", "type", "veth", "peer", "name", "net1"]
        subprocess.run([*first, *link, "netns", other], check=True)
        jobs = []
        for node, inside in enumerate(hosts):
            address = ["ip", "address", "add", f"10.0.0.{node + 1}/24", "dev", f"net{node}"]
            subprocess.run([*inside, *address], check=True)
            subprocess.run([*inside, "ip", "link", "set", f"net{node}", "up"], check=True)
            words = [
                torch_python,
                "-m",
                "torch.distributed.run",
                "--nnodes=2",
                f"--node-rank={node}",
            ]
            words += [f"--nproc-per-node={2 - node}", "--master-addr=10.0.0.1", TRAIN.path, "hang"]
            env = adapter_env | {"GLOO_SOCKET_IFNAME": f"net{node}", "OMP_NUM_THREADS": "1"}
            # No name server can be reached, and none is to be waited for.
            env |= {"RES_OPTIONS": "attempts:0"}
            # They share no disk.
            watch = [*WATCH, "--out", tmp_path / f"host{node}"]
            errors = stack.enter_context((tmp_path / f"errors{node}").open("w"))
            jobs.append(stack.enter_context(started(env, *inside, *watch, *words, stderr=errors)))
        read_until(jobs[1].stdout, "hanging")
        expected = [([2], TRAIN.sleeps), ([0, 1], TRAIN.reduces)]
        stuck, recorded = look_until(adapter_env, tmp_path, expected)["summary"]
        assert stuck == (
            f"Ranks 0-1 wait in all_reduce at train.py:{TRAIN.reduces}; "
            f"rank 2 is at train.py:{TRAIN.sleeps}."
        )
        assert recorded == (
            "In collective 4 of process group 0, ranks 0-1 entered all_reduce; rank 2 never came."
        )

        # As the system does when memory runs out. Each host sees one of its own fail first.
        family = psutil.Process(jobs[1].pid).children(recursive=True)
        next(each for each in family if each.environ().get("RANK") == "2").kill()
        assert [finish(each)[0] for each in jobs] == [1, 1]
    status, report = reported(adapter_env, "report", tmp_path)
    assert (status, report["failedFirst"], places(report)) == (1, [2], expected)
    assert "SIGKILL" in report["summary"][0]


@needs("ray")
def test_ray(adapter_env, tmp_path):
    env = adapter_env | {"RAY_USAGE_STATS_ENABLED": "0", "RES_OPTIONS": "attempts:0"}
    with (
        # Its sockets need a short path.
        tempfile.TemporaryDirectory(dir="/tmp") as short,
        private_network() as inside,
        started(env, *inside, sys.executable, RAY.path, tmp_path / "out", short) as job,
    ):
        read_until(job.stdout, "ready")
        look_until(adapter_env, tmp_path / "out", [([2], RAY.odd), ([0, 1], RAY.others)])
        assert finish(job, "\n")[0] == 0
    until(lambda: no_run_folder(adapter_env))


def test_slurm(adapter_env, tmp_path):
    out = tmp_path / "out"
    words = [*WATCH, "--out", out, "--signal", "USR2", sys.executable, RANKS.path, "raise"]
    with (
        slurm(adapter_env) as (inside, env),
        started(env, *inside, "srun", "-n3", "--kill-on-bad-exit", *words) as job,
    ):
        read_until(job.stdout, "ready", 3)
        subprocess.run([*inside, "scancel", "--signal=USR2", "1"], env=env, check=True)
        assert "dap-cuda report" in read_until(job.stderr, "For the whole job")
        until(lambda: ([0, 1], RANKS.waits) in places(reported(adapter_env, "report", out)[1]))
        assert finish(job, "\n")[0] != 0
    status, report = reported(adapter_env, "report", out)
    assert (status, report["failedFirst"]) == (1, [2])
    assert places(report) == [([2], RANKS.raises), ([0, 1], RANKS.waits)]

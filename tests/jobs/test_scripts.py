"""Jobs as people write them: wrappers, helpers, retries, and exceptions that are caught."""

import contextlib
import os
import shutil
import signal
import sys

import psutil
import pytest

from tests.host.remote import private_network, require
from tests.jobs.support import (
    WATCH,
    finish,
    look_until,
    places,
    read_until,
    started,
    until,
    watcher_of,
)
from tests.support import HOST, Marked, command_line, needs, reported

RANKS, HABITS = Marked("jobs/ranks.py"), Marked("jobs/habits.py")
WAYS_OUT = Marked("jobs/ways_out.py")
CAUGHT = "with contextlib.suppress(SystemExit): sys.exit(3)"
BY_STATUS = "Rank 1 failed first: exited with status 3."
AS_TASK = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1", "SLURM_JOB_ID": "7"}
RANK_2 = {"RANK": "2", "WORLD_SIZE": "3"}


def only_run(env, out):
    """Its report."""
    assert len(os.listdir(out)) == 1
    return reported(env, "report", out)


def test_a_launcher_of_the_users_own_is_no_rank(adapter_env, tmp_path):
    code = (
        "import os, subprocess, sys\n"
        "ranks = [subprocess.Popen([sys.executable, sys.argv[1], 'raise'],"
        " env=os.environ | {'RANK': str(at), 'WORLD_SIZE': '3'}) for at in range(3)]\n"
        "ranks[2].wait(); [(each.terminate(), each.wait()) for each in ranks]; sys.exit(1)"
    )
    env = adapter_env | {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    with started(env, *WATCH, sys.executable, "-c", code, RANKS.path, cwd=tmp_path) as job:
        read_until(job.stdout, "ready", 3)
        status, _, errors = finish(job, "\n")
    assert status == 1
    assert f"Rank 2 failed first at ranks.py:{RANKS.raises}: ValueError: bad batch." in errors
    assert f"Ranks 0-1 were at ranks.py:{RANKS.waits}." in errors
    assert len(os.listdir(tmp_path / "dap-cuda-watch")) == 1


def ranks_of(script):
    """A launcher that runs a shell script as each of two ranks."""
    return (
        "bash",
        "-c",
        f"for RANK in 0 1; do RANK=$RANK WORLD_SIZE=2 bash -c '{script}' & done; wait",
    )


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("pass", None),
        ("1 / 0", "Rank 1 failed first at step.py:2: ZeroDivisionError: division by zero."),
        ("sys.exit(3)", "Rank 1 failed first: exited with status 3."),
        ("os._exit(4)", "Rank 1 failed first: exited with status 4."),
    ],
)
def test_the_other_steps_of_a_ranks_script_hide_nothing(adapter_env, tmp_path, step, said):
    (tmp_path / "step.py").write_text(f"import os, sys\nif os.environ['RANK'] == '1': {step}\n")
    other = f"{sys.executable} -c pass"
    words = ranks_of(f"{other}; {sys.executable} step.py; {other}; true")
    assert command_line(adapter_env, "watch", *words, cwd=tmp_path).returncode == 0
    status, report = reported(adapter_env, "report", tmp_path)
    assert (status, report["messages"]) == (int(bool(said)), [])
    assert report["summary"][0] == (said or "Ranks 0-1: exited with status 0.")


@pytest.mark.parametrize("helper", [["sleep", "2"], [sys.executable, "-c", "pass"]])
def test_the_helper_of_a_rank_that_sets_its_own_port_is_no_rank(adapter_env, tmp_path, helper):
    (tmp_path / "job.py").write_text(
        "import os, subprocess, sys\n"
        "os.environ['MASTER_PORT'] = '29500'\n"
        "subprocess.run(sys.argv[1:])\n"
        "raise ValueError('bad batch')\n"
    )
    env = adapter_env | {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    command_line(env, "watch", "--out", "out", sys.executable, "job.py", *helper, cwd=tmp_path)
    status, report = reported(adapter_env, "report", tmp_path / "out")
    assert (status, report["failedFirst"], places(report)) == (1, [0], [([0], 4)])
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_an_exception_in_a_forked_worker(adapter_env, tmp_path):
    (tmp_path / "job.py").write_text(
        "import multiprocessing, sys, dap_cuda\n"
        "def work(rank):\n"
        "    dap_cuda.watch(rank=rank, size=2)\n"
        "    assert rank == 0\n"
        "fork = multiprocessing.get_context('fork')\n"
        "for each in [fork.Process(target=work, args=[at]) for at in (0, 1)]: each.start()\n"
    )
    with started(adapter_env, sys.executable, "job.py", cwd=tmp_path) as job:
        finish(job)
    _, report = reported(adapter_env, "report", tmp_path)
    assert report["summary"] == [
        "Rank 1 failed first: exited with status 1.",
        "Rank 0: exited with status 0.",
    ]


@pytest.mark.parametrize(
    "starts",
    [
        "export MASTER_PORT=29500; {python} job.py",
        "sleep 1; RANK=0 WORLD_SIZE=1 MASTER_PORT=29500 {python} job.py | cat",
    ],
)
def test_a_wrapper_and_its_other_children_are_no_second_job(adapter_env, tmp_path, starts):
    (tmp_path / "job.py").write_text("import time\ntime.sleep(1.5)\n1 / 0\n")
    script = f"{starts.format(python=sys.executable)}; sleep 1; {sys.executable} -c pass; exit 1"
    command_line(adapter_env | AS_TASK, "watch", "--out", "out", "bash", "-c", script, cwd=tmp_path)
    status, report = only_run(adapter_env, tmp_path / "out")
    assert (status, report["failedFirst"], places(report)) == (1, [0], [([0], 3)])


@pytest.mark.parametrize(
    ("leaves", "said"),
    [
        ("sys.exit(1)", "Rank 1 failed first at step.py:3: ZeroDivisionError: division by zero."),
        ("exit('failed')", "Rank 1 failed first at step.py:3: ZeroDivisionError"),
        ("os._exit(2)", "Rank 1 failed first at step.py:3: ZeroDivisionError"),
        ("sys.exit(0)", "Ranks 0-1: exited with status 0."),
        (CAUGHT, "Ranks 0-1: exited with status 0."),
        ("as_click_does()", "Rank 1 failed first at step.py:3: ZeroDivisionError"),
        *(
            (f"signal.signal(10, {handler}); signal.raise_signal(10)", BY_STATUS)
            for handler in ("lambda *_: sys.exit(3)", "partial(once, 3)", "forgetful")
        ),
        (
            "(e := Thread(target=sys.exit, args=[3])).start(); e.join(); raise SystemExit(3)",
            BY_STATUS,
        ),
        (f"{CAUGHT}\n    raise SystemExit(3)", BY_STATUS),
        (f"{CAUGHT}\n    signal.raise_signal(9)", "Rank 1 failed first: ended with no trace"),
        ("atexit.register(os._exit, 3); sys.exit(1)", BY_STATUS),
        (
            "atexit.register(signal.raise_signal, 9); sys.exit(1)",
            "Rank 1 failed first at step.py:3: ZeroDivisionError",
        ),
        (
            "parse('--steps=many')",
            f"Rank 1 failed first at ways_out.py:{WAYS_OUT.parses}: ArgumentError",
        ),
    ],
)
def test_an_exception_is_the_cause_of_the_exit_that_handles_it(adapter_env, tmp_path, leaves, said):
    (tmp_path / "step.py").write_text(
        "import atexit, contextlib, os, signal, sys; from functools import partial; "
        "from threading import Thread; from ways_out import *\n"
        "try:\n"
        "    1 / (os.environ['RANK'] == '0')\n"
        "except Exception:\n"
        f"    {leaves}\n"
    )
    shutil.copy(WAYS_OUT.path, tmp_path)
    words = ranks_of(f"{sys.executable} step.py; true")
    command_line(adapter_env, "watch", "--out", "out", *words, cwd=tmp_path)
    assert only_run(adapter_env, tmp_path / "out")[1]["summary"][0].startswith(said)


def test_a_death_is_not_placed_where_an_earlier_look_saw_the_rank(adapter_env, tmp_path):
    out = tmp_path / "out"
    with started(adapter_env | RANK_2, *WATCH, "--out", out, sys.executable, RANKS.path) as job:
        read_until(job.stdout, "ready")
        report = look_until(adapter_env, out, [([2], RANKS.loads)])
        psutil.Process(report["stops"][0]["pid"]).send_signal(signal.SIGKILL)
        finish(job)
    (out / os.listdir(out)[0] / "ranks/0.json").write_text(
        '{"version": 1, "rank": 0, "size": 3, "host": "other", "pid": 1}'
    )
    _, report = only_run(adapter_env, out)
    assert report["summary"][0] == "Rank 2 failed first: killed by SIGKILL."
    assert report["groups"][0]["state"].endswith("its stack is from an earlier look")


@pytest.mark.parametrize("odd", [0, 1])
@pytest.mark.parametrize(
    ("ends", "said"),
    [
        ("os.abort()", "Rank {} failed first at step.py:6: Signal SIGABRT."),
        ("sys.exit(3)", "Rank {} failed first: exited with status 3."),
        ("os.kill(os.getpid(), 9)", "Ranks 0-1 failed, in no known order."),
    ],
)
def test_ranks_that_end_between_two_polls(adapter_env, tmp_path, odd, ends, said):
    (tmp_path / "step.py").write_text(
        "import os, sys, time\n"
        "rank = int(os.environ['RANK'])\n"
        "os.write(1, b'ready\\n')\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        f"if rank != {odd}: os.kill(os.getpid(), [9, 9, 15][rank])\n"
        f"{ends}\n"
    )
    script = f"for R in 0 1 2; do RANK=$R WORLD_SIZE=3 {sys.executable} step.py & done; wait"
    words = *WATCH, "--out=out", "bash", "-c", f"{script}; touch ended"
    with started(adapter_env, *words, cwd=tmp_path) as job:
        read_until(job.stdout, "ready", 3)
        until(lambda: len(list(tmp_path.glob("out/*/ranks/?.json"))) == 3)
        (watcher := watcher_of(job)).suspend()
        try:
            (tmp_path / "go").touch()
            until(lambda: (tmp_path / "ended").exists())
        finally:
            watcher.resume()
        finish(job)
    assert only_run(adapter_env, tmp_path / "out")[1]["summary"][0].startswith(said.format(odd))


def test_a_failure_stays_earlier_when_one_before_it_is_got_over(
    adapter_env, tmp_path, torch_python
):
    def rank(number, script):
        env = adapter_env | {"RANK": str(number), "WORLD_SIZE": "2", "PY": str(torch_python)}
        return started(env, *WATCH, "--out=out", "bash", "-c", script, cwd=tmp_path)

    def record():
        return "".join(each.read_text() for each in tmp_path.glob("out/*/ranks/0.json"))

    # Like NCCL's, this backend does not wait for the other ranks at the start.
    (tmp_path / "joins.py").write_text(
        "import os, torch\n"
        "from torch.testing._internal.distributed.fake_pg import FakeStore\n"
        "torch.distributed.init_process_group('fake', rank=0, world_size=2, store=FakeStore())\n"
        "os.kill(os.getpid(), 9)\n"
    )
    with rank(0, "$PY -c 'import missing'; read; $PY joins.py; true") as late:
        until(lambda: "ModuleNotFoundError" in record())
        with rank(1, "$PY -c '1 / 0'") as odd:
            finish(odd)
        finish(late, "\n")
    assert "no trace" in record()
    assert only_run(adapter_env, tmp_path / "out")[1]["failedFirst"] == [1]


def test_a_retry_is_not_mixed_with_an_attempt_that_lacked_a_rank(adapter_env, tmp_path):
    def rank(number, *words):
        env = adapter_env | {"RANK": str(number), "WORLD_SIZE": "3"}
        return started(env, *WATCH, "--out", tmp_path, sys.executable, *words)

    with rank(0, "-c", "raise SystemExit(5)") as first:
        finish(first)
    with rank(2, RANKS.path, "raise") as early:
        until(lambda: list(tmp_path.glob("*-1/ranks/2.json")))
        with rank(0, RANKS.path):
            until(lambda: list(tmp_path.glob("*-2/ranks/0.json")))
            finish(early, "\n")
    _, report = reported(adapter_env, "report", tmp_path)
    assert (report["failedFirst"], report["missingRanks"]) == ([2], [1])
    assert not list(tmp_path.glob("*-1/ranks/2.json"))


@contextlib.contextmanager
def with_gloo(env, out, *words):
    env = env | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "RES_OPTIONS": "attempts:0"}
    with private_network() as inside, started(env, *inside, *WATCH, "--out", out, *words) as job:
        yield job


def test_a_rank_that_starts_the_other_whose_loader_fails(adapter_env, tmp_path, torch_python):
    with with_gloo(adapter_env, tmp_path / "out", torch_python, HABITS.path, "lightning") as job:
        assert finish(job)[0] == 1
    _, report = only_run(adapter_env, tmp_path / "out")
    assert report["summary"][:2] == [
        f"Rank 1 failed first at habits.py:{HABITS.raises}: "
        "KeyError: 'label', in DataLoader worker process 0.",
        f"Rank 0 waited in all_reduce at habits.py:{HABITS.reduces}.",
    ]


def test_a_failure_that_the_script_gets_over_is_none(adapter_env, tmp_path, torch_python):
    probe = f'[ $RANK = 1 ] || {torch_python} -c "import time; time.sleep(1); import missing"'
    words = ranks_of(f"{probe}; {torch_python} {HABITS.path} healthy; true")
    with with_gloo(adapter_env, tmp_path / "out", *words) as job:
        status, _, errors = finish(job)
    assert (status, "ModuleNotFoundError" in errors) == (0, True)
    status, report = only_run(adapter_env, tmp_path / "out")
    assert (status, report["summary"]) == (0, ["Ranks 0-1: exited with status 0."])


def test_a_rank_keeps_its_number_in_a_group_of_its_own(adapter_env, tmp_path, torch_python):
    words = ranks_of(f"{torch_python} {HABITS.path} evaluates")
    with with_gloo(adapter_env, tmp_path / "out", *words) as job:
        finish(job)
    _, report = only_run(adapter_env, tmp_path / "out")
    assert (report["failedFirst"], report["missingRanks"]) == ([1], [])
    assert f"at habits.py:{HABITS.evaluates}: ValueError" in report["summary"][0]


@pytest.mark.parametrize(
    ("after", "said"),
    [
        ("exit 3", "exited with status 3"),
        ("kill -SEGV $$", "got SIGSEGV"),
        ("{python} after.py 0; exit $?", "exited with status 1, after ZeroDivisionError"),
        ("{python} after.py 0; {python} -c pass; exit 3", "exited with status 3."),
        ("{python} after.py 1; true", "timed out at after.py:2."),
    ],
)
def test_a_job_that_fails_after_its_ranks_is_not_healthy(adapter_env, tmp_path, after, said):
    (tmp_path / "after.py").write_text("import sys, time\ntime.sleep(600 / int(sys.argv[1]))\n")
    *shell, ranks = ranks_of(f"{sys.executable} -c pass")
    words = *shell, f"{ranks}; {after.format(python=sys.executable)}"
    options = ["--out=out", *["--timeout=8"] * ("timed" in said)]
    assert command_line(adapter_env, "watch", *options, *words, cwd=tmp_path).returncode == 1
    status, report = only_run(adapter_env, tmp_path / "out")
    assert (status, report["failedFirst"]) == (1, [])
    assert report["summary"][0].startswith(
        f"Ranks 0-1: exited with status 0, and then the job {said}"
    )


def test_a_rank_is_first_though_the_other_hosts_launcher_fails_too(adapter_env, tmp_path):
    for rank, status in ((1, 3), (0, 0)):
        script = f"RANK={rank} WORLD_SIZE=2 {sys.executable} -c 'exit({status})'; exit 1"
        command_line(adapter_env, "watch", "--out", tmp_path / "out", "bash", "-c", script)
    assert only_run(adapter_env, tmp_path / "out")[1]["summary"][0] == BY_STATUS


@pytest.mark.parametrize("before", ["true", f"{sys.executable} -c pass"])
def test_a_look_finds_the_program_that_a_script_runs(adapter_env, host, tmp_path, before):
    (script := tmp_path / "wrap.sh").write_text(f"#!/bin/bash\n{before}\n{host} spin\ntrue\n")
    script.chmod(0o700)
    words = "--timeout=5", "--kill-after=1", script
    _, report = reported(adapter_env | AS_TASK, "watch", *words, cwd=tmp_path)
    assert report["groups"][0]["frames"][0]["path"] == HOST.path


def with_mpi(env, tmp_path, script, *options):
    """The report on two ranks that each run the script."""
    mpirun = require("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 2
    words = *WATCH, "--out=out", *options, *mpirun, "bash", "-c", script
    with private_network() as inside, started(env, *inside, *words, cwd=tmp_path) as job:
        read_until(job.stderr, "The job runs on") if options else finish(job)
    return only_run(env, tmp_path / "out")[1]


@needs("mpi4py")
@pytest.mark.parametrize("before", ["-c 'import missing';", "monitor.py $$ & sleep 1;"])
@pytest.mark.parametrize("runs", ["exec {}", "{}; exit $?"])
def test_the_process_that_mpi_knows_is_the_rank(adapter_env, tmp_path, before, runs):
    (tmp_path / "monitor.py").write_text(
        "import os, sys, time\nwhile os.getppid() == int(sys.argv[1]): time.sleep(0.02)\n"
    )
    (tmp_path / "job.py").write_text(
        "import ctypes\nfrom mpi4py import MPI\n"
        "if MPI.COMM_WORLD.rank: ctypes.string_at(0)\nMPI.COMM_WORLD.barrier()\n"
    )
    script = f"{sys.executable} {before} " + runs.format(f"{sys.executable} job.py")
    report = with_mpi(adapter_env, tmp_path, script)
    assert report["summary"][0] == "Rank 1 failed first at job.py:3: Signal SIGSEGV."


@needs("mpi4py")
def test_a_failing_exit_that_waits_in_mpi_finalize(adapter_env, tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys\nfrom mpi4py import MPI\n"
        "if MPI.COMM_WORLD.rank: sys.exit(3)\nMPI.COMM_WORLD.barrier()\n"
    )
    report = with_mpi(adapter_env, tmp_path, f"{sys.executable} job.py", "--stall=5")
    assert report["summary"][0] == BY_STATUS

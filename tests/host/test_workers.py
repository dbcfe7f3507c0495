"""Child debug sessions, for workers that real launchers start."""

import json
import sys
from pathlib import Path

import pytest

from tests.family import Family
from tests.host.remote import require
from tests.support import (
    TAG,
    Marked,
    eventually,
    has_ended,
    needs_nvim_dap,
    no_run_folder,
    nvrtc_caller,
    python_config,
    reported,
    run_nvim,
    tagged_processes,
)

JOB = Marked("job.py")
NOTICE = "not being debugged"
MPI = ["--allow-run-as-root", "--oversubscribe", "-n", "2"]


def job_config(how):
    if how == "mpirun":
        return {"program": require("mpirun"), "args": [*MPI, sys.executable, JOB.path, "worker"]}
    return python_config(JOB, how)


def results(client):
    return sorted(line for line in client.output("stdout").splitlines() if line.startswith("rank"))


@pytest.mark.parametrize("how", ["fork", "spawn", "forkserver", "ranks", "mpirun"])
async def test_each_gpu_worker_is_caught_before_its_first_compile(family, how):
    await family.start(job_config(how), {JOB.path: [JOB.kernel]})
    assert await family.exit_code() == 0
    assert sorted(family.asked) == ["rank 0", "rank 1"]
    assert results(family) == ["rank 0 debug 10", "rank 1 debug 11"]
    for name in family.asked:
        worker = await family.worker(name)
        assert await worker.exit_code() == 0
        assert worker.named("loadedSource")
    assert "never bound" not in family.output("console")


@pytest.mark.parametrize("how", ["fork", "spawn", "forkserver", "ranks", "mpirun"])
async def test_python_breakpoints_stop_each_worker_apart(family, how):
    await family.start(job_config(how) | {"ranks": [0, 1]}, {JOB.path: [JOB.before, JOB.after]})
    workers = [await family.worker(f"rank {rank}") for rank in range(2)]
    for worker in workers:
        assert await worker.halt() == JOB.before
    for rank, worker in enumerate(workers):
        assert await worker.value("rank") == str(rank)
        assert await worker.go() == JOB.after
        await worker.console(f"before = {rank + 50}")
        assert await worker.finish() == 0
    assert await family.exit_code() == 0
    assert results(family) == ["rank 0 debug 50", "rank 1 debug 51"]
    assert not family.named("stopped")


async def test_ranks_chooses_the_workers(family):
    await family.start(job_config("spawn") | {"ranks": [1, 7]}, {JOB.path: [JOB.kernel]})
    assert await family.exit_code() == 0
    assert family.asked == ["rank 1"]
    assert results(family) == ["rank 0 plain 10", "rank 1 debug 11"]
    assert "No worker of rank 7" in family.output("console")


async def test_native_workers_of_mpirun(family, build):
    caller = nvrtc_caller(build)
    source = Marked("calls_nvrtc.cpp")
    config = caller | {
        "program": require("mpirun"),
        "args": [*MPI, caller["program"], *caller["args"]],
    }
    await family.start(config, {source.path: [source.host]})
    workers = [await family.worker(f"rank {rank}") for rank in range(2)]
    for rank, worker in enumerate(workers):
        assert await worker.halt() == source.host
        assert (await worker.console('(char*)getenv("OMPI_COMM_WORLD_RANK")')).endswith(f'"{rank}"')
    for worker in workers:
        assert await worker.finish() == 0
        assert worker.named("loadedSource")
    assert await family.exit_code() == 0


async def test_a_worker_that_is_let_go_runs_on(family):
    await family.start(job_config("ranks"), {JOB.path: [JOB.after]})
    first, second = [await family.worker(f"rank {rank}") for rank in range(2)]
    await first.halt()
    await second.halt()
    await first.request("disconnect")
    await family.printed("rank 0 debug")
    await second.request("disconnect")
    assert await family.exit_code() == 0


async def test_restart_in_a_worker_restarts_the_job(family):
    await family.start(job_config("ranks"), {JOB.path: [JOB.after]})
    old = [await family.worker(f"rank {rank}") for rank in range(2)]
    for worker in old:
        await worker.halt()
    family.workers.clear()
    await old[1].request("restart")
    for worker in old:
        await worker.event("terminated")
        await eventually(lambda worker=worker: has_ended(worker.config["processId"]))
    assert results(family) == []
    for worker in [await family.worker(f"rank {rank}") for rank in range(2)]:
        assert await worker.halt() == JOB.after
    assert len(family.named("process")) == 2
    assert not family.named("terminated")


@pytest.mark.parametrize("ending", ["disconnect", "death"])
async def test_ending_the_parent_ends_every_worker(adapter_env, tmp_path, ending):
    async with Family(adapter_env, tmp_path / "log") as family:
        await family.start(job_config("spawn") | {"ranks": [0, 1]}, {JOB.path: [JOB.after]})
        workers = [await family.worker(f"rank {rank}") for rank in range(2)]
        for worker in workers:
            await worker.halt()
        if ending == "death":
            family.process.kill()
        else:
            await family.request("disconnect")
        for worker in workers:
            await worker.event("terminated")
            await eventually(lambda worker=worker: has_ended(worker.config["processId"]))
            assert not worker.output("important")
        assert results(family) == []
    await eventually(lambda: no_run_folder(adapter_env))


async def test_editor_with_no_child_sessions_is_told_once(family):
    await family.start(job_config("fork"), supportsStartDebuggingRequest=False)
    assert await family.exit_code() == 0
    assert family.output("console").count("cannot open child debug sessions") == 1
    assert results(family) == ["rank 0 plain 10", "rank 1 plain 11"]


@pytest.mark.parametrize("how", ["fork", "spawn", "mpirun"])
async def test_without_the_key_it_is_said_once(dap, how):
    await dap.start(job_config(how))
    assert await dap.exit_code() == 0
    assert dap.output("console").count(NOTICE) == 1
    assert len(results(dap)) == 2


async def test_script_that_starts_the_job(family, tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(f'#!/usr/bin/env sh\n"{sys.executable}" "$1" ranks\n')
    await family.start({"program": str(script), "args": [JOB.path]}, {JOB.path: [JOB.kernel]})
    assert await family.exit_code() == 0
    assert results(family) == ["rank 0 debug 10", "rank 1 debug 11"]


async def test_python_behind_a_wrapper_takes_python_breakpoints(family):
    config = {
        "program": "env",
        "args": ["sh", "-c", '"$0" "$1" fork; exit', sys.executable, JOB.path],
    }
    await family.start(config, {JOB.path: [JOB.choice]})
    await eventually(lambda: family.asked)
    main = await family.worker(family.asked[0])
    assert (await main.halt(), await main.value("how")) == (JOB.choice, "'fork'")
    assert (await main.finish(), await family.exit_code()) == (0, 0)
    assert results(family) == ["rank 0 debug 10", "rank 1 debug 11"]


def test_worker_that_ends_during_its_handover_does_not_end_the_job(adapter_env):
    status, report = reported(adapter_env, "run", "--", sys.executable, JOB.path, "impatient")
    assert (status, report["exitCode"]) == (0, 0)


async def test_workers_in_sessions_of_their_own_die_with_the_adapter(adapter_env, tmp_path, host):
    async with Family(adapter_env, tmp_path / "log") as family:
        await family.start({"program": "sh", "args": ["-c", 'setsid "$0" spin & wait', host]})
        await family.printed("spinning")
        family.process.kill()
        await family.process.wait()
    await eventually(lambda: not tagged_processes(adapter_env[TAG]))


async def test_a_watched_library_can_still_be_pickled(family, tmp_path):
    script = tmp_path / "pickles.py"
    script.write_text(
        "import cloudpickle\nfrom cuda.bindings import nvrtc\n"
        "assert cloudpickle.loads(cloudpickle.dumps(lambda: nvrtc))() is nvrtc"
    )
    await family.start({"program": str(script), "python": sys.executable})
    assert await family.exit_code() == 0


def test_headless_run_names_the_rank_that_crashed(adapter_env):
    env = adapter_env | {"CRASHING_RANK": "1"}
    status, report = reported(env, "run", "--", sys.executable, JOB.path, "ranks")
    assert (status, report["exitCode"]) == (1, 1)
    (stop,) = report["stops"]
    assert (stop["rank"], stop["title"]) == (1, "Signal SIGABRT")
    shown = stop["frames"][stop["sourceFrame"]]
    assert shown == {"name": "work", "path": JOB.path, "line": JOB.crash}
    assert stop["locals"]["before"] == "11"


@needs_nvim_dap
def test_real_nvim_dap_opens_a_child_for_each_rank(adapter_env, tmp_path):
    script = Path(__file__).with_name("nvim_dap_workers.lua")
    arguments = [json.dumps(job_config("ranks") | {"subProcess": True}), JOB.path, str(JOB.after)]
    lines = run_nvim(script, arguments, adapter_env, tmp_path)
    assert lines == {"rank 0": JOB.after, "rank 1": JOB.after}

"""From a job's folder in an editor to a rank that still runs: here, by ssh, and by srun."""

import os
import shlex
import sys
from pathlib import Path

import psutil

from tests.family import Family
from tests.host.remote import require, ssh_server
from tests.jobs.slurm import slurm
from tests.jobs.support import WATCH, finish, look_until, read_until, started, until
from tests.support import Marked

LOADER = Marked("jobs/with_loader.py")
RANK_2 = {"RANK": "2", "WORLD_SIZE": "3"}
_NAME_HOST = (
    "import os, socket, sys; socket.sethostname('box'); os.execv(sys.argv[1], sys.argv[1:])"
)


def on_another_host():
    as_user = ["--user", "--map-root-user"] * (os.geteuid() != 0)
    return [require("unshare"), *as_user, "--uts", sys.executable, "-c", _NAME_HOST]


def watched(out):
    return [*WATCH, "--out", out, sys.executable, LOADER.path]


async def is_where_it_waits(child):
    frames = await child.frames((await child.stopped())["threadId"])
    assert ("wait", LOADER.waits) in [(each["name"], each["line"]) for each in frames]


async def attach_and_let_go(env, job, out, family, keys):
    pid = int(read_until(job.stdout, "ready").split()[-1])
    look_until(env, out, [([2], LOADER.waits)])
    await family.start({"coreFile": str(out)} | keys)
    await family.request("evaluate", {"expression": "-attach"})
    child = await family.worker("rank 2")
    await is_where_it_waits(child)
    thread = {"threadId": (await child.request("threads"))["threads"][0]["id"]}
    for request in ("continue", "pause"):
        await child.request(request, thread)
    await is_where_it_waits(child)
    await child.request("continue", thread)
    await child.request("disconnect")
    until(lambda: "TracerPid:\t0\n" in Path(f"/proc/{pid}/status").read_text())
    assert psutil.Process(pid).status() != psutil.STATUS_STOPPED
    status, output, _ = finish(job, "\n")
    assert (status, output) == (0, "the loader is alive\n")
    return child.config


async def test_on_this_host(adapter_env, tmp_path, family):
    with started(adapter_env | RANK_2, *watched(tmp_path / "out")) as job:
        config = await attach_and_let_go(adapter_env, job, tmp_path / "out", family, {})
    assert config.keys().isdisjoint({"ssh", "target"})


async def test_by_ssh_with_the_options_of_the_jobs_configuration(adapter_env, tmp_path, family):
    with (
        ssh_server(tmp_path, adapter_env) as (_, keys),
        started(adapter_env | RANK_2, *on_another_host(), *watched(tmp_path / "out")) as job,
    ):
        host = keys.pop("ssh")
        config = await attach_and_let_go(adapter_env, job, tmp_path / "out", family, keys)
    assert config["ssh"] == host


async def test_by_srun(adapter_env, tmp_path):
    ranked = ["env", *(f"{name}={value}" for name, value in RANK_2.items())]
    words = ["srun", "--unbuffered", *ranked, *on_another_host(), *watched(tmp_path / "out")]
    with slurm(adapter_env) as (inside, env), started(env, *inside, *words) as job:
        (tmp_path / "bin").mkdir()
        srun = shlex.join([*inside, require("srun")])
        (tmp_path / "bin/srun").write_text(f'#!/bin/sh\nexec {srun} "$@"\n')
        (tmp_path / "bin/srun").chmod(0o755)
        env |= {"PATH": f"{tmp_path / 'bin'}:{env['PATH']}"}
        keys = {"sysroot": "/"}
        async with Family(env, tmp_path / "traffic.log") as family:
            config = await attach_and_let_go(env, job, tmp_path / "out", family, keys)
    assert config["target"]["command"][0] == "srun"

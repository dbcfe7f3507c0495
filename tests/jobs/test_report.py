"""`dap-cuda report`, and a job's folder in an editor."""

import json
import lzma
import shutil
from pathlib import Path

import msgspec
import pytest

from dap_cuda import demo
from dap_cuda.client.client import RequestFailed
from dap_cuda.errors import UserError
from dap_cuda.protocol.ranks import VERSION, Ending, Pending, ProcessGroup, Record
from dap_cuda.ranks import opening
from dap_cuda.ranks.folder import DUMPS_A_RUN, DUMPS_IN_ALL, RunFolder
from dap_cuda.ranks.merging import merge
from dap_cuda.ranks.reading import numbered, read_latest
from tests.support import DUMPS, Marked, command_line, reported

RANKS = Marked("jobs/ranks.py")
# Rank 1 has a GPU fault, 0 and 2 are ended for it, and 3 never starts.
STORED = Path(__file__).with_name("stored") / "v1"
OWN, FOLLOWED = Ending("exception", "ValueError", True), Ending("signal", "Signal SIGTERM")
GONE = Ending("gone", "killed")


def record(rank, size=3, **more):
    return Record(VERSION, rank, size, "host", 100 + rank, **more)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "out")


def test_a_folder_of_format_1(adapter_env):
    status, report = reported(adapter_env, "report", STORED)
    assert (status, report["failedFirst"], report["missingRanks"]) == (1, [1], [3])
    assert report["summary"] == [
        "Rank 1 failed first at gather.py:9: GPU fault: Warp Illegal Address.",
        "Ranks 0, 2 were at job.py:12.",
        "Rank 3 left nothing.",
    ]
    assert [each["ranks"] for each in report["groups"]] == [[1], [0, 2]]
    text = command_line(adapter_env, "report", STORED).stdout
    assert "GPU block 1 thread 32 tried to read 4 bytes at 0x0" in text
    assert len(text.splitlines()) < 50


def test_a_damaged_rank_costs_only_itself(adapter_env, stored):
    (path,) = stored.glob("*/ranks/0.json")
    path.write_bytes(path.read_bytes()[:100])
    _, report = reported(adapter_env, "report", stored)
    assert (report["failedFirst"], report["missingRanks"]) == ([1], [0, 3])
    assert report["messages"] == [f"{path} is empty or damaged, and is left out."]


def test_a_newer_format_is_refused(stored):
    (path,) = stored.glob("*/ranks/0.json")
    path.write_text(json.dumps({"version": 2}))
    with pytest.raises(UserError, match=r"has format 2.*Upgrade it"):
        read_latest(stored)


def test_a_folder_with_nothing_in_it(adapter_env, tmp_path):
    status, report = reported(adapter_env, "report", tmp_path)
    assert status == 2
    assert report["error"].endswith("holds no run of `dap-cuda watch`, and no GPU core dump.")


def test_plain_core_dumps(adapter_env, tmp_path):
    fault = lzma.decompress(Path(demo.ATTACH["coreFile"]).read_bytes())
    (tmp_path / "dumps").mkdir()
    for name, data in (("a.1", fault), ("a.2", fault), ("c", fault[:5000]), ("notes", b"text")):
        (tmp_path / "dumps" / name).write_bytes(data)
    shutil.copy(DUMPS / "assert.nvcudmp.xz", tmp_path / "dumps" / "b.nvcudmp.xz")
    status, report = reported(adapter_env, "report", tmp_path / "dumps")
    assert (status, [each["ranks"] for each in report["groups"]]) == (1, [[2], [3], [0, 1]])
    assert "cut short" in report["groups"][1]["state"]
    assert report["summary"][0].startswith("Ranks 0-2 failed, in no known order.")
    assert "2 is b.nvcudmp.xz" in report["messages"][0]


@pytest.mark.parametrize(
    ("endings", "claims", "first"),
    [
        ([FOLLOWED, OWN, FOLLOWED], [], [1]),
        ([OWN, OWN, FOLLOWED], [1], [1]),
        # Two folders that were copied together.
        ([OWN, OWN, FOLLOWED], [0, 1], [0, 1]),
        # The launcher has killed a straggler.
        ([GONE, OWN, FOLLOWED], [1], [1]),
        ([GONE, OWN, FOLLOWED], [0], [0]),
        ([GONE, GONE, FOLLOWED], [1], [1]),
        ([GONE, GONE, GONE], [1], []),
        ([FOLLOWED] * 3, [], []),
    ],
)
def test_which_rank_failed_first(endings, claims, first):
    records = [record(at, ending=each, is_first=at in claims) for at, each in enumerate(endings)]
    assert merge(numbered(records)).first == first


def test_ranks_that_entered_different_collectives():
    def entered(rank, shapes):
        return record(
            rank, groups=[ProcessGroup("0", 3, 9, Pending(7, "all_reduce", shapes, None))]
        )

    assert merge(numbered([entered(0, "[4]"), entered(1, "[5]"), entered(2, "[4]")])).summary[
        1
    ] == (
        "In collective 7 of process group 0, ranks 0, 2 entered all_reduce of [4]; "
        "rank 1 entered all_reduce of [5]."
    )
    # All have come, so it is only slow.
    assert len(merge(numbered([entered(rank, "[4]") for rank in range(3)])).summary) == 1


def test_a_restart_is_a_run_of_its_own(tmp_path):
    for attempt, ranks in enumerate([(0, 1, 2), (1, 0)]):
        for rank in ranks:
            run = RunFolder.join(tmp_path, "job", str(rank))
            run.write(str(rank), record(rank, ending=FOLLOWED if attempt else OWN))
    latest = read_latest(tmp_path)
    assert (merge(latest).first, merge(latest).missing) == ([], [2])
    assert latest.remarks == [f"This is the latest run. The one before it is in {tmp_path}/job-1."]
    assert merge(read_latest(tmp_path / "job-1")).first == [0, 1, 2]


def test_a_thousand_faults_keep_a_few_dumps(tmp_path):
    kept = [RunFolder.join(tmp_path, "job", str(rank)).claim_dump() for rank in range(1000)]
    assert len(set(kept) - {None}) == DUMPS_A_RUN
    for _ in range(DUMPS_IN_ALL * 2):
        RunFolder.join(tmp_path, "job", "0").claim_dump()
    assert len(list(tmp_path.glob("*/dump-*"))) == DUMPS_IN_ALL


async def test_an_editor_shows_a_group_as_a_thread(family):
    await family.start({"coreFile": str(STORED)})
    stop = await family.stopped()
    threads = (await family.request("threads"))["threads"]
    assert [each["name"] for each in threads] == [
        "Rank 1: GPU fault: Warp Illegal Address",
        "Ranks 0, 2",
    ]
    assert (stop["reason"], stop["threadId"]) == ("exception", threads[0]["id"])
    faulted, waiting = [(await family.frames(each["id"]))[0] for each in threads]
    assert (await family.values(faulted))["weight"] == "16"
    assert list(await family.values(waiting, "Ranks")) == ["0", "2"]
    lines = Path(waiting["source"]["path"]).read_text().split("\n")
    assert "sleep" in lines[waiting["line"] - 1]
    with pytest.raises(RequestFailed, match="nothing in it can run"):
        await family.request("continue", {"threadId": stop["threadId"]})
    with pytest.raises(RequestFailed, match="Rank 0 is no longer running: Signal SIGTERM"):
        await family.request("evaluate", {"expression": "-attach 0"})

    await family.request("cuda/openRank", {"threadId": stop["threadId"], "what": "dump"})
    child = await family.worker("rank 1")
    top = (await child.frames((await child.stopped())["threadId"]))[0]
    assert (top["name"], top["line"]) == ("weigh", 9)


def test_a_rank_on_another_host_is_reached_by_ssh_or_srun():
    assert opening.attach_to(0, record(0)) == {"processId": 100, "ssh": "host"}
    command = opening.attach_to(0, record(0, slurm_job="77"))["target"]["command"]
    assert {"srun", "--jobid=77", "--overlap", "--nodelist=host"} <= set(command)
    for names in ({"host": "-oProxyCommand=x"}, {"slurm_job": "77", "slurm_node": "/etc/nodes"}):
        with pytest.raises(UserError, match="names no host"):
            opening.attach_to(0, msgspec.structs.replace(record(0), **names))

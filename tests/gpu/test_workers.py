"""Real launchers, with each rank stopped in its kernel on the one GPU."""

import shutil
import socket
import sys

import pytest

from tests.support import GRID, Marked, needs, python_config, reported

pytestmark = pytest.mark.gpu
RANKS = Marked("ranks.py")


def torchrun_arguments():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", RANKS.path]


@needs("torch")
@needs("cupy")
@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
async def test_two_ranks_each_stop_in_their_kernel(family, launcher):
    config = {"program": "torchrun", "args": torchrun_arguments()}
    await family.start(
        config if launcher == "torchrun" else python_config(RANKS, "spawn"),
        {RANKS.path: [RANKS.store]},
    )
    workers = [await family.worker(f"rank {rank}") for rank in range(2)]
    for worker in workers:
        assert await worker.halt() == RANKS.store
    for rank, worker in enumerate(workers):
        await worker.focus(thread=[5])
        assert await worker.value("v") == str(100 * rank + 5)
        assert ("work", RANKS.launch) in worker.places()
    for worker in workers:
        await worker.request("continue", {"threadId": worker.thread})
    assert [await each.exit_code() for each in (*workers, family)] == [0, 0, 0]
    totals = (4192, 4192) if launcher == "torchrun" else (496, 3696)
    for rank, total in enumerate(totals):
        assert f"rank {rank} total {total}" in family.output("stdout")
    assert len(family.asked) == 2


@needs("torch")
@needs("cupy")
def test_headless_names_the_rank_that_faulted(adapter_env):
    command = sys.executable, "-m", "torch.distributed.run", *torchrun_arguments(), "fault"
    status, report = reported(adapter_env, "run", "--", *command)
    (stop,) = report["stops"]
    assert (status, stop["rank"], stop["focus"]["thread"]) == (1, 1, [9, 0, 0])
    assert stop["frames"][0] == {"name": "mark", "path": RANKS.path, "line": RANKS.store}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs mpirun")
async def test_native_ranks_of_mpirun(family, grid):
    arguments = ["--allow-run-as-root", "--oversubscribe", "-n", "2", grid, "diverge", "1"]
    await family.start({"program": "mpirun", "args": arguments}, {GRID.path: [GRID.first]})
    workers = [await family.worker(f"rank {rank}") for rank in range(2)]
    for worker in workers:
        assert await worker.halt() == GRID.first
        assert await worker.value("blockDim.x") == "256"
    for worker in workers:
        await worker.set_breakpoints(GRID.path)
        assert await worker.finish() == 0
    assert await family.exit_code() == 0

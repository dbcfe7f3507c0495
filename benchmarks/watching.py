"""Prints what `dap-cuda watch` costs, and how fast `report` merges. Only `report` needs no GPU.

`python benchmarks/watching.py [steps] [report]`
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from checks import STEP

from dap_cuda.cli.watching.stops import add_python, empty_stop
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.protocol.ranks import VERSION, Pending, ProcessGroup, Record
from dap_cuda.protocol.report import Frame
from dap_cuda.ranks.folder import RunFolder

TOOL = sys.executable, "-m", "dap_cuda"
TINY = str(Path(__file__).with_name("tiny_kernels.py"))
FRAMES = 40
TURNS = 3
UNBLOCKED = {"request": "launch", "launchBlocking": False}


def timed(folder: str, *command: str) -> list[float]:
    """The step and the tiny kernels, in one process."""
    (script := Path(folder, "both.py")).write_text(Path(STEP).read_text() + Path(TINY).read_text())
    output = subprocess.check_output([*command, sys.executable, script], text=True)
    return list(map(float, re.findall(r"^step (\S+)", output, re.MULTILINE)))


def steps() -> None:
    print("| Under | Step | Times a plain run | Tiny kernels | Times a plain run |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "launch.json")).write_text(json.dumps(UNBLOCKED))
        commands = {
            "Nothing": (),
            "`watch`": (*TOOL, "watch"),
            "`run`": (*TOOL, "run", "--"),
            "`run`, with `launchBlocking` off": (*TOOL, "run", "--config", str(config), "--"),
            "Plain cuda-gdb": (find_debugger(""), "-batch", "-ex", "run", "--args"),
        }
        runs = {under: [timed(folder, *command)] for under, command in commands.items()}
        # Two plain processes can differ by more than `watch` may add, so these two take turns.
        for under in ["Nothing", "`watch`"] * (TURNS - 1):
            runs[under].append(timed(folder, *commands[under]))
        plain: list[float] = []
        for under, each_run in runs.items():
            times = [min(each) for each in zip(*each_run, strict=True)]
            plain = plain or times
            pairs = zip(times, plain, strict=True)
            cells = (f"{each * 1000:.1f} ms | {each / alone:.2f}" for each, alone in pairs)
            print(f"| {under} | {' | '.join(cells)} |", flush=True)


def write_job(out: Path, size: int) -> None:
    """All ranks but one wait in a collective."""
    run = RunFolder.join(out, "job", "0")
    for rank in range(size):
        is_odd = rank == 41
        inner = Frame("all_reduce", "/site-packages/torch/distributed/distributed_c10d.py", 3000)
        outer = [Frame(f"layer{at}", __file__, 1 + is_odd) for at in range(FRAMES)]
        stop = add_python(empty_stop("Pause", False), [inner] * (not is_odd) + outer)
        pending = None if is_odd else Pending(7, "all_reduce", "[4]", None)
        groups = [ProcessGroup("0", size, 7 - is_odd, pending)]
        run.write(str(rank), Record(VERSION, rank, size, "host", rank, stop=stop, groups=groups))


def merged_in(size: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        write_job(Path(out), size)
        times = []
        for _ in range(3):
            began = time.perf_counter()
            done = subprocess.run([*TOOL, "report", "--json", out], stdout=subprocess.PIPE)
            times.append(time.perf_counter() - began)
            assert json.loads(done.stdout)["groups"][0]["ranks"] == [41]
    return min(times)


def report() -> None:
    few, many = merged_in(1024), merged_in(10240)
    print(f"1,024 ranks: {few:.2f} s. 10,240 ranks: {many:.2f} s, {many / few:.1f} times that.")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["steps", "report"]:
        {"steps": steps, "report": report}[part]()

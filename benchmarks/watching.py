"""Prints what `dap-cuda watch` costs, and how fast `report` merges. Only `report` needs no GPU.

`python benchmarks/watching.py [steps] [report]`
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from checks import STEP, measure, run

from dap_cuda.cli.watching.stops import add_python, empty_stop
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.protocol.ranks import VERSION, Pending, ProcessGroup, Record
from dap_cuda.protocol.report import Frame
from dap_cuda.ranks.folder import RunFolder

TOOL = sys.executable, "-m", "dap_cuda"
TINY = str(Path(__file__).with_name("tiny_kernels.py"))
FRAMES = 40


def steps() -> None:
    print("| Work | Under | Time | Times a plain run |\n|---|---|---|---|")
    for name, script in (("A training step", STEP), ("2,000 tiny kernels", TINY)):
        plain, _ = measure(sys.executable, script)
        debugger = find_debugger(""), "-batch", "-ex", "run", "--args"
        times = {
            "`watch`": measure(*TOOL, "watch", sys.executable, script),
            "`run`": run(script, "launch"),
            "Plain cuda-gdb": measure(*debugger, sys.executable, script),
        }
        for under, (seconds, _) in times.items():
            print(f"| {name} | {under} | {seconds * 1000:.1f} ms | {seconds / plain:.2f} |")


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

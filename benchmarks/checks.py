"""Prints what each check costs on a training step. It needs a GPU of its own, and PyTorch."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dap_cuda.gdb.locate import find_sanitizer

STEP, ARRAYS = (str(Path(__file__).with_name(e)) for e in ("training_step.py", "many_arrays.py"))


def measure(*command: str, **env: str) -> tuple[float, int]:
    """A finding fails it."""
    done = subprocess.run(command, env=os.environ | env, check=True, stdout=subprocess.PIPE)
    ((seconds, memory),) = re.findall(rb"^step (\S+) (\d+)$", done.stdout, re.MULTILINE)
    return float(seconds), int(memory)


def run(script: str, *checks: str) -> tuple[float, int]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as config:
        print(json.dumps({"request": "launch", "checks": checks}), file=config, flush=True)
        tool = sys.executable, "-m", "dap_cuda", "run", "--config", config.name
        return measure(*tool, "--", sys.executable, script)


def row(name: str, ours: tuple[float, int], unchecked: tuple[float, int]) -> None:
    time, memory = (one / other for one, other in zip(ours, unchecked, strict=True))
    print(f"| {name} | {ours[0] * 1000:.1f} ms | {time:.2f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    print("| Under | Step | Times `run` with no check | Times its memory |\n|---|---|---|---|")
    row("No check", plain := run(STEP), plain)
    for check in ("launch", "bounds", "nan"):
        row(f"`{check}`", run(STEP, check), plain)
    memcheck = measure(find_sanitizer(""), sys.executable, STEP, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    row("memcheck, with no pool", memcheck, plain)
    row("`bounds`, one launch among 20,000 arrays", run(ARRAYS, "bounds"), run(ARRAYS))

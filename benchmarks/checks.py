"""Prints what each check costs on a training step. It needs a GPU of its own, and PyTorch."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dap_cuda.gdb.locate import find_sanitizer

STEP = [sys.executable, str(Path(__file__).with_name("training_step.py"))]


def measure(*launcher: str, **env: str) -> tuple[float, int]:
    """A finding fails it."""
    done = subprocess.run(
        [*launcher, *STEP], env=os.environ | env, check=True, stdout=subprocess.PIPE, text=True
    )
    ((seconds, memory),) = re.findall(r"^step (\S+) (\d+)$", done.stdout, re.MULTILINE)
    return float(seconds), int(memory)


def run(*options: str) -> tuple[float, int]:
    return measure(sys.executable, "-m", "dap_cuda", "run", *options, "--")


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile("w", suffix=".json") as unchecked:
        print('{"request": "launch", "checks": []}', file=unchecked, flush=True)
        seconds, memory = run("--config", unchecked.name)
    rows = {f"`{each}`": run("--check", each) for each in ("launch", "bounds", "nan")}
    rows["memcheck, with no pool"] = measure(find_sanitizer(""), PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    print("| Under | Step | Times `run` with no check | Times its memory |\n|---|---|---|---|")
    for name, (took, used) in rows.items():
        print(f"| {name} | {took * 1000:.0f} ms | {took / seconds:.2f} | {used / memory:.2f} |")

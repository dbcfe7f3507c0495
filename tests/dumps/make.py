"""Remakes the bundled GPU core dumps. Needs a GPU, nvcc and cuda.core 1.2 or later.

Run it after changing grid.cu, or a kernel that faults in with_core.py, forms/main.py or the demo.
A dump records paths, so everything is built in a neutral folder.
"""

import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

from dap_cuda import demo

HERE = Path(__file__).resolve().parent
NEUTRAL = Path("/tmp/dap-cuda-fixtures")
# Compiles the demo's kernel as the adapter would: a program under a debugger writes no dump.
DEMO = """
from dap_cuda.demo.gather import KERNEL, main
from dap_cuda.sources.naming import tagged
main(tagged(KERNEL), (b"-G",))
"""


def dump(command, destination):
    raw = NEUTRAL / "dump"
    settings = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", "CUDA_COREDUMP_FILE": str(raw)}
    subprocess.run(command, cwd=NEUTRAL, env=os.environ | settings, timeout=60)
    destination.write_bytes(lzma.compress(raw.read_bytes()))
    raw.unlink()


if __name__ == "__main__":
    NEUTRAL.mkdir()
    try:
        shutil.copy(HERE.parent / "programs" / "grid.cu", NEUTRAL)
        build = ["nvcc", "-arch=native", "-g", "-G", "grid.cu", "-o", "grid"]
        subprocess.run(build, cwd=NEUTRAL, check=True)
        for mode in ("wreck", "assert"):
            dump(["./grid", mode, "8"], HERE / f"{mode}.nvcudmp.xz")
        shutil.copy(HERE.parent / "programs" / "libraries" / "with_core.py", NEUTRAL)
        command = [sys.executable, "with_core.py", "fault", "debug"]
        dump(command, HERE / "temporary_name.nvcudmp.xz")
        shutil.copytree(HERE.parent / "programs" / "forms", NEUTRAL, dirs_exist_ok=True)
        dump([sys.executable, "main.py", "fault"], HERE / "default_name.nvcudmp.xz")
        dump([sys.executable, "-c", DEMO], Path(demo.ATTACH["coreFile"]))
    finally:
        shutil.rmtree(NEUTRAL)

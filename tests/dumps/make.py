"""Remakes the bundled GPU core dumps. Needs a GPU and nvcc: `python tests/dumps/make.py`.

Run it after changing tests/programs/grid.cu or the demo's kernel. A dump records paths, so
everything is built in a neutral folder.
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
from dap_cuda.sources.programs import tagged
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
        dump([sys.executable, "-c", DEMO], Path(demo.ATTACH["coreFile"]))
    finally:
        shutil.rmtree(NEUTRAL)

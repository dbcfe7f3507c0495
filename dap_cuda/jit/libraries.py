"""What each library needs so that its compiles reach NVRTC and its caches stay untouched.

Caches sit above NVRTC: a warm one would skip the compile that we capture, and a cold one would
store our debug binary under the key of the user's release build.
"""

import os
from pathlib import Path

_CACHE_VARIABLES = {
    "CUPY_CACHE_DIR": "cupy",
    "PYTORCH_KERNEL_CACHE_PATH": "torch",
    "NUMBA_CACHE_DIR": "numba",
}
# A cache that the program opens by path, so that no variable can move it.
FIXED_CACHE = "FileStreamProgramCache"


def private_caches(run_folder: Path) -> dict[str, str]:
    """Environment variables that point every kernel cache away from the user's own."""
    folders = {name: run_folder / "cache" / leaf for name, leaf in _CACHE_VARIABLES.items()}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    # The driver keys its cache on the real input and bounds it, and refilling it can take minutes.
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folders["CUDA_CACHE_PATH"] = Path(home, "dap-cuda", "driver")
    return {name: str(folder) for name, folder in folders.items()}

"""Finding cuda-gdb and the tools that it runs."""

import glob
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.versions import OLDEST, debugger_version, driver_version

DISASSEMBLERS = ("cuobjdump", "nvdisasm")
_TOOLKITS = ("/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda")


def install_prefix() -> Path:
    """Where `dap-cuda setup` installs."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data, "dap-cuda", "toolchain")


def find_debugger(configured: str = "") -> str:
    """The one that is named, or else the newest that suits the driver."""
    chosen = (("debuggerPath", configured), ("$DAP_CUDA_GDB", os.environ.get("DAP_CUDA_GDB")))
    for origin, name in chosen:
        if name:
            if found := shutil.which(os.path.expanduser(name)):
                return os.path.abspath(found)
            raise UserError(
                f"{origin} names {name}, which is not an executable file. "
                "Point it at cuda-gdb, or remove it to search the usual places."
            )
    if candidates := _installed():
        return _best(candidates) if candidates[1:] else candidates[0]
    raise UserError(
        "cuda-gdb was not found on PATH, in $CUDA_HOME, in $CONDA_PREFIX or in the usual toolkit "
        'folders. Run `dap-cuda setup` to install it, or set "debuggerPath".'
    )


def find_sanitizer(debugger: str = "") -> str:
    """The one that is named, or else the one that came with the cuda-gdb in use, or else any."""
    if name := os.environ.get("DAP_CUDA_SANITIZER"):
        found = shutil.which(os.path.expanduser(name))
        problem = f"$DAP_CUDA_SANITIZER names {name}, which is not an executable file."
    else:
        found = shutil.which("compute-sanitizer", path=tool_path(find_debugger(debugger)))
        problem = "compute-sanitizer was not found. Run `dap-cuda setup` to install it."
    if not found:
        raise UserError(f"{problem} The checks race and init need it.")
    return os.path.abspath(found)


def tool_path(debugger: str) -> str:
    """The PATH for cuda-gdb, which runs the disassemblers to step on the GPU."""
    beside = os.path.dirname(os.path.realpath(debugger))
    return os.pathsep.join([beside, os.environ.get("PATH", os.defpath), *_toolkit_folders()])


def _installed() -> list[str]:
    by_file: dict[str, str] = {}
    for folder in [*os.get_exec_path(), *_toolkit_folders()]:
        if found := shutil.which("cuda-gdb", path=folder):
            by_file.setdefault(os.path.realpath(found), os.path.abspath(found))
    return list(by_file.values())


def _best(paths: list[str]) -> str:
    with ThreadPoolExecutor() as pool:
        probes = pool.map(debugger_version, paths)
        driver = driver_version()
        # One that is too new for the driver still opens dumps, and debugs host code.
        ranks = {
            path: (version >= OLDEST, version.suits(driver), version) if version else ()
            for path, version in zip(paths, probes, strict=True)
        }
    return max(paths, key=ranks.__getitem__)


def _toolkit_folders() -> list[str]:
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CONDA_PREFIX")]
    roots += [root for pattern in _TOOLKITS for root in sorted(glob.glob(pattern), reverse=True)]
    return [os.path.join(root, "bin") for root in [*roots, install_prefix()] if root]

"""Finds a Python that can compile the bundled kernel: one with cuda-python and NVRTC."""

import asyncio
import importlib.metadata
import os
import shlex
import shutil
import sys
from typing import NamedTuple

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import run_probe
from dap_cuda.gdb.versions import Version, driver_version
from dap_cuda.targets.command_line import usual_interpreters

_PROBE = "from cuda.bindings import nvrtc; print(*nvrtc.nvrtcVersion()[1:], sep='.')"
_PROBE_SECONDS = 60
# By CUDA's major version, as in the extras.
_PACKAGES = {
    12: ("cuda-bindings==12.*", "nvidia-cuda-nvrtc-cu12"),
    13: ("cuda-bindings==13.*", "nvidia-cuda-nvrtc==13.*"),
}
_USERS_OF_CUDA_12 = ("nvidia-cuda-nvrtc-cu12", "nvidia-cuda-runtime-cu12", "cupy-cuda12x")


class Nvrtc(NamedTuple):
    python: str
    version: Version


class NoNvrtc(UserError):
    pass


async def find_nvrtc(preferred: str | None) -> Nvrtc:
    driver = driver_version()
    lack = "cuda-python and NVRTC were not found"
    for python in _interpreters(preferred):
        if version := await asyncio.to_thread(_nvrtc_version, python):
            if version.suits(driver):
                return Nvrtc(python, version)
            lack = f"NVRTC {version} in {python} is too new for a driver for CUDA {driver}"
    major = 12 if (driver and driver.major <= 12) or _has_cuda_12() else 13
    command = shlex.join([sys.executable, "-m", "pip", "install", *_PACKAGES[major]])
    raise NoNvrtc(
        f"{lack}. Only `doctor` and `demo` use them, to compile a kernel. Give `--python` an "
        f"interpreter that has them, or run:\n  {command}"
    )


def _interpreters(preferred: str | None) -> list[str]:
    """Ours, then those that a program would be run with."""
    if preferred and not shutil.which(preferred):
        raise UserError(f"--python names {preferred}, which is not an executable file.")
    names = [preferred, sys.executable, *usual_interpreters(".", os.environ)]
    found = map(shutil.which, filter(None, names))
    return list(dict.fromkeys(os.path.abspath(each) for each in found if each))


def _nvrtc_version(python: str) -> Version | None:
    # In the working folder, a `cuda.py` of the user's would be imported instead.
    said, _ = run_probe([python, "-c", _PROBE], _PROBE_SECONDS, cwd="/")
    return Version.parse(said.rpartition("\n")[2])


def _has_cuda_12() -> bool:
    """In our own environment, where the advice must not be to move it to 13."""
    return any(
        each.name in _USERS_OF_CUDA_12
        or (each.name in ("cuda-bindings", "cuda-python") and each.version.startswith("12."))
        for each in importlib.metadata.distributions()
    )

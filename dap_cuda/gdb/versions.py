"""Versions of cuda-gdb and of the driver, and which go together."""

import ctypes
import os
import re
from typing import NamedTuple

from dap_cuda.gdb.apart import run_probe

_PROBE_SECONDS = 20


class Version(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> "Version | None":
        found = re.match(r"(\d+)(?:\.(\d+))?", text)
        return cls(int(found[1]), int(found[2] or 0)) if found else None

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    def suits(self, driver: "Version | None") -> bool:
        """A driver runs the tools of its own major version, and of earlier ones."""
        return driver is None or self.major <= driver.major


# The oldest that is known to have `step_divergent_lanes`, without which breakpoints are skipped.
OLDEST = Version(12, 8)
# Those before it lose more faults at the end of an optimised kernel.
MISSES_FEWER_FAULTS = Version(13, 2)


def driver_version() -> Version | None:
    """The CUDA version that nvidia-smi shows. Asking for it does not start CUDA."""
    number = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None
    return Version(*divmod(number.value // 10, 100)) if number.value else None


def debugger_version(path: str) -> Version | None:
    """None for a program that does not run, or is not cuda-gdb."""
    # The user's Python settings can break the interpreter inside cuda-gdb.
    env = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    said, _ = run_probe([path, "--version"], _PROBE_SECONDS, env=env)
    # The toolkit's wrapper script prints a line of its own first.
    found = re.search(r"cuda-gdb (\d+\.\d+)|(\d+\.\d+) release", said)
    return Version.parse(found[1] or found[2]) if found else None


def why_too_old(path: str, version: Version | None) -> str:
    if version is None or version >= OLDEST:
        return ""
    return (
        f"{path} is cuda-gdb {version}, and dap-cuda needs {OLDEST} or later. Run `dap-cuda setup` "
        'for a newer one, which is used unless "debuggerPath" or $DAP_CUDA_GDB names another.'
    )

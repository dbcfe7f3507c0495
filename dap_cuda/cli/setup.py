"""`dap-cuda setup`."""

import os
import re
import sys

from dap_cuda.errors import UserError
from dap_cuda.gdb.install import install
from dap_cuda.gdb.locate import find_debugger, install_prefix
from dap_cuda.gdb.versions import OLDEST, Version, debugger_version, driver_version

_NOTICE = """\
Installing cuda-gdb, cuobjdump, nvdisasm, ptxas and compute-sanitizer from conda-forge into {prefix}
These are NVIDIA's programs, under NVIDIA's terms and not dap-cuda's: cuda-gdb is GPL-3.0, and the
others are under the CUDA Toolkit licence, https://docs.nvidia.com/cuda/eula/"""


async def setup(wanted: str | None) -> int:
    driver = _driver()
    spec = _named(wanted) if wanted else _newest_for(driver)
    prefix = install_prefix()
    print(_NOTICE.format(prefix=prefix), flush=True)
    packages = await install(prefix, spec, sys.stderr.isatty())
    print(f"Installed {', '.join(packages)}.")
    if (version := Version.parse(wanted or "")) and not version.suits(driver):
        print(
            f"It is too new for this machine's driver, which is for CUDA {driver}, so it can only "
            "open core dumps and use servers."
        )
    installed = str(prefix / "bin" / "cuda-gdb")
    if (found := find_debugger()) != installed:
        print(f"{found} is still the one in use. For the new one, set DAP_CUDA_GDB={installed}")
    return 0


def check() -> int:
    """Says so, and returns 1, if there is no cuda-gdb that works and `setup` would change that."""
    if os.environ.get("DAP_CUDA_GDB"):
        return 0
    try:
        path = find_debugger()
    except UserError:
        print("cuda-gdb was not found.")
        return 1
    if (version := debugger_version(path)) and version >= OLDEST:
        return 0
    print(
        f"{path} is cuda-gdb {version}, which is too old." if version else f"{path} does not run."
    )
    return 1


def _driver() -> Version | None:
    """As in conda, the variable describes another machine's driver, and empty means none."""
    if (override := os.environ.get("CONDA_OVERRIDE_CUDA")) is None:
        return driver_version()
    return _version(override, "CONDA_OVERRIDE_CUDA") if override else None


def _version(text: str, origin: str) -> Version:
    if not (re.fullmatch(r"\d+(\.\d+){0,2}", text) and (version := Version.parse(text))):
        raise UserError(f"'{text}' in {origin} is not a version. Write it like 12.9.")
    return version


def _named(wanted: str) -> str:
    version = _version(wanted, "--gdb-version")
    if version < OLDEST and wanted != str(OLDEST.major):
        raise UserError(f"cuda-gdb {wanted} is too old: dap-cuda needs {OLDEST} or later.")
    return f"{wanted}.*"


def _newest_for(driver: Version | None) -> str:
    if driver and not OLDEST.suits(driver):
        raise UserError(
            f"The NVIDIA driver is for CUDA {driver}, and dap-cuda needs one for {OLDEST.major} or "
            "later. Update it. To open core dumps or use servers, give --gdb-version."
        )
    return f">={OLDEST},<{driver.major + 1}" if driver else f">={OLDEST}"

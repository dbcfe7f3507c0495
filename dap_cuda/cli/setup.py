"""`dap-cuda setup`."""

import re
import sys

from dap_cuda.errors import UserError
from dap_cuda.gdb.install import install
from dap_cuda.gdb.locate import find_debugger, install_prefix

_NOTICE = """\
Installing cuda-gdb, cuobjdump and nvdisasm from conda-forge into {prefix}
These are NVIDIA's programs, under NVIDIA's terms and not dap-cuda's: cuda-gdb is GPL-3.0, and the
other two are under the CUDA Toolkit licence, https://docs.nvidia.com/cuda/eula/"""


async def setup(version: str | None) -> int:
    if version and not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        raise UserError(f"'{version}' is not a version. Write it like 12.9.")
    prefix = install_prefix()
    print(_NOTICE.format(prefix=prefix), flush=True)
    packages = await install(prefix, f"{version}.*" if version else ">=12.9", sys.stderr.isatty())
    print(f"Installed {', '.join(packages)}.")
    installed = str(prefix / "bin" / "cuda-gdb")
    if (found := find_debugger()) != installed:
        print(f"{found} is found first. To use the new one, set DAP_CUDA_GDB={installed}")
    return 0

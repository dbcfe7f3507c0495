"""Installs from conda-forge what only the tests need, each into a folder under the one given."""

import asyncio
import os
import sys
from pathlib import Path

import rattler

TOOLS = {
    # From 3.12, debugpy uses sys.monitoring in place of sys.settrace. The tests should see both.
    "python": "python=3.13" if sys.version_info < (3, 12) else "python=3.11",
    "oldest-python": "python=3.8",
    "gdb": "cuda-gdb ==13.2.20 py312*",
    # The adapter must refuse the server of the first, and the debugger of the second.
    "old": "cuda-gdb 12.9.*",
    "oldest": "cuda-gdb 12.4.*",
    "nvim": "nvim 0.12.*",
    "helix": "helix 25.07.*",
    "emacs": "emacs 30.*",
    # PyPI's build would bring 3 GB of CUDA's libraries, and move the versions of ours.
    "torch": "python=3.12, pytorch 2.13.* cpu_generic*, numpy, ninja, pip, pytest, setuptools",
    # It brings the node and npm that build the extension.
    "vscode": "code-server 4.114.*",
}


async def install(prefix: Path, spec: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], spec.split(", "), virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


for name, spec in TOOLS.items():
    asyncio.run(install(Path(sys.argv[1], name), spec))
# rattler's threads crash a Python that is shutting down.
os._exit(0)

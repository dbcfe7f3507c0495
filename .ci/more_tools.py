"""Installs from conda-forge, into the folders given, a second Python and two more cuda-gdbs."""

import asyncio
import sys

import rattler


async def install(prefix: str, spec: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


# From 3.12, debugpy uses sys.monitoring in place of sys.settrace. The tests should see both.
asyncio.run(install(sys.argv[1], "python=3.13" if sys.version_info < (3, 12) else "python=3.11"))
asyncio.run(install(sys.argv[2], "cuda-gdb ==13.2.20 py312*"))
# Its server is one that the adapter must refuse.
asyncio.run(install(sys.argv[3], "cuda-gdb 12.9.*"))

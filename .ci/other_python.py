"""Installs a second Python from conda-forge into the folder given, for the tests to debug."""

import asyncio
import sys

import rattler


async def install(prefix: str) -> None:
    # From 3.12, debugpy uses sys.monitoring in place of sys.settrace. The tests should see both.
    version = "3.13" if sys.version_info < (3, 12) else "3.11"
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [f"python={version}"], virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


asyncio.run(install(sys.argv[1]))

"""The process beside a Jupyter kernel. Its argument is the descriptor of its link to that."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from dap_cuda.agent.watch_format import DUMP, PROCESSES
from dap_cuda.cli.watching.starting import DUMP_FLAGS
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.notebook.reporter import Reporter
from dap_cuda.notebook.start import serve

_USERS_CHOICES = ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_DEVICE_WAITS_ON_EXCEPTION")


def _dump_variables(folder: Path) -> dict[str, str]:
    (folder / PROCESSES).mkdir()
    if any(name in os.environ for name in _USERS_CHOICES):
        return {}
    return {
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
        "CUDA_COREDUMP_FILE": f"{folder / PROCESSES / DUMP}.%p",
        "CUDA_COREDUMP_GENERATION_FLAGS": DUMP_FLAGS,
    }


async def _start_reporter(
    kernel: KernelProcess, on_fault: Callable[..., Awaitable[object]]
) -> Reporter:
    # The kernel waits for the proxy's first word, so that comes before these imports.
    from dap_cuda.cli.kernel_reports import KernelReports

    return await KernelReports.start(kernel, on_fault)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), _dump_variables, _start_reporter))

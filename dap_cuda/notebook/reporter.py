"""What the proxy needs of the commands' reports, which are a layer above it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from dap_cuda.client.client import Body, Client
from dap_cuda.notebook.process import KernelProcess


class Reporter(Protocol):
    def compiled_kernels(self) -> list[str]:
        """The names of the texts that were compiled with the debugger off."""

    def dumps(self) -> dict[int, Path]:
        """Those that the driver has begun to write, by process."""

    async def of_dump(self, pid: int, dump: Path) -> str: ...

    def of_error(self, name: str) -> str:
        """For a fault that has left no dump."""

    async def of_stop(self, adapter: Client, event: Body) -> str: ...


# It also answers the agent while the debugger is off, and passes the question `fault` on.
StartReporter = Callable[[KernelProcess, Callable[..., Awaitable[object]]], Awaitable[Reporter]]

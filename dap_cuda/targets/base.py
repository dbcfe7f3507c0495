"""What the session needs from any kind of debuggee."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from dap_cuda.cuda.host_map import HostMap
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop


class Console(Protocol):
    """The editor, as far as a target sees it."""

    def say(self, text: str) -> None: ...

    async def program_output(self, category: str, text: str) -> None: ...

    async def run_in_terminal(self, arguments: dict[str, Any]) -> None: ...


class Target(ABC):
    """`program` is the executable or script, if known. `cwd` is where sources are looked for."""

    program: str
    cwd: str
    is_live: bool
    pid: int | None = None
    blocks_launches = False
    is_python = False
    # Why Python lines take no breakpoints, or "" if debugpy will be in the program.
    why_no_debugpy = "Only a program that runs can take breakpoints in Python code."

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        return {}

    @abstractmethod
    async def prepare(self, gdb: Gdb) -> None:
        """Does all that can fail before breakpoints are set."""

    @abstractmethod
    async def start(self, gdb: Gdb) -> Stop | None:
        """Returns the stop of a debuggee that begins stopped."""

    def ending(self) -> AbstractContextManager[None]:
        """On leaving, kills whatever is left of the processes that this target started."""
        return nullcontext()

    @abstractmethod
    async def close(self) -> None:
        """Delivers the last of the program's output, and frees the rest."""

    @abstractmethod
    def write_input(self, data: bytes | None) -> None:
        """Sends to the program's standard input. None is the end of it."""

    def host_map(self) -> HostMap | None:
        return None

    def permissions_at(self, address: int) -> str | None:
        """The host's view of an address: such as "r-xp", "" if unmapped, or None if unknown."""
        host_map = self.host_map()
        return host_map.at(address).permissions if host_map else None

"""Reports of a Jupyter kernel's GPU faults, made as `dap-cuda watch` and `run` make theirs."""

import asyncio
import contextlib
import os
import re
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.agent.watch_format import DUMP
from dap_cuda.cli.headless.gathering import Gatherer
from dap_cuda.cli.headless.secrets import mask_stop
from dap_cuda.cli.headless.text import describe_stop
from dap_cuda.cli.watching.agent_files import AgentFiles
from dap_cuda.cli.watching.compiles import serve_compiles
from dap_cuda.cli.watching.launches import LaunchLog
from dap_cuda.cli.watching.looking import completed
from dap_cuda.cli.watching.stops import debugger_stop, empty_stop
from dap_cuda.client.client import Body, Client
from dap_cuda.errors import UserError
from dap_cuda.jit.kernels import Kernels
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.protocol.report import Stop
from dap_cuda.sanitizer.questions import listen
from dap_cuda.targets.core import is_whole_dump

_DUMP_SECONDS = 60
_TITLE = "GPU fault"
_FOR_MORE = (
    "For the values, restart, and run the cell with the debugger on or under %%cuda_check.\n"
)


@dataclass
class KernelReports:
    kernel: KernelProcess
    files: AgentFiles
    kernels: Kernels
    server: asyncio.Server

    @classmethod
    async def start(
        cls, kernel: KernelProcess, on_fault: Callable[..., Awaitable[object]]
    ) -> "KernelReports":
        listener = listen(kernel.folder).detach()
        served = await serve_compiles(kernel.folder, listener, lambda text: None, fault=on_fault)
        return cls(kernel, AgentFiles(kernel.folder), *served)

    def compiled_kernels(self) -> list[str]:
        return list(self.kernels.programs)

    def dumps(self) -> dict[int, Path]:
        # A cleaner of old temporary files may have removed the folder.
        with contextlib.suppress(FileNotFoundError):
            return {pid: self.files.path(DUMP, pid) for pid in self.files.pids_with(DUMP)}
        return {}

    async def of_dump(self, pid: int, dump: Path) -> str:
        deadline = time.monotonic() + _DUMP_SECONDS
        while not is_whole_dump(dump) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        # The kernel says only now which modules it has imported.
        for program in list(self.kernels.programs.values()):
            await self.kernels.add(program.text)
        try:
            with tempfile.TemporaryDirectory(dir=self.kernel.folder) as sources:
                self._link_sources(Path(sources))
                stop = await debugger_stop({"coreFile": str(dump), "cwd": sources})
        except UserError as error:
            stop = empty_stop(_TITLE, True, f"Its core dump cannot be read. {error}")
        return self._without_debugger(stop, pid)

    def of_error(self, name: str) -> str:
        return self._without_debugger(empty_stop(_TITLE, True, f"{name}."), self.kernel.pid)

    async def of_stop(self, adapter: Client, event: Body) -> str:
        mask_stop(stop := await Gatherer(adapter, event).stop([], None, None))
        return _text_of(stop)

    def _without_debugger(self, stop: Stop, pid: int) -> str:
        stop = completed(stop, pid, [], LaunchLog(self.files, pid))
        stop.pid = None if pid == self.kernel.pid else pid
        return f"{_text_of(stop)}\n{_FOR_MORE}"

    def _link_sources(self, folder: Path) -> None:
        """Only the files that the kernels came from, as a cell's earlier texts would tie."""
        used = {file.path for file in self.kernels.files_used()}
        for number, path in enumerate(sorted(used)):
            (folder / f"{number}-{os.path.basename(path)}").symlink_to(path)


def _text_of(stop: Stop) -> str:
    # A notebook has no such option.
    return re.sub(r"; --verbose shows them", "", describe_stop(stop, False)).lstrip("\n")

"""Answers the agent, which gives each kernel string a name and line tables."""

import asyncio
import os
import socket
from collections.abc import Callable
from pathlib import Path

from dap_cuda.jit.agent_link import AgentLink
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.index import Index
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.project import Project
from dap_cuda.sanitizer.questions import serve_on
from dap_cuda.shim.launch_log import shim_for
from dap_cuda.sources.programs import Program


class _NoBreakpoints:
    def files(self) -> list[str]:
        return []

    def wants(self, program: Program) -> bool:
        return False

    def conditions_in(self, program: Program) -> dict[int, list[str]]:
        return {}


async def serve_compiles(
    folder: Path, listener: int, remark: Callable[[str], None], **more: Callable[..., object]
) -> tuple[Kernels, asyncio.Server]:
    """`more` answer further kinds of question."""
    kernels = Kernels(Index(Project([os.getcwd()]), "", list, folder, remark))
    builds = Builds(kernels, _NoBreakpoints(), "lines", lambda: True, remark)
    agent = AgentLink(builds, remark, lambda log: None)
    agent.answers.update(launch_shim=shim_for, **more)
    return kernels, await serve_on(socket.socket(fileno=listener), agent)

"""Gives a module's other build the same checks as the one that the program has loaded."""

import asyncio
from dataclasses import dataclass

from dap_cuda.checks.modules import Modules
from dap_cuda.jit.rebuilding import Compiled
from dap_cuda.launches.shim import Module


@dataclass
class Instrumenting:
    modules: Modules

    def wanted_in(self, module: Module) -> bool:
        return False

    async def cubin_of(self, module: Module, compiled: Compiled | None) -> bytes:
        assert compiled
        checked = await asyncio.to_thread(self.modules.with_checks, compiled.ptx, module.device)
        return checked or compiled.cubin

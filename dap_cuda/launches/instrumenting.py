"""Adds the checks, and the code of data breakpoints, to a module's other build."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field

from dap_cuda.checks.modules import Modules
from dap_cuda.errors import UserError
from dap_cuda.jit.assembling import NoPtx
from dap_cuda.jit.rebuilding import Compiled
from dap_cuda.launches.shim import Kernel, Module
from dap_cuda.launches.shim_format import Reach
from dap_cuda.ptx.rewriting import files_in


@dataclass
class Instrumenting:
    modules: Modules
    # Whether a data breakpoint is for this kernel.
    is_watched: Callable[[Kernel], bool]
    warn: Callable[[str], None]
    # Those that have the code. A data breakpoint that goes just leaves it idle.
    watching: set[Module] = field(default_factory=set)
    _ptx: dict[Module, str] = field(default_factory=dict)

    async def watches(self, kernel: Kernel, has_recipe: bool) -> bool:
        """Whether its module is to stop at writes."""
        module = kernel.module
        if module in self.watching:
            return True
        return self.is_watched(kernel) and (has_recipe or bool(await self.ptx_of(module)))

    async def ptx_of(self, module: Module) -> str:
        """Its own, if it is the user's and has any."""
        if module not in self._ptx:
            try:
                self._ptx[module] = await asyncio.to_thread(self._find_ptx, module)
            except UserError as error:
                self._ptx[module] = ""
                self.warn(str(error))
        return self._ptx[module]

    async def cubin_of(self, module: Module, compiled: Compiled | None, watches: bool) -> bytes:
        ptx = compiled.ptx if compiled else await self.ptx_of(module)
        try:
            cubin = await asyncio.to_thread(self.modules.instrumented, ptx, module.device, watches)
        except NoPtx as error:
            if watches or not compiled:
                raise UserError(f"{error}.") from None
            cubin = b""
        self.watching |= {module} if watches else set()
        return cubin or (compiled.cubin if compiled else b"")

    def _find_ptx(self, module: Module) -> str:
        if module.reach is Reach.FOREIGN or not (module.image or module.file):
            return ""
        try:
            ptx = self.modules.ptx_of(module.image, module.origin, module.device)
        except NoPtx as error:
            if module.file:
                name = os.path.basename(module.file)
                raise UserError(f"The kernels of {name} cannot stop at a write: {error}.") from None
            return ""
        is_users = module.file or any(map(self.modules.is_users, files_in(ptx).values()))
        return ptx if is_users else ""

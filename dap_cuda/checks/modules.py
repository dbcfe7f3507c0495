"""Builds each module of the user's again with checks in it, as the program loads it."""

import asyncio
import mmap
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dap_cuda.agent import checks_format, is_installed
from dap_cuda.checks.coverage import Coverage
from dap_cuda.checks.reports import CheckedModule
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.assembling import Assembler, NoPtx
from dap_cuda.linux import system
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.nans import add_nans
from dap_cuda.ptx.rewriting import Rewriter
from dap_cuda.sources.compiled_lines import TEST
from dap_cuda.targets.base import Target

# The driver may keep using an image. Pages cost nothing until they are written.
_IMAGE_ROOM = 4 << 30


@dataclass
class Modules:
    gdb: Gdb
    target: Target
    places: Places
    # The agent's.
    folder: Path

    def __post_init__(self) -> None:
        self.checked: list[CheckedModule] = []
        self.coverage = Coverage()
        self._checks: list[str] = []
        self._tables = self._next_image = 0

    async def prepare(self, checks: list[str], tables: int) -> None:
        """Needs a host thread selected. `tables` is the address of the tables of arrays."""
        self._checks, self._tables = checks, tables
        self._next_image = await self.gdb.map_memory(_IMAGE_ROOM, mmap.PROT_READ)

    async def replacement_for(self, image: int, device: int) -> int:
        """The address of a build with checks, or 0. `device` is the GPU's architecture."""
        host_map = self.target.host_map()
        file = host_map.at(image).file if host_map else ""
        if is_installed(file) or file.startswith(("/usr/", "/lib")):
            return 0
        cubin = await asyncio.to_thread(self._build, image, device, file.startswith("/"))
        if not cubin:
            return 0
        address, self._next_image = self._next_image, self._next_image + len(cubin) // 64 * 64 + 64
        await self.gdb.write_host_memory(address, cubin)
        return address

    def _build(self, image: int, device: int, is_in_users_file: bool) -> bytes:
        assembler = Assembler(self.folder, self.gdb.environment["PATH"])
        try:
            ptx = assembler.ptx_at(partial(system.read_memory, self.target.pid or 0), image, device)
        except NoPtx as error:
            self.coverage.note_refused([], str(error) * is_in_users_file)
            return b""
        return self.with_checks(ptx, device, is_in_users_file)

    def with_checks(self, ptx: str, device: int, is_in_users_file: bool = False) -> bytes:
        """A cubin, or nothing if it is to get none."""
        if not self._checks:
            return b""
        assembler = Assembler(self.folder, self.gdb.environment["PATH"])
        rewriter = Rewriter(ptx, 1 + sum(len(each.sites) for each in self.checked))
        kernels = [each.name for each in rewriter.functions if each.is_kernel]
        if not (kernels and (is_in_users_file or any(map(self.is_users, rewriter.files.values())))):
            return b""
        try:
            if "bounds" in self._checks:
                lists = checks_format.POOLED_AT, checks_format.WHOLE_AT
                add_bounds(rewriter, self._tables, *lists, TEST)
            if "nan" in self._checks:
                add_nans(rewriter)
            cubin = assembler.cubin_of(rewriter.finish(), device)
        # PTX that is not as expected must cost only the check.
        except (NoPtx, ValueError, LookupError) as error:
            self.coverage.note_refused(kernels, str(error))
            return b""
        is_triton = ptx.startswith(checks_format.TRITON)
        self.checked.append(CheckedModule(rewriter.sites, rewriter.files, is_triton))
        self.coverage.note_checked(kernels)
        return cubin

    def is_users(self, file: str) -> bool:
        program = self.places.program_at(file)
        return program.is_users if program else bool(file) and not is_library_code(file)

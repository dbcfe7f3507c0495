"""Builds each module of the user's again with checks in it, as the program loads it."""

import asyncio
import contextlib
import mmap
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dap_cuda.agent import checks_format, is_installed, record_format
from dap_cuda.checks.coverage import Coverage
from dap_cuda.checks.reports import CheckedModule
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.assembling import Assembler, NoPtx
from dap_cuda.linux import system
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.nans import add_nans
from dap_cuda.ptx.rewriting import Rewriter, files_in
from dap_cuda.ptx.writes import add_writes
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
        read = partial(system.read_memory, self.target.pid or 0)
        try:
            ptx = self.assembler().ptx_at(read, image, device)
        except NoPtx as error:
            self.coverage.note_refused([], str(error) * is_in_users_file)
            return b""
        if not (is_in_users_file or any(map(self.is_users, files_in(ptx).values()))):
            return b""
        with contextlib.suppress(NoPtx):
            return self.instrumented(ptx, device, watches=False)
        return b""

    def ptx_of(self, image: bytes, address: int, device: int) -> str:
        """For a module that is loaded already. With no `image`, it is at that address."""
        folders = checks_format.PTX_FOLDER, checks_format.LATER_PTX_FOLDER
        assembler = self.assembler(*folders)
        if image:
            return assembler.ptx_at(lambda at, size: (image + b"\0")[at : at + size], 0, device)
        return assembler.ptx_at(partial(system.read_memory, self.target.pid or 0), address, device)

    def instrumented(self, ptx: str, device: int, watches: bool) -> bytes:
        """A cubin with the checks, and if it `watches`, with the code of data breakpoints.

        It is empty if there is nothing to add.
        """
        if not (self._checks or watches):
            return b""
        rewriter = Rewriter(ptx, 1 + sum(len(each.sites) for each in self.checked))
        if not (kernels := [each.name for each in rewriter.functions if each.is_kernel]):
            return b""
        try:
            if "bounds" in self._checks:
                lists = checks_format.POOLED_AT, checks_format.WHOLE_AT
                add_bounds(rewriter, self._tables, *lists, TEST)
            if "nan" in self._checks:
                add_nans(rewriter)
            if watches:
                ranges = record_format.LAUNCH_BYTES // 16 - 1
                add_writes(rewriter, record_format.LAUNCH_VARIABLE, ranges, TEST)
            cubin = self.assembler().cubin_of(rewriter.finish(), device)
        # PTX that is not as expected must cost only the check.
        except (NoPtx, ValueError, LookupError) as error:
            self.coverage.note_refused(kernels, str(error))
            raise NoPtx(str(error)) from None
        is_triton = ptx.startswith(checks_format.TRITON)
        self.checked.append(CheckedModule(rewriter.sites, rewriter.files, is_triton))
        self.coverage.note_checked(kernels)
        return cubin

    def assembler(self, *offered: str) -> Assembler:
        return Assembler(self.folder, self.gdb.environment["PATH"], *offered)

    def is_users(self, file: str) -> bool:
        program = self.places.program_at(file)
        return program.is_users if program else bool(file) and not is_library_code(file)

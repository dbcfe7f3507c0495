"""Puts checks into the kernels that the program loads, and hears what they report."""

import asyncio
import mmap
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dap_cuda.agent import checks_format, is_installed
from dap_cuda.checks import bounds, nans
from dap_cuda.checks.arrays import Arrays
from dap_cuda.checks.coverage import Coverage
from dap_cuda.checks.reports import CheckedModule, KernelReport
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.breakpoints import at_address
from dap_cuda.gdb.call_graph import symbol_address
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.jit.assembling import Assembler, NoPtx
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.nans import add_nans
from dap_cuda.ptx.rewriting import FINDING, Rewriter
from dap_cuda.shim import loader
from dap_cuda.targets.base import Target

EXPLAINERS = {"bounds": bounds.explain, "nan": nans.explain}
_MODULE, _KERNEL, _STILL_RUNNING, _NO_TABLES, _PLACE = range(1, 6)
_QUESTION = struct.Struct("<3Q")
# For the modules that take the place of the program's. Pages cost nothing until they are written.
_IMAGE_ROOM = 4 << 30
_MOST_FRAMES = 64
_MOST_HOST_PLACES = 4096
_LONGEST_NAME = 1 << 16


@dataclass
class KernelChecks:
    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    memory: Memory
    places: Places
    arrays: Arrays
    editor: Editor
    # Those that the editor or the configuration asks for now.
    asked_for: Callable[[], set[str]]
    folder: Path

    def __post_init__(self) -> None:
        self._running: list[str] | None = None
        self._shim: dict[str, int] = {}
        self._list_pools = self._next_image = 0
        self._modules: list[CheckedModule] = []
        self._seen: set[tuple[str, str, int]] = set()
        self._coverage = Coverage()

    @property
    def running(self) -> list[str]:
        """It is settled at the first need, as all of a run's kernels must get the same."""
        if self._running is None:
            self._running = sorted(self.asked_for() & EXPLAINERS.keys())
        return self._running

    def mention_late(self) -> None:
        for name in sorted(self.asked_for() & EXPLAINERS.keys()):
            if self.target.run_remotely or not (self.target.is_at_start or self.target.is_worker):
                self.editor.warn_once(f"The check `{name}` needs a program that is launched here.")
            elif self._running is not None and name not in self._running:
                self.editor.warn_once(f"The check `{name}` takes effect when you restart.")

    async def load(self) -> None:
        """Needs a host thread selected, as the program starts CUDA."""
        if not self.running or self.target.run_remotely:
            return
        try:
            values = {"list_pools": self._list_pools}
            if "bounds" in self.running:
                protection = mmap.PROT_READ | mmap.PROT_WRITE
                values["tables"] = await self.gdb.map_memory(checks_format.TABLES_BYTES, protection)
                # Python's arrays have their places from the agent.
                values["places_left"] = 0 if self.target.is_python else _MOST_HOST_PLACES
            self._next_image = await self.gdb.map_memory(_IMAGE_ROOM, mmap.PROT_READ)
            self._shim = await loader.load(self.gdb, loader.CHECKS_IMAGE, values)
        except GdbError as error:
            self._running = []
            self.editor.warn_once(f"No kernel is checked: {error} That needs CUDA 12.3's driver.")
            return
        self.arrays.tables = values.get("tables", 0)
        await self.gdb.breakpoints.internal(
            at_address(self._shim["ask_adapter"]), self._on_question
        )

    def answers(self) -> dict[str, Callable[..., object]]:
        """To the agent's questions."""

        async def use_pools(address: int) -> None:
            self._list_pools = address
            await self._set("list_pools", address)

        return {
            "checks": lambda: self.running,
            "pools": use_pools,
            "unseen_arrays": lambda: self.editor.warn_once(
                "The bounds of CuPy's arrays are not checked while some are in use that come from "
                "another pool, thread or GPU."
            ),
        }

    def mention_coverage(self) -> None:
        if self._shim:
            self.editor.say(self._coverage.summary(self.running))

    async def suspend(self, is_on: bool) -> None:
        await self._set("is_suspended", is_on)

    async def report_at(self, thread: GpuKey, top: Frame) -> KernelReport | None:
        """What a trap stands for, if it is a check's. The thread can then go on."""
        async with self.selector.at(thread) as gdb:
            _, path = (self._modules and await gdb.section_at(top.address)) or ("", "")
            if not (address := path and system.parse_file(symbol_address, path, FINDING)):
                return None
            number, *words = struct.unpack("<I4xQQ", await self.memory.read(Location(address), 24))
            module = next((each for each in self._modules if number in each.sites), None)
            if module is None:
                return None
            await self.memory.write(Location(address), bytes(4))
        (kernel,) = await self.grid.kernels(Coordinates(kernel=thread.kernel))
        frames = await self.selector.frames(thread, _MOST_FRAMES)
        found = module, path, module.sites[number], (words[0], words[1])
        return KernelReport(*found, thread, kernel, frames, self.places, self.memory)

    async def explain(self, report: KernelReport) -> Fault | None:
        """None if it is no finding, or one that has been shown."""
        check = report.site.check
        fault = await EXPLAINERS[check](report, self.arrays) if check in self.asked_for() else None
        if fault is None:
            return None
        own = (each for each in report.frames if self._is_users(each.file))
        frame = next(own, report.frames[0])
        place = self.places.locate(frame.file, frame.line)
        line = (place.source and place.source.path) or frame.function, place.line
        # One NaN is often stored in several places.
        line = next(((e.path, e.line) for e in fault.related if e.role == "made"), line)
        is_new = (check, *line) not in self._seen
        self._seen.add((check, *line))
        return fault if is_new else None

    async def add_to(self, fault: Fault, address: int | None) -> Fault:
        """For a fault in any kernel, if its address is in an array that has been freed."""
        array = await self.arrays.freed_at(address) if address and self.arrays.tables else None
        if not (address and array):
            return fault
        said = (
            f"That is in an array of {array.end - array.start:,} bytes, {bounds.lifetime(array)}."
        )
        return replace(
            fault,
            explanation=f"{fault.explanation} {said}",
            related=(*fault.related, *bounds.related(array)),
            buffer=bounds.buffer(address, array, None),
        )

    async def _set(self, name: str, value: int) -> None:
        if name in self._shim:
            await self.gdb.write_host_memory(self._shim[name], struct.pack("<Q", value))

    async def _on_question(self, stop: Stop) -> None:
        async with self.selector.at(HostKey(stop.host_thread)) as gdb:
            address = await gdb.evaluate_integer("$rdi")
            kind, subject, detail = _QUESTION.unpack(await gdb.read_host_memory(address, 24))
            answer = 0
            if kind == _MODULE and subject:
                answer = await self._replacement_for(subject, detail)
            elif kind == _MODULE:
                self._coverage.take_back("the driver refused their build with checks")
            elif kind == _KERNEL:
                name = await gdb.read_host_string(subject, _LONGEST_NAME)
                answer = self._coverage.note_launched(name.decode(errors="replace"))
            elif kind == _PLACE:
                answer = await self.arrays.note_host_line()
            elif kind == _STILL_RUNNING:
                self.editor.warn_once(
                    "Bounds are not checked from here on. A kernel has run for long, and may be "
                    "waiting for the host, so the arrays that it was given cannot change."
                )
            elif kind == _NO_TABLES:
                raise GdbError("The GPU cannot read the table of arrays. Restart without `bounds`.")
            await gdb.write_host_memory(address + _QUESTION.size, struct.pack("<Q", answer))

    async def _replacement_for(self, image: int, device: int) -> int:
        await self.target.survey(self.gdb, again=True)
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
            self._coverage.note_refused([], str(error) * is_in_users_file)
            return b""
        rewriter = Rewriter(ptx, 1 + sum(len(each.sites) for each in self._modules))
        kernels = [each.name for each in rewriter.functions if each.is_kernel]
        if not (
            kernels and (is_in_users_file or any(map(self._is_users, rewriter.files.values())))
        ):
            return b""
        try:
            if "bounds" in self.running:
                lists = checks_format.POOLED_AT, checks_format.WHOLE_AT
                add_bounds(rewriter, self.arrays.tables, *lists)
            if "nan" in self.running:
                add_nans(rewriter)
            cubin = assembler.cubin_of(rewriter.finish(), device)
        # PTX that is not as expected must cost only the check.
        except (NoPtx, ValueError, LookupError) as error:
            self._coverage.note_refused(kernels, str(error))
            return b""
        is_triton = ptx.startswith(checks_format.TRITON)
        self._modules.append(CheckedModule(rewriter.sites, rewriter.files, is_triton))
        self._coverage.note_checked(kernels)
        return cubin

    def _is_users(self, file: str) -> bool:
        program = self.places.program_at(file)
        return program.is_users if program else bool(file) and not is_library_code(file)

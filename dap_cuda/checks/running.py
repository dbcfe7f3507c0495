"""Runs the checks that need the debugger: loads their shim, and hears what it and kernels say."""

import mmap
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from dap_cuda.agent import checks_format
from dap_cuda.checks import bounds, launch, nans, op_nans
from dap_cuda.checks.arrays import Arrays
from dap_cuda.checks.modules import Modules
from dap_cuda.checks.reports import KernelReport, Line
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.breakpoints import at_symbol
from dap_cuda.gdb.call_graph import symbol_address
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.ptx.rewriting import FINDING
from dap_cuda.shim import loader
from dap_cuda.targets.base import Target

EXPLAINERS = {"bounds": bounds.explain, "nan": nans.explain}
_MODULE, _KERNEL, _STILL_RUNNING, _NO_TABLES, _PLACE, _FAILED = range(1, 7)
_QUESTION = struct.Struct("<3Q")
_MOST_FRAMES = 64
_MOST_HOST_PLACES = 4096
_LONGEST_NAME = 1 << 16


@dataclass
class Checks:
    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    memory: Memory
    places: Places
    arrays: Arrays
    modules: Modules
    editor: Editor
    # Those that the editor or the configuration asks for now.
    asked_for: Callable[[], set[str]]

    def __post_init__(self) -> None:
        self._running: list[str] | None = None
        self._shim: dict[str, int] = {}
        self._list_pools = 0
        self._question: int | None = None
        self._seen: set[tuple[str, str, int]] = set()
        self._on_host: Fault | None = None

    @property
    def running(self) -> list[str]:
        """It is settled at the first need, as all of a run's kernels must get the same."""
        if self._running is None:
            self._running = sorted(self.asked_for() & {*EXPLAINERS, "launch"})
        return self._running

    @property
    def _in_code(self) -> list[str]:
        return [each for each in self.running if each in EXPLAINERS]

    def take_finding(self) -> Fault | None:
        """One that the host has just come to."""
        fault, self._on_host = self._on_host, None
        return fault

    def mention_late(self) -> None:
        for name in sorted(self.asked_for() & EXPLAINERS.keys()):
            if self.target.run_remotely or not (self.target.is_at_start or self.target.is_worker):
                self.editor.warn_once(f"The check `{name}` needs a program that is launched here.")
            elif self._running is not None and name not in self._running:
                self.editor.warn_once(f"The check `{name}` takes effect when you restart.")

    def on_exec(self) -> None:
        self._shim, self._list_pools = {}, 0

    async def load(self) -> None:
        """Needs a host thread selected, as the program starts CUDA."""
        if not self.running or self.target.run_remotely:
            return
        try:
            values = {"list_pools": self._list_pools, "has_kernel_checks": bool(self._in_code)}
            if "bounds" in self.running:
                protection = mmap.PROT_READ | mmap.PROT_WRITE
                values["tables"] = await self.gdb.map_memory(checks_format.TABLES_BYTES, protection)
                # Python's arrays have their places from the agent.
                values["places_left"] = 0 if self.target.is_python else _MOST_HOST_PLACES
            if self._in_code:
                await self.modules.prepare(self._in_code, values.get("tables", 0))
            (values["on_question"],) = await loader.addresses_of(self.gdb, [loader.QUESTION_SIGNAL])
            self._shim = await loader.load(self.gdb, loader.CHECKS_IMAGE, values)
        except GdbError as error:
            if self._in_code:
                self.editor.warn_once(
                    f"No kernel is checked: {error} That needs CUDA 12.3's driver."
                )
            self._running = [each for each in self.running if each not in EXPLAINERS]
            return
        self.arrays.tables = values.get("tables", 0)
        if self._question is None:
            place = at_symbol(loader.QUESTION_SIGNAL)
            self._question = await self.gdb.breakpoints.internal(place, self._on_question)

    def answers(self) -> dict[str, Callable[..., object]]:
        """To the agent's questions."""

        def arguments(text: str, kernel: str, arguments: list[list[Any]]) -> None:
            if "launch" in self.asked_for():
                self._on_host = launch.misfit(
                    text, kernel, [launch.Argument(*e) for e in arguments]
                )

        def op_nan(nan: object, fate: str, line: Line | None) -> None:
            first = msgspec.convert(nan, checks_format.OpNan)
            # One that comes from elsewhere is most likely the one that a kernel was shown to store.
            is_shown = first.is_given and any(check == "nan" for check, *_ in self._seen)
            if "nan" in self.asked_for() and not is_shown:
                self._on_host = op_nans.explain(first, fate, line and (line[0], line[1]))

        return {
            "arguments": arguments,
            "op_nan": op_nan,
            "untested_op": lambda op, error: self.editor.warn_once(
                f"The check `nan` could not test PyTorch's `{op}`, and may miss a NaN: {error}"
            ),
            "watching_ops": lambda: setattr(self.modules.coverage, "watches_torch_ops", True),
            "checks": lambda: self.running,
            "unseen_arrays": lambda: self.editor.warn_once(
                "The bounds of CuPy's arrays are not checked while some are in use that come from "
                "another pool, thread or GPU."
            ),
        }

    async def use_pools(self, address: int) -> None:
        self._list_pools = address
        await self._set("list_pools", address)

    def mention_coverage(self) -> None:
        if self._shim and self._in_code:
            self.editor.say(self.modules.coverage.summary(self._in_code))

    async def suspend(self, is_on: bool) -> None:
        await self._set("is_suspended", is_on)

    async def report_at(self, thread: GpuKey, top: Frame) -> KernelReport | None:
        """What a trap stands for, if it is a check's. The thread can then go on."""
        async with self.selector.at(thread) as gdb:
            _, path = (self.modules.checked and await gdb.section_at(top.address)) or ("", "")
            if not (address := path and system.parse_file(symbol_address, path, FINDING)):
                return None
            number, *words = struct.unpack("<I4xQQ", await self.memory.read(Location(address), 24))
            module = next((each for each in self.modules.checked if number in each.sites), None)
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
        own = (each for each in report.frames if self.modules.is_users(each.file))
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
                answer = await self.modules.replacement_for(subject, detail)
            elif kind == _MODULE:
                self.modules.coverage.take_back("the driver refused their build with checks")
            elif kind == _KERNEL:
                name = await gdb.read_host_string(subject, _LONGEST_NAME)
                answer = self.modules.coverage.note_launched(name.decode(errors="replace"))
            elif kind == _PLACE:
                answer = await self.arrays.note_host_line()
            elif kind == _FAILED and "launch" in self.asked_for():
                shape = struct.unpack("<7I", await gdb.read_host_memory(subject, 28))
                await self._on_failed_launch(launch.why_failed(detail, shape))
            elif kind == _STILL_RUNNING:
                self.editor.warn_once(
                    "Bounds are not checked from here on. A kernel has run for long, and may be "
                    "waiting for the host, so the arrays that it was given cannot change."
                )
            elif kind == _NO_TABLES:
                raise GdbError("The GPU cannot read the table of arrays. Restart without `bounds`.")
            await gdb.write_host_memory(address + _QUESTION.size, struct.pack("<Q", answer))

    async def _on_failed_launch(self, why: str) -> None:
        frames = await self.gdb.frames(1, _MOST_FRAMES) if why else []
        fault = launch.unnoticed_failure(why, frames, self.places)
        if (
            fault
            and fault.site
            and (key := ("launch", fault.site.file, fault.site.line)) not in self._seen
        ):
            self._seen.add(key)
            self._on_host = fault
        elif why and not fault:
            self.editor.warn_once(f"A launch has failed, as {why}.")

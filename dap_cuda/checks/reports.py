"""What a kernel with checks has reported, and the tools that a check puts it in words with."""

import os
from dataclasses import dataclass

from dap_cuda.cuda.coordinates import GpuKey, short
from dap_cuda.cuda.memory import Memory
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.cuda import Kernel
from dap_cuda.ptx.rewriting import Site

Line = tuple[str, int]


@dataclass(frozen=True)
class CheckedModule:
    sites: dict[int, Site]
    files: dict[int, str]
    is_triton: bool


@dataclass(frozen=True)
class KernelReport:
    module: CheckedModule
    # cuda-gdb's copy of it.
    module_path: str
    site: Site
    # Their meaning is the check's.
    words: tuple[int, int]
    thread: GpuKey
    kernel: Kernel
    frames: list[Frame]
    places: Places
    memory: Memory

    def subject(self, thread: GpuKey | None = None) -> str:
        if self.module.is_triton:
            return f"program {short(self.thread.block, self.kernel.grid_dim)}"
        return (thread or self.thread).describe(self.kernel)

    def compiled_line(self, site: Site) -> Line | None:
        """The innermost that is the user's, as the debug information names it."""
        lines = [(self.module.files.get(file, ""), line) for file, line in site.instruction.places]
        own = (e for e in lines if self.places.program_at(e[0]) or not is_library_code(e[0]))
        return next(own, next(iter(lines), None))

    def line_of(self, site: Site) -> Line | None:
        compiled = self.compiled_line(site)
        return compiled and shown_line(self.places, *compiled)


def shown_line(places: Places, file: str, line: int) -> Line | None:
    place = places.locate(file, line)
    return (place.source.path, place.line) if place.source and place.source.path else None


def named(line: Line) -> str:
    return f"{os.path.basename(line[0])}:{line[1]}"

"""Naming threads, and reading and writing their coordinates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dap_cuda.errors import UserError
from dap_cuda.protocol.base import convert
from dap_cuda.protocol.cuda import Coordinates, Dim3, Focus, GpuThread, Kernel, Warp

LOGICAL = ("kernel", "block", "thread")
PHYSICAL = ("device", "sm", "warp", "lane")

_PART = re.compile(
    rf"\s*({'|'.join(LOGICAL + PHYSICAL)})\s*(?:\(\s*)?(\d{{1,10}}(?:\s*,\s*\d{{1,10}})*)\s*\)?",
    re.ASCII,
)


@dataclass(frozen=True)
class HostKey:
    number: int


@dataclass(frozen=True)
class GpuKey:
    """A GPU thread for as long as it lives: cuda-gdb numbers each launch as a new kernel."""

    kernel: int
    block: Dim3
    thread: Dim3

    @classmethod
    def of(cls, thread: Focus | GpuThread) -> "GpuKey":
        return cls(thread.kernel, thread.block, thread.thread)

    @classmethod
    def first_in(cls, warp: Warp) -> "GpuKey":
        return cls(warp.kernel, warp.block, warp.first_active_thread)

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.kernel, list(self.block), list(self.thread))

    def describe(self, kernel: Kernel | None = None) -> str:
        """In the words that the `cuda` console command takes."""
        grid_dim, block_dim = (kernel.grid_dim, kernel.block_dim) if kernel else (None, None)
        return f"block {short(self.block, grid_dim)} thread {short(self.thread, block_dim)}"

    def condition(self, kernel: Kernel) -> str:
        """A breakpoint's condition that holds in this thread alone."""
        parts = (
            ("blockIdx", self.block, kernel.grid_dim),
            ("threadIdx", self.thread, kernel.block_dim),
        )
        return " && ".join(
            f"{name}.{axis} == {value}"
            for name, index, extent in parts
            for axis, value, size in zip("xyz", index, extent, strict=True)
            if axis == "x" or size > 1
        )


@dataclass(frozen=True)
class ProgramKey(GpuKey):
    """A program of a Triton kernel, which is a block. To cuda-gdb it is that block's thread 0."""

    @classmethod
    def at(cls, kernel: int, block: Dim3) -> "ProgramKey":
        return cls(kernel, block, (0, 0, 0))

    def describe(self, kernel: Kernel | None = None) -> str:
        return f"program {short(self.block, kernel.grid_dim if kernel else None)}"

    def condition(self, kernel: Kernel) -> str:
        axes = [axis for axis in range(3) if not axis or kernel.grid_dim[axis] > 1]
        return " and ".join(f"tl.program_id({axis}) == {self.block[axis]}" for axis in axes)


ThreadKey = HostKey | GpuKey


def pad(index: Sequence[int]) -> Dim3:
    x, y, z = [*index, 0, 0][:3]
    return x, y, z


def full(index: Sequence[int]) -> str:
    return "({},{},{})".format(*pad(index))


def short(index: Dim3, extent: Dim3 | None = None) -> str:
    """Leaves out the trailing dimensions that the launch does not use."""
    used = [size > 1 for size in extent] if extent else [value > 0 for value in index]
    rank = 3 if used[2] else 2 if used[1] else 1
    return ",".join(map(str, index[:rank]))


def listed(index: Dim3, extent: Dim3) -> str:
    """As `short`, for a list that has commas of its own."""
    text = short(index, extent)
    return f"({text})" if "," in text else text


def linear(index: Dim3, extent: Dim3) -> int:
    return (index[2] * extent[1] + index[1]) * extent[0] + index[0]


def unlinear(position: int, extent: Dim3) -> Dim3:
    return (
        position % extent[0],
        position // extent[0] % extent[1],
        position // (extent[0] * extent[1]),
    )


def given(coordinates: Coordinates, parts: Sequence[str] = LOGICAL + PHYSICAL) -> list[str]:
    return [part for part in parts if getattr(coordinates, part) is not None]


def to_mi(coordinates: Coordinates) -> str:
    words = []
    for part in given(coordinates):
        value = getattr(coordinates, part)
        text = full(value) if isinstance(value, list) else value
        words.append(f"{part} {text}")
    return " ".join(words)


def parse_coordinates(text: str) -> Coordinates:
    """Reads `block 3 thread 7`, `block (1,2) thread 5,3` or `sm 1 warp 2 lane 3`."""
    parts: dict[str, int | list[int]] = {}
    text = text.strip()
    position = 0
    while position < len(text):
        match = _PART.match(text, position)
        if not match or match[1] in parts:
            raise UserError(
                f"Cannot read coordinates from '{text[position:].strip()}'. Write them like "
                "`cuda block 3 thread 7`, `cuda block 1,2 thread 5,3` or `cuda sm 1 warp 2 lane 3`."
            )
        numbers = [int(number) for number in match[2].split(",")]
        is_scalar = match[1] not in ("block", "thread") and len(numbers) == 1
        parts[match[1]] = numbers[0] if is_scalar else numbers
        position = match.end()
    return convert(parts, Coordinates, "coordinates")


def summarise(labels: Iterable[tuple[int, str]], limit: int = 6) -> str:
    """Folds (position, label) pairs with consecutive positions into `first to last` runs."""
    runs: list[list[str]] = []
    previous = None
    for position, label in sorted(set(labels)):
        if previous == position - 1:
            runs[-1][1:] = [label]
        else:
            runs.append([label])
        previous = position
    shown = [" to ".join(run) for run in runs[:limit]]
    return "; ".join(shown) + (f"; and {len(runs) - limit} more" if len(runs) > limit else "")

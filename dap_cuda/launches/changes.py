"""A write to watched memory, in words."""

from dataclasses import dataclass

from dap_cuda.breakpoints.gpu_data import Span
from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.cuda import dtypes
from dap_cuda.inspection.data.arrays import Array

_MOST_SHOWN = 4


@dataclass(frozen=True)
class Change:
    logical: LogicalBreakpoint
    span: Span
    # Where in it these whole elements begin.
    offset: int
    old: bytes
    new: bytes

    def __str__(self) -> str:
        span = self.span
        size = dtypes.size_of(span.dtype) if span.dtype else len(self.new)
        starts = range(0, len(self.new) - size + 1, size)
        differing = [at for at in starts if self.old[at : at + size] != self.new[at : at + size]]
        parts = []
        for at in (differing or starts[:1])[:_MOST_SHOWN]:
            old, new = (_text(span.dtype, each[at : at + size]) for each in (self.old, self.new))
            said = f"changed from {old} to {new}" if differing else f"was written, and stays {new}"
            parts.append(f"{_name(span, self.offset + at, size)} {said}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Written:
    changes: list[Change]
    # Such as "block 3 thread 7".
    writer: str


def elements_around(span: Span, start: int, end: int) -> tuple[int, int]:
    """The addresses of the whole ones that these bytes are in."""
    size = dtypes.size_of(span.dtype) if span.dtype else 1
    return start - (start - span.address) % size, end + (span.address - end) % size


def _name(span: Span, offset: int, size: int) -> str:
    if not span.dtype:
        return span.name + f" + {offset} bytes" * bool(offset)
    index, rest = list[int](), offset // size
    for extent in reversed(span.shape):
        rest, at = divmod(rest, extent)
        index.insert(0, at)
    return f"{span.name}{index or ''}"


def _text(dtype: str, data: bytes) -> str:
    from dap_cuda.inspection.data.array_reports import numbers_of

    if not dtype:
        return f"0x{data[::-1].hex()}"
    return str(numbers_of(Array(dtype, (1,), data))[0]).removesuffix(".0")

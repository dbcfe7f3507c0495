"""What a data breakpoint on the GPU's memory watches. `launches/writes.py` does the watching."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.errors import UserError

_AT_LAUNCH = " at each launch"
_ARGUMENT = re.compile(
    r"(?:\w+::)*(\w+):(\w+)\[\s*(-?\d{1,18}(?:\s*,\s*-?\d{1,18})*)\s*\]", re.ASCII
)


@dataclass(frozen=True)
class Span:
    """Contiguous elements. With no `dtype`, it is shown as bytes."""

    name: str
    address: int
    size: int
    dtype: str
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Element:
    """One of a kernel's argument, wherever that is at each launch."""

    kernel: str
    argument: str
    index: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.argument}{list(self.index)}"


def full_id(data_id: str) -> str:
    """`KERNEL:ARG[INDEX]` is an id that needs no request to get."""
    return data_id.strip() + _AT_LAUNCH if _ARGUMENT.fullmatch(data_id.strip()) else data_id


class GpuData:
    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._offered: dict[str, Span] = {}

    def offer(self, span: Span) -> str:
        id = f"{span.name} at {span.address:#x} #{next(self._numbers)}"
        self._offered[id] = span
        return id

    def watched_by(self, spec: BreakpointSpec) -> Span | Element | None:
        if found := _ARGUMENT.fullmatch(spec.data_id.removesuffix(_AT_LAUNCH)):
            return Element(found[1], found[2], tuple(map(int, found[3].split(","))))
        return self._offered.get(spec.data_id)

    def claims(self, spec: BreakpointSpec) -> bool:
        if self.watched_by(spec) and spec.access != "write":
            raise UserError("On the GPU, a data breakpoint sees only writes.")
        return self.watched_by(spec) is not None

"""An array in the program's memory, of any shape and strides."""

import math
from dataclasses import dataclass, field, replace

from dap_cuda.cuda.memory import Location
from dap_cuda.errors import UserError

# The length given to what a pointer points at.
ENDLESS = 1 << 48


@dataclass(frozen=True)
class Elements:
    """`pointer` is an expression that reads truly, and `origin` its value. Sizes are in bytes."""

    pointer: str
    origin: Location
    item_type: str
    item_size: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    # The index that a slice's first element had before.
    first: int = 0
    # For one that the adapter holds itself. Its addresses are offsets in these bytes.
    data: bytes | None = field(default=None, repr=False)

    @property
    def is_endless(self) -> bool:
        return self.shape[:1] == (ENDLESS,)

    @property
    def location(self) -> Location:
        return self.origin + self.offset

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == packed(self.shape, self.item_size)

    @property
    def expression(self) -> str:
        """Its first element."""
        index, rest = divmod(self.offset, self.item_size)
        if rest:
            return f"*(typeof({self.pointer}))((unsigned long){self.pointer} + {self.offset})"
        return f"{self.pointer}[{index}]"

    def shaped(self, shape: tuple[int, ...], strides: tuple[int, ...] | None = None) -> "Elements":
        """Its first axis, cut into these. With no `strides`, they are in C's order."""
        strides = packed(shape, self.strides[0]) if strides is None else strides
        return replace(self, shape=shape + self.shape[1:], strides=strides + self.strides[1:])

    def at(self, index: int, axis: int = 0) -> "Elements":
        if not (0 <= index < self.shape[axis] or (self.is_endless and not axis)):
            raise UserError(f"There is no element {index}: the length is {self.shape[axis]}.")
        return replace(
            self,
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            strides=self.strides[:axis] + self.strides[axis + 1 :],
            offset=self.offset + index * self.strides[axis],
            first=self.first if axis else 0,
        )

    def sliced(self, start: int, stop: int | None, axis: int = 0) -> "Elements":
        length = self.shape[axis]
        if stop is None and length == ENDLESS:
            raise UserError("A pointer has no end, so say where the slice stops: x[100:200].")
        stop = length if stop is None else stop
        if start > stop or stop - start >= ENDLESS:
            raise UserError(f"The slice {start}:{stop} is backwards, or too long.")
        if length != ENDLESS and not 0 <= start <= stop <= length:
            raise UserError(f"There are no elements {start}:{stop}: the length is {length}.")
        return replace(
            self,
            shape=(*self.shape[:axis], stop - start, *self.shape[axis + 1 :]),
            offset=self.offset + start * self.strides[axis],
            first=self.first if axis else self.first + start,
        )


def packed(shape: tuple[int, ...], step: int) -> tuple[int, ...]:
    return tuple(step * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))

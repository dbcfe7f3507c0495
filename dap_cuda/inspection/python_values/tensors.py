"""Arrays that are read only as far as they are looked at, and Triton's pointers into them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.array_reports import Numbers, numbers_of
from dap_cuda.inspection.data.arrays import Array, gather
from dap_cuda.inspection.data.elements import Elements, packed


@dataclass(frozen=True)
class Tensor:
    """`device` is empty for a block, and for the result of an expression."""

    elements: Elements
    device: str = ""

    @classmethod
    def at(cls, address: int, dtype: str, shape: tuple[int, ...], data: bytes | None) -> "Tensor":
        """Contiguous. With `data`, the address is an offset in that."""
        size = dtypes.size_of(dtype)
        parts = Location(address), dtype, size, shape, packed(shape, size)
        return cls(Elements("", *parts, data=data))

    @classmethod
    def of(cls, numbers: Any) -> "Tensor":
        array = numpy.asarray(numbers)
        return cls.at(0, array.dtype.name, array.shape, array.tobytes())

    @property
    def dtype(self) -> str:
        return self.elements.item_type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.elements.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(each // self.elements.item_size for each in self.elements.strides)

    @property
    def title(self) -> str:
        is_packed = self.elements.is_contiguous or self.elements.size <= 1 or not self.device
        strides = "" if is_packed else f" strides={self.strides}"
        return f"{self.dtype} {self.shape}{strides}"

    def view(self, index: tuple[Any, ...]) -> "Tensor":
        """For integers, slices, None and Ellipsis."""
        # NumPy works the view out, on an array that has no memory and is never read.
        whole = as_strided(numpy.empty(1, "u1"), self.shape, self.elements.strides)
        part = whole[index if Ellipsis in index else (*index, ...)]
        moved = part.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
        offset = self.elements.offset + moved
        elements = replace(self.elements, shape=part.shape, strides=part.strides, offset=offset)
        return replace(self, elements=elements)

    def index_of(self, address: int) -> tuple[int, ...] | None:
        """That of the element at this address."""
        rest, index = address - self.elements.location.address, [0] * len(self.shape)
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        for axis in sorted(axes, key=lambda axis: -self.elements.strides[axis]):
            if (stride := self.elements.strides[axis]) > 0:
                index[axis], rest = divmod(rest, stride)
        is_inside = all(0 <= at < size for at, size in zip(index, self.shape, strict=True))
        return tuple(index) if is_inside and not rest else None

    async def load(self, memory: Memory) -> Numbers:
        """The narrow floats become float32."""
        data = await gather(memory, self.elements) if self.elements.size else b""
        return numbers_of(Array(self.dtype, self.shape, data))


@dataclass(frozen=True)
class Pointers:
    """One or a block of them. They are shown as offsets from the kernel's argument `origin`."""

    addresses: Numbers
    dtype: str
    origin: str = ""
    base: int = 0

    @property
    def offsets(self) -> Numbers:
        """In elements. With no origin, these are the addresses."""
        size = dtypes.size_of(self.dtype) if self.origin else 1
        return numpy.asarray((self.addresses - self.base) // size)

    def moved(self, elements: Any) -> "Pointers":
        if numpy.asarray(elements).dtype.kind not in "biu":
            raise UserError("Only whole numbers can be added to a pointer.")
        steps = numpy.asarray(elements, "i8") * dtypes.size_of(self.dtype)
        return replace(self, addresses=numpy.asarray(self.addresses + steps))

    async def load(self, memory: Memory, mask: Any = True, other: Any = 0) -> Numbers:
        addresses, wanted = numpy.broadcast_arrays(self.addresses, numpy.asarray(mask, bool))
        size, chosen = dtypes.size_of(self.dtype), addresses[wanted]
        first = int(chosen.min()) if chosen.size else 0
        count = (int(chosen.max()) - first) // size + 1 if chosen.size else 0
        span = await Tensor.at(first, self.dtype, (count,), None).load(memory)
        result = numpy.array(numpy.broadcast_to(other, addresses.shape), span.dtype)
        result[wanted] = span[(chosen - first) // size]
        return result


@dataclass(frozen=True)
class Record:
    """A tuple, a block pointer, a descriptor or an aggregate of Triton's."""

    kind: str
    members: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Opaque:
    """A value of which only a text is known."""

    text: str

"""A PyTorch tensor, from the bytes of its `TensorImpl`.

A compiler describes that class only in PyTorch's own library, which has no debug information. So
each layout of PyTorch 2 is tried, and one counts only if its fields agree with each other.
"""

import contextlib
import math
import struct
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import cast

from dap_cuda.cuda.memory import Location, Memory

# Where an object's own fields begin, after its counts, and where its sizes and strides do.
_LAYOUTS = ((16, 64), (16, 56), (24, 72))
# The rank, five sizes and five strides, the offset, the count, the dtype, an optional device, and
# the dispatch keys.
_FIELDS = struct.Struct("<Q10qqqHbbB3xQ")
# The data, its deleter and context, the device, and the size in bytes.
_STORAGE = struct.Struct("<Q16xbb6xq")
_INLINE_RANK, _HIGHEST_RANK = 5, 64
# How many a plain tensor has, without autograd and with it. A conjugate view has one more.
_PLAIN_KEYS = (3, 5)
_DEVICES = {0: "cpu", 1: "cuda", 14: "meta"}
# In the order of `c10::ScalarType`, each with its size.
_DTYPES = (
    "uint8:1 int8:1 int16:2 int32:4 int64:8 float16:2 float32:4 float64:8 complex32:4 complex64:8 "
    "complex128:16 bool:1 qint8:1 quint8:1 qint32:4 bfloat16:2 quint4x2:1 quint2x4:1 bits1x8:1 "
    "bits2x4:1 bits4x2:1 bits8:1 bits16:2 float8_e5m2:1 float8_e4m3fn:1 float8_e5m2fnuz:1 "
    "float8_e4m3fnuz:1 uint16:2 uint32:4 uint64:8"
)


@dataclass(frozen=True)
class Tensor:
    """An undefined one has no device. `strides` are in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    device: str
    # Of its first element. None if it has no plain storage, as a sparse or meta tensor has not.
    address: int | None = None

    @property
    def is_contiguous(self) -> bool:
        return 0 in self.shape or all(
            length == 1 or stride == math.prod(self.shape[axis + 1 :])
            for axis, (length, stride) in enumerate(zip(self.shape, self.strides, strict=True))
        )


# Yields an address and a count, and is sent those bytes, or fewer if it cannot have them all.
Reading = Generator[tuple[int, int], bytes, Tensor | None]


def tensor_at(read: Callable[[int, int], bytes], impl: int) -> Tensor | None:
    reading = _in_any_layout(impl)
    try:
        wanted = next(reading)
        while True:
            wanted = reading.send(read(*wanted))
    except StopIteration as end:
        return cast(Tensor | None, end.value)


async def read_tensor(memory: Memory, impl: int) -> Tensor | None:
    reading = _in_any_layout(impl)
    try:
        address, count = next(reading)
        while True:
            address, count = reading.send(await memory.read(Location(address), count))
    except StopIteration as end:
        return cast(Tensor | None, end.value)


def _in_any_layout(impl: int) -> Reading:
    for head, sizes in _LAYOUTS:
        with contextlib.suppress(struct.error):
            if found := (yield from _read(impl, head, sizes)):
                return found
    return None


def _read(impl: int, head: int, sizes: int) -> Reading:
    data = yield impl, sizes + _FIELDS.size
    rank, *axes, offset, count, code, kind, index, has_device, keys = _FIELDS.unpack_from(
        data, sizes
    )
    (storage,) = struct.unpack_from("<Q", data, head)
    if rank > _HIGHEST_RANK or has_device > 1 or offset < 0:
        return None
    if rank > _INLINE_RANK:
        outside = yield axes[0], 16 * rank
        axes = list(struct.unpack(f"<{2 * rank}q", outside))
    shape, strides = tuple(axes[:rank]), tuple(axes[len(axes) // 2 :][:rank])
    if math.prod(shape) != count or min((*shape, *strides, 0)) < 0:
        return None
    if not has_device:
        return Tensor((), (), "", "") if (shape, strides, storage) == ((0,), (1,), 0) else None
    dtypes = _DTYPES.split()
    dtype, size = dtypes[code].split(":") if code < len(dtypes) else (f"ScalarType({code})", "0")
    device = _DEVICES.get(kind, f"DeviceType({kind})") + f":{index}" * (index >= 0)
    start = capacity = 0
    if storage:
        stored = yield storage + head, _STORAGE.size
        start, stored_kind, _, capacity = _STORAGE.unpack(stored)
        if stored_kind != kind:
            return None
    last = offset + sum((length - 1) * step for length, step in zip(shape, strides, strict=True))
    is_plain = storage and keys.bit_count() in _PLAIN_KEYS
    has_data = is_plain and (not count or (start and (last + 1) * int(size) <= capacity))
    return Tensor(shape, strides, dtype, device, start + offset * int(size) if has_data else None)

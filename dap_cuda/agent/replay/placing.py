"""Puts each array at the address that it had, so that the pointers among its data stay right."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import struct
from ctypes import c_size_t, c_void_p
from typing import Any, Iterator

from .arrays import Array
from .calls import CannotReplay, DriverError, call, result_of

# The driver takes addresses from the system in pieces of this size.
_PIECE = 32 << 20
_MARGIN = 2 * _PIECE
_NO_RESERVE, _FIXED_NO_REPLACE = 0x4000, 0x100000
# A `CUmemAllocationProp` for the first GPU's own memory, and a `CUmemAccessDesc` for that GPU.
_ON_DEVICE = struct.pack("<4i16x", 1, 0, 1, 0)
_READ_WRITE = struct.pack("<3i", 1, 0, 3)
_TENSOR_MAP_BYTES = 128


@contextlib.contextmanager
def addresses_held(arrays: list[Array]) -> Iterator[None]:
    """Meanwhile, neither a library nor the driver's own memory can land there."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype = c_void_p
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE | _FIXED_NO_REPLACE
    pieces = {
        at
        for start, end in _covering(arrays, _PIECE)
        for at in range(max(start - _MARGIN, _PIECE), end + _MARGIN, _PIECE)
    }
    size, offset = c_size_t(_PIECE), c_size_t(0)
    held = [libc.mmap(c_void_p(at), size, 0, flags, -1, offset) for at in sorted(pieces)]
    try:
        yield
    finally:
        for at in (each for each in held if each != c_void_p(-1).value):
            libc.munmap(c_void_p(at), size)


def map_memory(arrays: list[Array]) -> None:
    """Changes the `address` of each array whose own is taken."""
    page = result_of("cuMemGetAllocationGranularity", _ON_DEVICE, 0)
    groups = [
        (span, [each for each in arrays if span[0] <= each.captured_at < span[1]])
        for span in _covering(arrays, max(_PIECE, page))
    ]
    # Those that must move go last, or they might take the place of another.
    taken = [(span, group) for span, group in groups if not _map_in_place(span, group, page)]
    holder = next((each for each in arrays if each.holds_addresses), None)
    if taken and holder:
        raise CannotReplay(
            f"{holder.name} holds addresses, so the arrays must be where they were, but "
            f"{taken[0][1][0].captured_at:#x} is not free in this process."
        )
    for (start, end), group in taken:
        _map(group, page, result_of("cuMemAddressReserve", end - start, 0, 0, 0) - start)


def relocated(argument: dict[str, Any], arrays: list[Array]) -> bytes:
    value = bytearray.fromhex(argument["value"])
    for at in range(-argument["offset"] % 8, len(value) - 7, 8):
        (word,) = struct.unpack_from("<Q", value, at)
        # An array's end is a pointer too, unless the next one starts there.
        near = (each for each in arrays if 0 <= word - each.captured_at <= each.room)
        array = max(near, key=lambda each: each.captured_at, default=None)
        if array and array.address != array.captured_at:
            if len(value) == _TENSOR_MAP_BYTES:
                raise CannotReplay(
                    f"{argument['name']} may be a tensor map, so its array must be where it was, "
                    f"but {array.captured_at:#x} is not free in this process."
                )
            struct.pack_into("<Q", value, at, word + array.address - array.captured_at)
    return bytes(value)


def _map_in_place(span: tuple[int, int], arrays: list[Array], page: int) -> bool:
    pages = _covering(arrays, page)
    is_reserved = _reserve(*span) or _reserve(pages[0][0], pages[-1][1])
    if is_reserved:
        _map(arrays, page, 0)
    return is_reserved


def _reserve(start: int, end: int) -> bool:
    try:
        given = result_of("cuMemAddressReserve", end - start, 0, start, 0)
    except DriverError:
        return False
    # The address is only a hint.
    if given != start:
        call("cuMemAddressFree", given, end - start)
    return given == start


def _map(arrays: list[Array], page: int, shift: int) -> None:
    for start, end in _covering(arrays, page):
        address, size = start + shift, end - start
        call("cuMemMap", address, size, 0, result_of("cuMemCreate", size, _ON_DEVICE, 0), 0)
        call("cuMemSetAccess", address, size, _READ_WRITE, 1)
        call("cuMemsetD8_v2", address, 0, size)
    for each in arrays:
        each.address += shift


def _covering(arrays: list[Array], unit: int) -> list[tuple[int, int]]:
    """The fewest ranges of whole units."""
    ranges: list[tuple[int, int]] = []
    for each in sorted(arrays, key=lambda each: each.captured_at):
        start = each.captured_at // unit * unit
        end = -(-(each.captured_at + max(each.room, 1)) // unit) * unit
        if ranges and start <= ranges[-1][1]:
            start = ranges.pop()[0]
        ranges.append((start, end))
    return ranges

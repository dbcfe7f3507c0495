"""Puts each array at the address that it had, so that the pointers among its data stay right."""

from __future__ import annotations

import ctypes
import mmap
import struct
from ctypes import c_size_t, c_void_p
from typing import Any

from .arrays import Array
from .calls import CannotReplay, DriverError, call, result_of

# The driver gives the address that is asked for only if that is a multiple of this.
_PIECE = 32 << 20
_MARGIN = 2 * _PIECE
_ROOM_GIB = 16
_FIXED_NO_REPLACE = 0x100000
# A `CUmemAllocationProp` for the first GPU's own memory, and a `CUmemAccessDesc` for that GPU.
_ON_DEVICE = struct.pack("<4i16x", 1, 0, 1, 0)
_READ_WRITE = struct.pack("<3i", 1, 0, 3)
_TENSOR_MAP_BYTES = 128


def fence_off(arrays: list[Array]) -> None:
    """Call before CUDA starts, so that the driver's own memory lands elsewhere.

    Holding the addresses would not do: the driver gives out none that was in use as it started.
    But Linux takes the highest gap that fits. So single pages make the arrays' gaps too small for
    the driver's gigabytes, and keep room above them for all else.
    """
    spans = _covering(arrays, _PIECE)
    posts = [at for start, end in spans for at in (start - _MARGIN, end + _MARGIN)]
    posts += [end + (count << 30) for _, end in spans[-1:] for count in range(1, _ROOM_GIB + 1)]
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _FIXED_NO_REPLACE
    map_page = ctypes.CDLL(None).mmap
    # Above the libraries, one could only get in the stack's way.
    top = ctypes.cast(map_page, c_void_p).value or 0
    for at in posts:
        if 0 < at < top and not any(start - _MARGIN < at < end + _MARGIN for start, end in spans):
            map_page(c_void_p(at), c_size_t(1), 0, flags, -1, c_size_t(0))


def map_memory(arrays: list[Array]) -> None:
    """Changes the `address` of each array whose own is taken."""
    page = result_of("cuMemGetAllocationGranularity", _ON_DEVICE, 0)
    spans = _covering(arrays, max(_PIECE, page))
    # First, or one that must move might take the place of another.
    taken = [each for each in spans if not _reserve(*each)]
    holder = next((each for each in arrays if each.holds_addresses), None)
    if taken and holder:
        raise CannotReplay(
            f"{holder.name} holds addresses, so the arrays must be where they were, but "
            f"{taken[0][0]:#x} is not free in this process. Try again."
        )
    for start, end in spans:
        is_taken = (start, end) in taken
        shift = result_of("cuMemAddressReserve", end - start, 0, 0, 0) - start if is_taken else 0
        _map([each for each in arrays if start <= each.captured_at < end], page, shift)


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
                    f"but {array.captured_at:#x} is not free in this process. Try again."
                )
            struct.pack_into("<Q", value, at, word + array.address - array.captured_at)
    return bytes(value)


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

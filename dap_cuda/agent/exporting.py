"""Hands an array of any library to the adapter, at a stop of debugpy's."""

from __future__ import annotations

import ctypes
import json
import math
import sys
from typing import Any


def export(value: Any, path: str, limit: int) -> None:
    """The file has a line of JSON with the dtype and the shape, and then the bytes in C's order."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    dtype, shape, data = (_of_tensor if is_tensor else _of_array)(value, limit)
    with open(path, "xb") as file:
        file.write(json.dumps([dtype, shape]).encode() + b"\n")
        file.write(data)


def place_of(value: Any) -> str:
    """As JSON: its address, its dtype, the size of that, its shape, and its strides in bytes."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor) and value.is_cuda:
        dtype, size = str(value.dtype).partition(".")[2], value.element_size()
        strides = [each * size for each in value.stride()]
        return json.dumps([value.data_ptr(), dtype, size, list(value.shape), strides])
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        raise TypeError("only an array on the GPU, or a part of one, takes a data breakpoint here")
    shape, size = interface["shape"], value.dtype.itemsize
    packed = [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = interface.get("strides") or packed
    return json.dumps([interface["data"][0], value.dtype.name, size, shape, strides])


def _of_tensor(tensor: Any, limit: int) -> tuple[str, list[int], bytes]:
    _check_size(size := tensor.numel() * tensor.element_size(), limit)
    # The copy is a plain tensor, whatever the original's layout or class.
    copy = sys.modules["torch"].empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    copy.copy_(tensor.detach().to_dense())
    data = ctypes.string_at(copy.data_ptr(), size) if size else b""
    return str(tensor.dtype).partition(".")[2], list(tensor.shape), data


def _of_array(value: Any, limit: int) -> tuple[str, list[int], bytes]:
    import numpy

    _check_size(getattr(value, "nbytes", 0), limit)
    if hasattr(value, "__cuda_array_interface__"):
        # Numba's and CuPy's refuse to be copied in silence.
        to_host = getattr(value, "copy_to_host", None) or getattr(value, "get", None)
        value = to_host() if to_host else value
    array = numpy.asarray(value)
    if array.dtype.kind in "OSU":
        raise TypeError(f"a {type(value).__name__} of this kind is no array of numbers")
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.name, list(array.shape), native.tobytes()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"that is {size:,} bytes, over the limit of {limit >> 20} MiB. Slice it")

"""Where PyTorch's, CuPy's and NumPy's arrays keep their data. None of them has debug information.

Each layout is checked against itself, so that an unknown one gives no array and not a wrong one.
"""

import math
import re
from dataclasses import replace

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.tensors import tensor_at
from dap_cuda.inspection.python_values.objects import Heap, Unreadable
from dap_cuda.inspection.python_values.tensors import Opaque, Tensor

_NUMPY_NAMES = {"longlong": "int64", "ulonglong": "uint64", "bool_": "bool"}


def array_at(heap: Heap, address: int) -> Tensor | Opaque | None:
    """None for an object of another type."""
    for name in heap.type_of(address).names:
        if name in ("torch._C.TensorBase", "torch._C._TensorBase"):
            return _torch_tensor(heap, address)
        if name == "cupy._core.core._ndarray_base":
            return _cupy_array(heap, address)
        if name == "numpy.ndarray":
            data, rank, shape, strides, _, dtype = heap.unpack("qi4xqqqq", address + 16)
            sizes = heap.words(shape, rank), heap.words(strides, rank)
            return _array(data, _numpy_dtype(heap, dtype), *sizes, "cpu")
    return None


def _torch_tensor(heap: Heap, address: int) -> Tensor | Opaque:
    # Before PyTorch 2.10, a flag comes before the pointer.
    first, second = heap.words(address + 16, 2)
    found = tensor_at(heap.read, first if first >> 16 and not first & 7 else second)
    if found is None:
        raise Unreadable
    if found.address is None or found.dtype not in dtypes.ALL:
        return Opaque(f"{found.dtype} {found.shape} <its data is not stored as plain elements>")
    strides = tuple(each * dtypes.size_of(found.dtype) for each in found.strides)
    return _array(found.address, found.dtype, found.shape, strides, found.device)


def _cupy_array(heap: Heap, address: int) -> Tensor | Opaque:
    count, *vectors = heap.words(address + 32, 7)
    shape, strides = (heap.words(a, (b - a) // 8) for a, b in (vectors[:2], vectors[3:5]))
    # Three flags come between the strides and these.
    dtype, memory = heap.words(address + 104, 2)
    if count != math.prod(shape) or not heap.type_of(memory).names[0].endswith(".MemoryPointer"):
        raise Unreadable
    data, device = heap.unpack("qi", memory + 24)
    return _array(data, _numpy_dtype(heap, dtype), shape, strides, f"cuda:{device}")


def _numpy_dtype(heap: Heap, address: int) -> str:
    found = re.search(r"\[(\w+)\]$|(\w+)DType$", heap.type_of(address).names[0])
    name = (found[1] or found[2]).lower() if found else ""
    is_swapped = heap.unpack("B", address + 26)[0] == ord(">")
    return "" if is_swapped else _NUMPY_NAMES.get(name, name)


def _array(
    address: int, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...], device: str
) -> Tensor | Opaque:
    if dtype not in dtypes.ALL:
        return Opaque(f"array {shape} <its elements are not plain numbers>")
    return Tensor(replace(Tensor.at(address, dtype, shape, None).elements, strides=strides), device)

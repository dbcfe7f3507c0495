"""Where PyTorch's, CuPy's and NumPy's arrays keep their data. None of them has debug information.

Each layout is checked against itself, so that an unknown one gives no array and not a wrong one.
"""

import math
import re
from dataclasses import replace

from dap_cuda.cuda import dtypes
from dap_cuda.inspection.python_values.objects import Heap, Unreadable
from dap_cuda.inspection.python_values.tensors import Opaque, Tensor

_TORCH_DTYPES = {
    **dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32"])),
    **{7: "float64", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"},
    **{23: "float8_e5m2", 24: "float8_e4m3fn", 27: "uint16", 28: "uint32", 29: "uint64"},
}
# A TensorImpl has this many sizes in itself, and more in a block of their own.
_INLINE_SIZES = 5
_MOST_AXES = 64
# The dispatch keys of a plain tensor, with and without autograd. A conjugate view has one more.
_PLAIN_KEYS = (3, 5)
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
    impl = heap.words(first if first >> 16 and not first & 7 else second, 24)
    # The sizes come just after the pointer back to the Python object.
    start = next((at + 1 for at in range(5, 9) if impl[at] & ~1 == address), None)
    if start is None or not 0 <= (rank := impl[start]) <= _MOST_AXES:
        raise Unreadable
    stored = impl[start + 1 :] if rank <= _INLINE_SIZES else heap.words(impl[start + 1], 2 * rank)
    shape, strides = stored[:rank], stored[max(rank, _INLINE_SIZES) :][:rank]
    offset, count, kinds, keys = impl[start + 11 : start + 15]
    if count != math.prod(shape):
        raise Unreadable
    dtype = _TORCH_DTYPES.get(kinds & 0xFFFF, "")
    device = {0: "cpu", 1: f"cuda:{kinds >> 24 & 0xFF}"}.get(kinds >> 16 & 0xFF)
    data = heap.word(impl[2] + 16) if impl[2] else 0
    if not (dtype and device and (data or not count) and keys.bit_count() in _PLAIN_KEYS):
        return Opaque(f"{dtype or 'Tensor'} {shape} <its data is not stored as plain elements>")
    size = dtypes.size_of(dtype)
    return _array(data + offset * size, dtype, shape, tuple(size * e for e in strides), device)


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

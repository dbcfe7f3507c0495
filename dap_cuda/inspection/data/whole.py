"""Every element of an array that was asked for, where a preview would show the first few."""

import itertools
import struct

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Memory
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.elements import Elements

LONGEST = 1024
_WIDEST_READ = 1 << 22
# How each is unpacked, and how cuda-gdb prints it.
_FORMS = {
    "float32": ("f", ".9g"),
    "float64": ("d", ".17g"),
    **{f"int{8 << power}": (code, "d") for power, code in enumerate("bhiq")},
    **{f"uint{8 << power}": (code, "d") for power, code in enumerate("BHIQ")},
}


def offsets(elements: Elements) -> list[int]:
    """From its first element, in C's order."""
    steps = zip(elements.shape, elements.strides, strict=True)
    return list(map(sum, itertools.product(*([n * step for n in range(k)] for k, step in steps))))


async def numbers(memory: Memory, elements: Elements) -> list[str] | None:
    """In one read. None if they are not plain numbers, or lie far apart."""
    size, places = elements.item_size, offsets(elements)
    type = type_names.unqualified(elements.item_type)
    dtype, parts = dtypes.dtype_of(type, size) or ("", ())
    low, extent = min(places), max(places) - min(places) + size
    is_number = dtype in _FORMS or dtypes.narrow_dtype(type)
    if not is_number or parts or type == "char" or extent > _WIDEST_READ:
        return None
    data = await memory.read_exactly(elements.location + low, extent)
    items = [data[at - low : at - low + size] for at in places]
    if dtype in _FORMS:
        code, form = _FORMS[dtype]
        return [format(struct.unpack(f"<{code}", each)[0], form) for each in items]
    return [f"{dtypes.decode(dtype, int.from_bytes(each, 'little')):.8g}" for each in items]


def nested(texts: list[str], shape: tuple[int, ...]) -> str:
    for length in reversed(shape):
        rows = (texts[start : start + length] for start in range(0, len(texts), length))
        texts = [f"{{{', '.join(row)}}}" for row in rows]
    return texts[0]

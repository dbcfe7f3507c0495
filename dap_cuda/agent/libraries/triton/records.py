"""Has a probed program write the rows of a `record:` logpoint.

Triton may hold an element in many threads, so the values go to the program's cells first. The
threads then share out the elements, which leaves every layout as it is.
"""

from __future__ import annotations

import math
from typing import Any

from ...record_format import TYPES
from ..rebuilds.rows import row_ptx, type_bits
from . import expressions, ptx
from .cells import Cells

_WIDER = ("bf16", "fp8")


def record(
    generator: Any, cells: Cells, site: int, wanted: dict[str, Any], width: int
) -> list[tuple[int, int]]:
    """Returns the offsets and sizes of the cells that it writes."""
    texts = [f"({wanted['condition']}\n) != 0", *wanted["recorded"]]
    numbers = [_number(generator, *e) for e in zip([wanted["condition"], *texts[1:]], texts)]
    tensors = {f"value{at}": value for at, (value, _) in enumerate(numbers)}
    flags = [{f"flag{at}_{n}": e for n, e in enumerate(own)} for at, (_, own) in enumerate(numbers)]
    for each in flags:
        tensors.update(each)
    with cells.region() as stored:
        described, written = cells.store(generator, site, tensors, {}, stored)
    shape = _broadcast([each["shape"] for each in described.values()])
    lines = [".reg .pred kept, done;", ".reg .b32 element, step, part, at, x, y, z;"]
    lines += ".reg .b64 place;", "bar.sync 0;", "mov.u32 element, %tid.x;", "mov.u32 step, %ntid.x;"
    lines += "NEXT:", f"setp.ge.u32 done, element, {math.prod(shape)};", "@done bra DONE;"
    for name, tensor in tensors.items():
        lines += _load(name, described[name], ptx.item_size(tensor.dtype), shape)
    types = 0
    for at, (tensor, _) in enumerate(numbers):
        lines.append(f".reg .pred unread{at}; mov.pred unread{at}, 0;")
        lines += (f"setp.ne.or.u64 unread{at}, {each}, 0, unread{at};" for each in flags[at])
        dtype = "uint64" if tensor.dtype.is_ptr() else described[f"value{at}"]["dtype"]
        if dtype not in TYPES:
            raise ValueError(f"a {dtype} cannot be recorded")
        types |= type_bits(dtype, at - 1) if at else 0
    # Further axes are folded into the third.
    folded = [*shape[:2], math.prod(shape[2:]), 1, 1][:3]
    lines += [line for axis, name in enumerate("xyz") for line in _index(name, folded, axis)]
    values = [(f"value{at}", f"unread{at}") for at in range(1, len(numbers))]
    lines += (
        "setp.ne.and.u64 kept, value0, 0, !unread0;",
        row_ptx(wanted["site"], width, "kept", str(types), "xyz", values),
    )
    lines += "add.u32 element, element, step;", "bra NEXT;", "DONE:", ptx.BARRIER
    ptx.emit(generator, "\n".join(lines))
    return written


def _number(generator: Any, written: str, text: str) -> tuple[Any, list[Any]]:
    """With tensors that are 1 where it could not be read."""
    import triton.language as tl

    unread: list[Any] = []
    try:
        tensor = expressions.value_of(generator, text, unread)
        if hasattr(tensor, "dap_cuda_members"):
            raise ValueError("it is a block pointer. Load from it")
    except Exception as error:
        raise ValueError(f"`{written}`: {expressions.reason_of(error)}") from None
    is_narrow = str(tensor.dtype).startswith(_WIDER)
    return generator.semantic.cast(tensor, tl.float32) if is_narrow else tensor, unread


def _broadcast(shapes: list[list[int]]) -> list[int]:
    rank = max(map(len, shapes))
    axes = list(zip(*([1] * (rank - len(each)) + each for each in shapes)))
    if any(len({1, *lengths}) > 2 for lengths in axes):
        named = " and ".join(dict.fromkeys(str(tuple(each)) for each in shapes if each))
        raise ValueError(f"the shapes {named} cannot be broadcast together")
    return list(map(max, axes))


def _load(register: str, cell: dict[str, Any], size: int, shape: list[int]) -> list[str]:
    own = [1] * (len(shape) - len(cell["shape"])) + cell["shape"]
    lines = [f".reg .b64 {register};", "mov.u32 at, 0;"]
    for axis in (axis for axis, length in enumerate(own) if length > 1):
        lines += [*_index("part", shape, axis), f"mad.lo.u32 at, at, {own[axis]}, part;"]
    return [
        *lines,
        f"mad.wide.u32 place, at, {size}, dapcuda_cells;",
        f"ld.volatile.global.u{8 * size} {register}, [place+{cell['offset']}];",
    ]


def _index(register: str, shape: list[int], axis: int) -> list[str]:
    """Every length is a power of two."""
    shift = math.prod(shape[axis + 1 :]).bit_length() - 1
    return [
        f"shr.u32 {register}, element, {shift};",
        f"and.b32 {register}, {register}, {shape[axis] - 1};",
    ]

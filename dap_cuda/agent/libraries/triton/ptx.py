"""The PTX of a probed kernel: what the code generator emits, and what is added to its module."""

from __future__ import annotations

import json
import math
import os
import re
import zlib
from typing import Any

from ... import probe_format as memory
from ...record_format import LAUNCH_VARIABLE
from ..rebuilds import readable, rows

# Every thread has the addresses of its program's row and variables in these registers.
_REGISTERS = ".reg .b64 dapcuda_row, dapcuda_cells;"
_THREAD_0 = ".reg .pred first; .reg .b32 t; mov.u32 t, %tid.x; setp.eq.u32 first, t, 0;"
BARRIER = "bar.warp.sync -1; bar.sync 0;"
_SLOT_BYTES = "DAPCUDA_SLOT_BYTES"


def enter(generator: Any) -> None:
    # Thread 0 tells the others its row, in memory that the kernel is yet to use.
    emit(
        generator,
        f"""{_THREAD_0} .reg .b64 table, rows;
        @first call (dapcuda_row), dapcuda_enter, ();
        @first st.shared.u64 [global_smem], dapcuda_row;
        {BARRIER}
        ld.shared.u64 dapcuda_row, [global_smem];
        bar.sync 0;
        ld.global.u64 table, [{memory.SYMBOL}+{memory.TABLE_AT}];
        ld.global.u32 t, [{memory.SYMBOL}+{memory.TABLE_AT + 8}];
        mad.wide.u32 rows, t, {memory.ROW.size}, table;
        sub.u64 table, dapcuda_row, table;
        div.u64 table, table, {memory.ROW.size};
        mad.lo.u64 dapcuda_cells, table, {_SLOT_BYTES}, rows;""",
    )


def leave(generator: Any) -> None:
    probe(generator, memory.OUTSIDE, 0)
    emit(
        generator,
        f"""{_THREAD_0}
        @first red.global.add.u32 [{memory.SYMBOL}+24], -1;
        @first membar.gl;
        @first st.volatile.global.u32 [dapcuda_row], {memory.FREE};""",
    )


def probe(generator: Any, site: int, depth: int, holds: Any = None) -> None:
    operands = [] if holds is None else [("r", holds)]
    given = f"dapcuda_row, {site}, {depth}, {'$1' if operands else 0}"
    call = f"@first call dapcuda_probe, ({given});"
    emit(generator, f"{_THREAD_0} bar.sync 0; {call} {BARRIER}", *operands)


def begin_storing(generator: Any, site: int) -> None:
    emit(generator, f"st.volatile.global.u32 [dapcuda_row+8], {site};")


def launch_number(generator: Any) -> Any:
    import triton.language as tl

    builder, text = generator.builder, f"ld.global.u32 $0, [{LAUNCH_VARIABLE}];"
    load = builder.create_inline_asm(text, "=r", [], [tl.int32.to_ir(builder)], False, 1)
    return tl.tensor(load.get_result(0), tl.int32)


def is_readable(semantic: Any, pointers: Any) -> Any:
    import triton.language as tl

    builder, addresses = semantic.builder, semantic.cast(pointers, tl.int64)
    result = semantic.cast(addresses, tl.int32).type
    text = f"call ($0), dapcuda_is_listed, ($1, {item_size(pointers.dtype.element_ty)});"
    given = [addresses.handle], [result.to_ir(builder)]
    listed = tl.tensor(
        builder.create_inline_asm(text, "=r,l", *given, False, 1).get_result(0), result
    )
    return semantic.not_equal(listed, semantic.to_tensor(0))


def item_size(dtype: Any) -> int:
    return 8 if dtype.is_ptr() else -(-int(dtype.primitive_bitwidth) // 8)


def store(generator: Any, tensor: Any, offset: int) -> None:
    """Unlike `tl.store`, this leaves each element in the thread that has it."""
    import triton.language as tl

    semantic, size = generator.semantic, item_size(tensor.dtype)
    integer = getattr(tl, f"int{8 * size}")
    convert = semantic.bitcast if tensor.dtype.is_floating() else semantic.cast
    bits = convert(tensor, integer)
    bits = semantic.cast(bits, tl.int16) if size == 1 else bits
    text = f"""
        .reg .b64 at; mad.wide.u32 at, $1, {size}, dapcuda_cells;
        st.global.b{8 * size} [at+{offset}], $2;"""
    register = {1: "h", 2: "h", 4: "r", 8: "l"}[size]
    emit(generator, text, ("r", positions(semantic, tensor)), (register, bits))


def positions(semantic: Any, tensor: Any) -> Any:
    """Each element's, in C's order. Triton can work these out in any layout."""
    shape = list(tensor.type.shape) if tensor.type.is_block() else []
    total = semantic.to_tensor(0)
    for axis, length in enumerate(shape):
        along = semantic.mul(semantic.arange(0, length), math.prod(shape[axis + 1 :]), False)
        for other in range(len(shape)):
            along = along if other == axis else semantic.expand_dims(along, other)
        total = semantic.add(total, along, False)
    return total


def emit(generator: Any, text: str, *operands: tuple[str, Any]) -> None:
    import triton.language as tl

    builder = generator.builder
    # Triton wants a result, with the operands' shape.
    result = operands[0][1].type if operands else tl.int32
    builder.create_inline_asm(
        f"{{ {text} mov.u32 $0, 0; }}",
        ",".join(["=r", *(kind for kind, _ in operands), "~{memory}"]),
        [tensor.handle for _, tensor in operands],
        [result.to_ir(builder)],
        False,
        1,
    )


def complete(ptx: str, layout: dict[str, Any]) -> str:
    """With none of the user's lines left, only a probe can stop it."""
    described = zlib.compress(json.dumps(layout).encode())
    sites = len(layout["sites"])
    table = memory.TABLE.pack(0, 0, sites, len(described), memory.VERSION)
    data = (bytes(memory.TABLE_AT) + table).ljust(memory.MODES_AT + sites, b"\0") + described
    variable = f".visible .global .align 16 .b8 {memory.SYMBOL}[{len(data)}] ="
    with open(os.path.join(os.path.dirname(__file__), "probes.ptx")) as file:
        added = f"{variable} {{{','.join(map(str, data))}}};\n{file.read()}\n"
    if LAUNCH_VARIABLE in ptx:
        added += f".visible {rows.VARIABLE}\n"
    if "dapcuda_is_listed" in ptx:
        added += readable.IS_LISTED
    if "global_smem[]" not in ptx:
        added += ".extern .shared .align 16 .b8 global_smem[];\n"
    ptx = re.split(r"^\s*\.(?:file|section)\s", ptx, maxsplit=1, flags=re.MULTILINE)[0]
    ptx = re.sub(r"^\s*\.loc\s.*$", "", ptx, flags=re.MULTILINE)
    head, entry, body = ptx.replace(_SLOT_BYTES, str(layout["slot_bytes"])).partition(
        ".visible .entry"
    )
    body = body.replace("{", f"{{\n{_REGISTERS}\n.loc 1 1 0", 1)
    return f'{head}{added}{entry}{body}\n.file 1 "/{memory.FILE}"\n'

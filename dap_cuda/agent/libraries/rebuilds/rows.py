"""The PTX that writes a row of a `record:` logpoint. See `record_format.py`."""

from __future__ import annotations

from typing import Sequence

from ...record_format import HEADER, LAUNCH_BYTES, LAUNCH_VARIABLE, ROW, TYPES, UNREAD_SHIFT

VARIABLE = f".global .align 8 .b8 {LAUNCH_VARIABLE}[{LAUNCH_BYTES}];"


def type_bits(dtype: str, position: int) -> int:
    return TYPES.index(dtype) << 4 * position


def row_ptx(
    site: int,
    width: int,
    is_kept: str,
    types: str,
    thread: Sequence[str],
    values: Sequence[tuple[str, str]],
) -> str:
    """It has no branch. `width` is the most values in any row of the build.

    Each value has its register, and may have a predicate that says that it could not be read.
    """
    size, registers = ROW.size + 8 * width, [each for each, _ in values]
    words = [site, "row_size", "row_launch", types, "%ctaid.x", "%ctaid.y", "%ctaid.z", *thread]
    stores = [
        f"mov.u32 row_word, {each};\n"
        f"@row_fits st.global.u32 [row_at+{HEADER.size + 4 * at}], row_word;"
        for at, each in enumerate(words)
    ] + [
        f"@row_fits st.global.u64 [row_at+{HEADER.size + ROW.size + 8 * at}], {each};"
        for at, each in enumerate([*registers, *["0"] * (width - len(values))])
    ]
    # At a stop, the launch's number tells a whole row from one that is being written.
    stores.append(stores.pop(words.index("row_launch")))
    lines = [
        "{",
        ".reg .pred row_fits;",
        ".reg .b32 row_launch, row_word, row_size;",
        ".reg .b64 row_all, row_at, row_end, row_room;",
        f"mov.u32 row_size, {size};",
        *(
            f"@{is_unread} or.b32 row_size, row_size, {1 << UNREAD_SHIFT + at};"
            for at, (_, is_unread) in enumerate(values)
            if is_unread
        ),
        f"ld.global.u32 row_launch, [{LAUNCH_VARIABLE}];",
        f"ld.global.u64 row_all, [{LAUNCH_VARIABLE}+8];",
        f"setp.ne.and.u64 row_fits, row_all, 0, {is_kept};",
        "mov.u64 row_at, 0; mov.u64 row_room, 0;",
        f"@row_fits atom.global.add.u64 row_at, [row_all], {size};",
        "@row_fits ld.global.u64 row_room, [row_all+8];",
        f"add.u64 row_end, row_at, {size};",
        "setp.le.and.u64 row_fits, row_end, row_room, row_fits;",
        "add.u64 row_at, row_at, row_all;",
        *stores,
        "}",
    ]
    return "\n".join(lines)

"""The PTX that tells whether a logpoint may read an address. See `record_format.py`."""

from __future__ import annotations

from ...record_format import LAUNCH_VARIABLE, RANGE, READABLE_BYTES

# All threads take the same branches, so it leaves a warp whole. `size` is a power of two.
IS_LISTED = f"""
.func (.reg .b32 result) dapcuda_is_listed(.reg .b64 address, .reg .b64 size)
{{
    .reg .pred p;
    .reg .b32 count, half;
    .reg .b64 list, middle, start, end;
    mov.u32 result, 0;
    ld.global.u64 list, [{LAUNCH_VARIABLE}+8];
    setp.eq.u64 p, list, 0;
    @p bra KNOWN;
    sub.u64 list, list, {READABLE_BYTES};
    ld.global.u32 count, [list];
    setp.eq.u32 p, count, 0;
    @p bra KNOWN;
HALVE:
    shr.u32 half, count, 1;
    mad.wide.u32 middle, half, {RANGE.size}, list;
    ld.global.u64 start, [middle+{RANGE.size}];
    setp.le.u64 p, start, address;
    selp.b64 list, middle, list, p;
    sub.u32 count, count, half;
    setp.gt.u32 p, count, 1;
    @p bra HALVE;
    ld.global.v2.u64 {{start, end}}, [list+{RANGE.size}];
    setp.le.u64 p, start, address;
    sub.u64 end, end, size;
    setp.le.and.u64 p, address, end, p;
    sub.u64 middle, size, 1;
    and.b64 middle, middle, address;
    setp.eq.and.u64 p, middle, 0, p;
    selp.b32 result, 1, 0, p;
KNOWN:
    ret;
}}
"""

"""CUDA's own types, and those of libcu++ and Thrust."""

import math
import re

from dap_cuda.cuda import dtypes
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.formatters.registry import formats
from dap_cuda.inspection.data.raw import Raw, Shown, Unexpected, number_in, optional_of

_DYNAMIC = 2**64 - 1
_STREAMS = {0: "default", 1: "legacy", 2: "per-thread", 2**64 - 1: "invalid"}


@formats(dtypes.VECTOR.pattern)
async def vector_type(value: Raw) -> Shown:
    members = await value.members()
    if "".join(each.label for each in members) not in ("x", "xy", "xyz", "xyzw"):
        raise Unexpected("not a vector")
    texts = [re.sub(r" '.+'$", "", await each.text()) for each in members]
    return Shown(f"({', '.join(texts)})")


@formats(r"__half|__nv_bfloat16|__nv_fp8_e(?:4m3|5m2)|float16|Half|BFloat16|Float8_e(?:4m3fn|5m2)")
async def narrow_float(value: Raw) -> Shown:
    """cuda-gdb shows the largest e4m3 values as inf and nan, and rounds the others."""
    stored = value
    while stored.is_aggregate:
        (stored,) = await stored.members()
    if stored is not value and stored.type not in ("unsigned short", "unsigned char", "__half"):
        raise Unexpected("not a float")
    dtype = dtypes.narrow_dtype(value.type.rpartition("::")[2])
    assert dtype
    number = dtypes.decode(dtype, await stored.bits())
    return Shown(f"{number:.8g}")


@formats(r"span<.*>")
async def span(value: Raw) -> Shown:
    extent = number_in(value.arguments[1])
    length = (await value.find("__size_")).integer if extent == _DYNAMIC else extent
    return Shown(elements=await (await value.find("__data_")).array(length))


@formats(r"mdspan<.*>")
async def mdspan(value: Raw) -> Shown:
    fields = [each async for each in value.walk()]
    data = next((each for each in fields if each.value.is_pointer), None)
    layout = re.search(r"layout_(left|right|stride)$", value.arguments[2])
    if not (data and layout and "default_accessor" in value.arguments[3]):
        raise Unexpected("a layout or accessor of the user's")
    stored = [
        number for each in fields if each.label == "__vals_" for number in await each.integers()
    ]
    shape = [stored.pop(0) if each == _DYNAMIC else each for each in _extents(value, fields)]
    axes = range(len(shape))
    steps = {
        "left": [math.prod(shape[:axis]) for axis in axes],
        "right": [math.prod(shape[axis + 1 :]) for axis in axes],
        "stride": stored,
    }[layout[1]]
    size = (await data.array(1)).item_size
    elements = await data.array(*shape, strides=[each * size for each in steps])
    return Shown(f"shape={tuple(shape)} strides={tuple(steps)}", elements)


def _extents(mdspan: Raw, fields: list[Raw]) -> list[int]:
    """nvcc names them only in the mangled name of a base class."""
    if "extents<" in mdspan.arguments[1]:
        return [number_in(each) for each in type_names.template_arguments(mdspan.arguments[1])[1:]]
    if mangled := re.search(r"7extentsI\wJ((?:Lm\d+E)+)E", fields[0].label):
        return [int(each) for each in re.findall(r"\d+", mangled[1])]
    raise Unexpected("no extents")


@formats(r"array<.*>")
async def array(value: Raw) -> Shown:
    if not (length := number_in(value.arguments[1])):
        return Shown("size=0 {}", members={})
    (storage,) = await value.members()
    if storage.label not in ("__elems_", "_M_elems"):
        raise Unexpected("not the library's")
    return Shown(elements=await storage.array(length))


@formats(r"tuple<.*>")
async def tuple_(value: Raw) -> Shown:
    items: dict[int, Raw] = {}
    for leaf in await (await value.find("__base_")).members():
        if index := re.search(r"__tuple_leaf(?:<|ILm)(\d+)", leaf.label):
            held = (each for each in await leaf.members() if each.label == "__value_")
            items |= dict(zip([int(index[1])], held, strict=False))
    # An empty class takes no room, and has no field.
    texts = [await items[n].text() if n in items else "{}" for n in range(len(value.arguments))]
    return Shown(f"({', '.join(texts)})", members={f"[{n}]": items[n] for n in sorted(items)})


@formats(r"optional<.*>")
async def optional(value: Raw) -> Shown:
    is_engaged = (await value.find("__engaged_")).integer
    return await optional_of(await value.find("__val_") if is_engaged else None)


@formats(r"complex<.*>")
async def complex_(value: Raw) -> Shown:
    is_torchs = "real_" in [each.label for each in await value.members()]
    fields = ("real_", "imag_") if is_torchs else ("__re_", "__im_")
    real, imaginary = [await value.find(each) for each in fields]
    text = f"{await real.text()} + {await imaginary.text()}i".replace("+ -", "- ")
    parts = {"real": real, "imag": imaginary}
    return Shown(text, members=parts, methods=parts)


@formats(r"atomic<.*>")
async def atomic(value: Raw) -> Shown:
    held = await value.innermost("__a_value")
    return Shown(await held.text(), members={"value": held})


@formats(r"CUstream_st \*")
async def stream_handle(value: Raw) -> Shown:
    return Shown(
        f"{_STREAMS[value.integer]} stream"
        if value.integer in _STREAMS
        else f"stream {value.integer:#x}"
    )


@formats(r"stream|stream_ref")
async def stream(value: Raw) -> Shown:
    text = (await stream_handle(await value.find("__stream"))).text
    # Moving from an owning stream leaves the invalid handle in it.
    is_empty = value.type.endswith("stream") and text.startswith("invalid")
    return Shown("no stream (moved-from, or never created)" if is_empty else text, members={})


@formats(r"(?:device|host|universal)_vector<.*>")
async def thrust_vector(value: Raw) -> Shown:
    begin = await value.find("m_storage", "m_begin")
    fields = [each async for each in begin.walk() if each.value.is_pointer]
    # Its storage has an `m_size` too, which is the capacity.
    sizes = [each async for each in value.walk(1) if each.label == "m_size"]
    if not (fields and sizes):
        raise Unexpected("not Thrust's")
    return Shown(elements=await fields[0].array(sizes[-1].integer))

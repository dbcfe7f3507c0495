"""The arrays that CuPy and Numba give to a kernel."""

from dap_cuda.inspection.data.formatters.registry import formats
from dap_cuda.inspection.data.raw import Raw, Shown


@formats(r"CArray<.*>")
async def cupy_array(value: Raw) -> Shown:
    return await _strided(value, "data_", "shape_", "strides_")


@formats(r"(?:(?:readonly|unaligned) )*array\(.*\)")
async def numba_array(value: Raw) -> Shown:
    if not (await value.find("itemsize")).integer:
        return Shown("<no data: Numba does not hold this array on this line>", members={})
    return await _strided(value, "data", "shape", "strides")


async def _strided(value: Raw, *fields: str) -> Shown:
    data, *counts = [await value.find(each) for each in fields]
    shape, strides = [await each.integers() for each in counts]
    return Shown(f"shape={shape} strides={strides}", await data.array(*shape, strides=strides))

"""PyTorch's tensors, accessors and small arrays."""

import contextlib

from dap_cuda.cuda.tensors import read_tensor
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.device_methods import accessor_rank
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.formatters.registry import formats
from dap_cuda.inspection.data.raw import Raw, Shown, Unexpected

# The names that its elements may have in the debug information.
_ITEM_TYPES = {
    "uint8": ["unsigned char"],
    "int8": ["signed char"],
    "int16": ["short"],
    "int32": ["int"],
    "int64": ["long"],
    "uint16": ["unsigned short"],
    "uint32": ["unsigned int"],
    "uint64": ["unsigned long"],
    "bool": ["bool"],
    "float16": ["c10::Half", "__half"],
    "bfloat16": ["c10::BFloat16", "__nv_bfloat16"],
    "float32": ["float"],
    "float64": ["double"],
    "complex64": ["c10::complex<float>"],
    "complex128": ["c10::complex<double>"],
    "float8_e5m2": ["c10::Float8_e5m2"],
    "float8_e4m3fn": ["c10::Float8_e4m3fn"],
}


@formats(r"Tensor|TensorBase")
async def tensor(value: Raw) -> Shown:
    found = await read_tensor(value.tools.memory, (await value.find("impl_", "target_")).integer)
    if found is None:
        raise Unexpected("not laid out as PyTorch 2 does")
    if not found.device:
        return Shown("undefined", members={}, methods={"defined": "false"})
    text = f"shape={found.shape} strides={found.strides} dtype={found.dtype} device={found.device}"
    facts = {
        "defined": True,
        "is_cpu": found.device == "cpu",
        "is_cuda": found.device.startswith("cuda"),
        "is_contiguous": found.is_contiguous,
    }
    methods = {name: str(holds).lower() for name, holds in facts.items()}
    for type in _ITEM_TYPES.get(found.dtype, ()) if found.address is not None else ():
        with contextlib.suppress(UserError):
            data = await value.pointer(type, found.address or 0)
            return Shown(text, await _strided(data, found.shape, found.strides), methods=methods)
    return Shown(text, members={}, methods=methods)


@formats(r"(?:GenericPacked)?TensorAccessor<.*>")
async def accessor(value: Raw) -> Shown:
    shape, strides = [
        await (await value.find(each)).integers(accessor_rank(value.type))
        for each in ("sizes_", "strides_")
    ]
    elements = await _strided(await value.find("data_"), shape, strides)
    return Shown(f"shape={shape} strides={strides}", elements)


async def _strided(data: Raw, shape: tuple[int, ...], strides: tuple[int, ...]) -> Elements:
    size = (await data.array(1)).item_size
    return await data.array(*shape, strides=[each * size for each in strides])


@formats(r"(?:HeaderOnly)?ArrayRef<.*>")
async def array_ref(value: Raw) -> Shown:
    return Shown(
        elements=await (await value.find("Data")).array((await value.find("Length")).integer)
    )


@formats(r"SmallVector(?:Impl)?<.*>")
async def small_vector(value: Raw) -> Shown:
    length = (await value.find("Size")).integer
    if length > (await value.find("Capacity")).integer:
        raise Unexpected("not constructed yet")
    data = await value.pointer(value.arguments[0], (await value.find("BeginX")).integer)
    return Shown(elements=await data.array(length))

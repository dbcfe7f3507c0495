"""The variables of a Triton program, from what its probes have stored."""

import ast
import math
from typing import Any

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import Program
from dap_cuda.inspection.python_values.tensors import Opaque, Pointers, Record, Tensor

_OVERWRITTEN = Opaque("<not known: the program is between two statements>")


async def variables_of(program: Program, site: int, memory: Memory) -> dict[str, Any]:
    """`site` is one of those on the program's stack."""
    layout = program.build.layout
    data = await memory.read_exactly(program.cells, layout.slot_bytes)
    in_flux = layout.sites[program.storing].written if program.storing != program.site else []

    def addresses(description: dict[str, Any]) -> Any:
        count = math.prod(shape := description["shape"])
        return numpy.frombuffer(data, "<i8", count, description["offset"]).reshape(shape)

    def value_of(description: dict[str, Any]) -> Any:
        if "members" in description:
            members = {name: value_of(each) for name, each in description["members"].items()}
            return Record(description["kind"], members)
        if "constant" in description:
            return _constant(description["constant"], description["is_number"])
        dtype, shape, start = (description[each] for each in ("dtype", "shape", "offset"))
        if dtype not in dtypes.ALL:
            return Opaque(f"<{dtype} {tuple(shape)}: no such dtype can be shown>")
        is_pointer = (origin := description["origin"]) is not None
        end = start + math.prod(shape) * (8 if is_pointer else dtypes.size_of(dtype))
        if any(start < offset + size and offset < end for offset, size in in_flux):
            return _OVERWRITTEN
        if not is_pointer:
            return Tensor.at(start, dtype, tuple(shape), data)
        pointers, argument = addresses(description), layout.arguments.get(origin)
        base = int(addresses(argument)) if argument and "offset" in argument else 0
        if not base or ((pointers - base) % dtypes.size_of(dtype)).any():
            return Pointers(pointers, dtype)
        return Pointers(pointers, dtype, origin, base)

    return {name: value_of(each) for name, each in layout.sites[site].variables.items()}


def _constant(text: str, is_number: bool) -> Any:
    if not is_number:
        return None if text == "None" else text
    return float(text) if text.lstrip("-") in ("inf", "nan") else ast.literal_eval(text)

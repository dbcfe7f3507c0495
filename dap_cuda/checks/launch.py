"""A launch that fails unnoticed, or whose arguments do not fit its kernel."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dap_cuda.checks.finding import finding
from dap_cuda.cuda.faults import Fault
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.records import Frame
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.device_variables import without_comments
from dap_cuda.sources.parameters import Parameter, parameters_of

_INVALID_VALUE, _OUT_OF_RESOURCES, _TOO_LARGE_TO_COOPERATE = 1, 701, 720
_MOST_THREADS, _MOST_SHARED = 1024, 48 << 10
_LIMITS = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64)}
_ASKS_FOR_ERROR = re.compile(r"Last\w*Error|(?i:\w*check\w*)\s*\(\s*(?:\"[^\"]*\"\s*)?\)")
_STATEMENT_LINES = 4


class Argument(NamedTuple):
    """As the agent describes one of CuPy's."""

    dtype: str
    # NumPy's letter for the dtype.
    kind: str
    size: int
    is_array: bool
    is_pythons: bool
    # It has gaps, and no other argument tells the kernel of them.
    is_strided: bool


def why_failed(error: int, shape: Sequence[int]) -> str:
    """`shape` is the grid, the block and the bytes of dynamic shared memory. "" for a GPU fault."""
    sizes = {"grid": shape[:3], "block": shape[3:6]}
    threads = math.prod(sizes["block"])
    if error == _OUT_OF_RESOURCES:
        return f"its {threads:,} threads a block need more than 65,536 registers. Use fewer threads"
    if error == _TOO_LARGE_TO_COOPERATE:
        return f"its {math.prod(sizes['grid']):,} blocks do not all fit on the GPU at once"
    if error != _INVALID_VALUE:
        return ""
    for name, limits in _LIMITS.items():
        for axis, size, limit in zip("xyz", sizes[name], limits, strict=True):
            if not 0 < size <= limit:
                return f"its {name}'s {axis} is {size:,}, and must be from 1 to {limit:,}"
    if threads > _MOST_THREADS:
        block = " x ".join(map(str, sizes["block"]))
        return f"{block} is {threads:,} threads a block, and the limit is {_MOST_THREADS:,}"
    if shape[6] > _MOST_SHARED:
        return (
            f"it asks for {shape[6]:,} bytes of shared memory. Over {_MOST_SHARED:,}, the kernel "
            "needs cudaFuncAttributeMaxDynamicSharedMemorySize, and the GPU must have that much"
        )
    return (
        f"the driver refused it. Its {threads:,} threads a block may be over its launch bounds, "
        "or its shared memory over the limit"
    )


def unnoticed_failure(why: str, frames: list[Frame], places: Places) -> Fault | None:
    """None if the program may hear of it. Only `<<<...>>>` returns no status."""
    own = [each for each in frames if each.line and not is_library_code(each.file)]
    texts = {each.file: without_comments(places.text_of(each.file)) for each in own}
    site = next((each for each in own if _is_launch(texts[each.file], each.line)), None)
    if site is None or any(map(_ASKS_FOR_ERROR.search, texts.values())):
        return None
    said = f"This launch never ran, as {why}. Call cudaGetLastError() after a launch to hear of it."
    return finding("launch", "Launch failed", said, site)


def _is_launch(text: str, line: int) -> bool:
    # nvcc also gives a kernel's stub the kernel's line.
    line = written_line(line)
    before = "\n".join(text.splitlines()[max(line - _STATEMENT_LINES, 0) : line])
    statement = re.split(r"[;{}]", before.rstrip().rstrip(";"))[-1]
    return "<<<" in statement or "<<<" in "".join(text.splitlines()[line - 1 : line])


def misfit(text: str, kernel: str, arguments: list[Argument]) -> Fault | None:
    if (parameters := parameters_of(text, kernel)) is None:
        return None
    if len(parameters) != len(arguments):
        names = ", ".join(each.name for each in parameters)
        said = f"`{kernel}({names})` takes {len(parameters)} arguments, but got {len(arguments)}."
    else:
        pairs = zip(parameters, arguments, strict=True)
        said = " ".join(sentence for each in pairs for sentence in _misfits(*each))
    return finding("launch", f"Wrong argument for {kernel}", said) if said else None


def _misfits(parameter: Parameter, given: Argument) -> Iterator[str]:
    name, type, size = f"`{parameter.name}`", parameter.type, parameter.size
    is_integer = given.kind in "iub"
    if parameter.is_pointer and given.is_array:
        # Bytes and words are often how other types are copied, and a complex number is two floats.
        if parameter.kind == "f":
            fits = given.size == size * (1 + (given.kind == "c")) and given.kind in "fc"
        else:
            fits = not (parameter.kind and is_integer and 1 < given.size != size > 1)
        if not fits and given.kind != "V":
            yield f"{name} points to {type}, but got an array of {given.dtype}."
        elif given.is_strided:
            yield (
                f"{name} is a bare pointer, but its array has gaps between its elements. Pass "
                "cupy.ascontiguousarray() of it, or its strides too."
            )
    elif parameter.is_pointer:
        if not (given.kind == "V" or (is_integer and given.size == 8)):
            yield f"{name} is a pointer, but got {_described(given)}."
    elif parameter.kind and given.kind != "V":
        # The low bytes of a longer integer are the same number.
        as_integer = (is_integer or given.is_array) and (
            8 if given.is_array else given.size
        ) >= size
        as_float = given.kind == "f" and given.size == size and not given.is_array
        is_address = given.is_array and size < 8
        if not (as_float if parameter.kind == "f" else as_integer and not is_address):
            wanted = f"numpy.{'float' if parameter.kind == 'f' else 'int'}{8 * size}"
            yield f"{name} is {_sized(size)} {type}, but got {_described(given)}. Pass a {wanted}."


def _described(given: Argument) -> str:
    if given.is_array:
        return f"an array of {given.dtype}"
    return f"{_sized(given.size)} {'Python ' * given.is_pythons}{given.dtype}"


def _sized(size: int) -> str:
    return f"{'an' if size == 8 else 'a'} {size}-byte"

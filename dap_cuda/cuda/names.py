"""The names of GPU functions, without what their compilers add."""

import re

_NUMBA = re.compile(r"(?:\w+::)*(\w+)\[abi:v\d+\].*", re.DOTALL)
_WARP = re.compile(r"(\w+)_[0-9a-f]{8}_cuda_kernel_(?:forward|(backward))\b.*", re.DOTALL)


def readable(function: str) -> str:
    if numba := _NUMBA.fullmatch(function):
        return numba[1]
    if warp := _WARP.fullmatch(function):
        return f"{warp[1]} (backward)" if warp[2] else warp[1]
    return re.sub(r"^_INTERNAL_\w+::", "", function)


def qualified_name(function: str) -> str:
    """`ns::k` for both `ns::k<float>` and `void ns::k<float>(float*)`."""
    name = function.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return readable(name.partition("(")[0].rpartition(" ")[2])


def bare_name(function: str) -> str:
    """`k` for both `k<float>` and `void ns::k<float>(float*)`."""
    head = re.split(r"[<(\[]", function.replace("(anonymous namespace)", ""))[0]
    return re.split(r"[ :]", head)[-1]


def plain_name(symbol: str) -> str:
    """A mangled function's name, without its scope or its arguments."""
    start = re.match(r"_Z(N?)(?:St|L)?", symbol)
    position, name = start.end() if start else len(symbol), symbol
    while length := re.match(r"L?(\d+)", symbol[position:]):
        position += length.end() + int(length[1])
        name = symbol[position - int(length[1]) : position]
        if start and not start[1]:
            break
    return name

"""C's maths functions, which the adapter works out itself: nothing can be called on the GPU.

In an expression, such a call is written `$_dap_expf(…)`, with arguments of the exact types. It
stays so until a thread is chosen, and `resolved` then puts that thread's result in its place.
"""

import math
import re
import struct
from collections.abc import Callable, Sequence
from functools import partial

from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import TOKEN, arguments_at
from dap_cuda.gdb.process import GdbError

_MARK = "$_dap_"
_UNARY = (
    "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 exp10 expm1 fabs floor "
    "lgamma log log10 log1p log2 nearbyint rint round sin sinh sqrt tan tanh tgamma trunc"
)
_BINARY = "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"
# By how many arguments they take. Each has a form for floats, with an `f` after its name.
LIBM = {**dict.fromkeys(_UNARY.split(), 1), **dict.fromkeys(_BINARY.split(), 2), "fma": 3}
TESTS = ("isnan", "isinf", "isfinite", "signbit")
BITS = ("popcount", "bit_width", "ffs")
ARITY = {
    **LIBM,
    **{f"{name}f": count for name, count in LIBM.items()},
    **dict.fromkeys([*TESTS, *BITS, "abs", "labs", "llabs"], 1),
    **{"min": 2, "max": 2},
}
# The bits of precision, the least exponent as `frexp` gives it, and the largest number.
_NARROW = {
    "float16": (11, -13, 65504.0),
    "bfloat16": (8, -125, 255 * 2.0**120),
    "float8_e5m2": (3, -13, 57344.0),
    "float8_e4m3fn": (4, -5, 448.0),
}


def _rounded(dtype: str, number: float) -> float:
    precision, least, largest = _NARROW[dtype]
    # cuda-gdb prints just enough digits to tell floats apart, which may be off a tie.
    (size,) = struct.unpack("f", struct.pack("f", abs(number)))
    if math.isfinite(size):
        step = 2.0 ** (max(math.frexp(size)[1], least) - precision)
        size = round(size / step) * step
    if size > largest and dtype == "float8_e4m3fn":
        raise GdbError("That overflows e4m3, which gives 448 or NaN by version. Cast to float.")
    return math.copysign(math.inf if size > largest else size, number)


_OTHERS: dict[str, Callable[..., float]] = {
    "isnan": math.isnan,
    "isinf": math.isinf,
    "isfinite": math.isfinite,
    "signbit": lambda number: math.copysign(1, number) < 0,
    "abs": abs,
    "min": min,
    "max": max,
    "popcount": int.bit_count,
    "bit_width": int.bit_length,
    "ffs": lambda bits: (bits & -bits).bit_length(),
    **{dtype: partial(_rounded, dtype) for dtype in _NARROW},
}


def function_named(name: str) -> str:
    """Without its namespace, or "" if it is not one of these."""
    bare = re.sub(r"^(?:::)?(?:(?:cuda::)?std::)?", "", name)
    return bare if bare in ARITY else ""


def call(function: str, result: str, type: str, *arguments: str) -> str:
    """`type` is that of its arguments. A narrow float's dtype is the function that rounds to it."""
    return f"(({result}){_MARK}{function}({', '.join(f'({type})({each})' for each in arguments)}))"


def outline(expression: str) -> str:
    """An expression of the same type, which cuda-gdb can parse."""
    return re.sub(rf"{re.escape(_MARK)}\w+(?=\()", "", expression)


async def resolved(
    gdb: Gdb, expression: str, selections: Sequence[Sequence[str]] = ((),)
) -> list[str]:
    """For each thread, given as the commands that select it. By default, for the selected one."""
    texts = [expression] * len(selections)
    while texts and _innermost(texts[0]):
        calls = [each for each in map(_innermost, texts) if each]
        commands = [
            command
            for selection, (_, _, arguments, _) in zip(selections, calls, strict=True)
            for command in (*selection, *map(evaluation, arguments))
        ]
        replies = iter(await gdb.send_all(commands))
        for at, (before, function, arguments, after) in enumerate(calls):
            answers = [next(replies) for _ in (*selections[at], *arguments)][-len(arguments) :]
            if any(each.error is not None or "<" in each.value for each in answers):
                # This fails in the same way, but only if `&&`, `||` and `?` lead to it.
                result = " + ".join([*arguments, "0", "1 / 0"])
            else:
                result = _literal(_apply(function, [_number(each.value) for each in answers]))
            texts[at] = f"{before}({result}){after}"
    return texts


def _innermost(expression: str) -> tuple[str, str, list[str], str] | None:
    """What is before the last call, its function, its arguments, and what is after it."""
    tokens = TOKEN.findall(expression) if _MARK in expression else []
    for at in reversed(range(len(tokens))):
        if tokens[at].strip().startswith(_MARK) and (found := arguments_at(tokens, at + 1)):
            function = tokens[at].strip().removeprefix(_MARK)
            return "".join(tokens[:at]), function, found[0], "".join(tokens[found[1] :])
    return None


def _apply(function: str, numbers: list[float]) -> float:
    if function in _OTHERS:
        return _OTHERS[function](*numbers)
    import ctypes

    # Unlike Python's own, these give NaN and infinities, and have forms for floats.
    kind = ctypes.c_double if function in LIBM else ctypes.c_float
    compiled = ctypes.CDLL("libm.so.6")[function]
    compiled.restype = kind
    return float(compiled(*map(kind, numbers)))


def _number(printed: str) -> float:
    text = printed.partition("(")[0]
    return int(text) if re.fullmatch(r"-?[1-9]\d*|0", text) else float(text)


def _literal(number: float) -> str:
    if isinstance(number, int):
        return f"{number % 2**64}ull"
    # cuda-gdb has no way to write NaN, or a negative zero.
    return f"((double[1]){int.from_bytes(struct.pack('<d', number), 'little'):#x}ull)[0]"

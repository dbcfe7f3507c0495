"""The types and the rounding that C++ gives to maths functions, and to sums of narrow floats."""

import re

from dap_cuda.gdb import type_names
from dap_cuda.gdb.math_functions import ARITY, BITS, LIBM, TESTS, call, function_named
from dap_cuda.inspection.data.classes import Classes, Operand

_FLOAT = re.compile(r"float(?:32)?|double|float64")


async def function_call(classes: Classes, name: str, arguments: list[Operand]) -> Operand | None:
    """None if these are not its arguments, so that it is another function of that name."""
    function = function_named(name)
    numbers = [await classes.promoted(await classes.number(each)) for each in arguments]
    texts = [each.text for each in numbers]
    types = [await _promoted(classes, each) for each in texts]
    if len(types) != ARITY[function] or not all(types):
        return None
    # C has neither `bool` nor overloads.
    truth = await classes.type_of("0 < 1")
    if function in TESTS:
        return Operand(call(function, truth, "double", *texts))
    if function in BITS:
        bits = "unsigned long long" if "long" in types[0] else "unsigned"
        return Operand(call(function, "int", bits, *texts))
    if function in ("min", "max", "abs", "labs", "llabs"):
        common = await _promoted(classes, " + ".join(f"({each})" for each in texts))
        function = "abs" if "abs" in function else function
        if _FLOAT.fullmatch(common) and "std::" not in name:
            function = f"f{function}"  # CUDA's pass over a NaN, and the standard ones do not.
        narrow = numbers[0].narrow * (numbers[0].narrow == numbers[-1].narrow)
        return Operand(call(function, common, common, *texts), narrow=narrow)
    if function in LIBM and set(types) == {"float"} and truth == "bool":
        function += "f"
    type = "double" if function in LIBM else "float"
    return Operand(call(function, type, type, *texts))


async def rounded_sums(classes: Classes, parts: list[Operand | str]) -> list[Operand | str]:
    """Joins the operands of arithmetic, where some are narrow floats that have been widened."""
    for signs in ("* / %", "+ -"):
        joined: list[Operand | str] = []
        for part in parts:
            match [*joined[-2:], part]:
                case [Operand() as left, str(sign), Operand() as right] if (
                    sign.strip() in signs.split()
                ):
                    joined[-2:] = [await _joined(classes, left, sign, right)]
                case _:
                    joined.append(part)
        parts = joined
    return parts


async def _joined(classes: Classes, left: Operand, sign: str, right: Operand) -> Operand:
    """An integer is converted to the narrow type, but a float keeps its own."""
    dtype, texts = left.narrow or right.narrow, []
    for each in (left, right) if dtype else ():
        if each.narrow == dtype:
            texts.append(each.text)
        elif (type := await _promoted(classes, each.text)) and not _FLOAT.fullmatch(type):
            texts.append(Operand.rounded(dtype, each.text).text)
    if len(texts) == 2:
        return Operand.rounded(dtype, sign.join(texts))
    return Operand(f"({left.text}{sign}{right.text})")


async def _promoted(classes: Classes, text: str) -> str:
    """The type that it has in arithmetic, or "" if it is not a number."""
    type = await classes.type_of(text)
    if not type or type_names.is_record(type) or re.search(r"[*\[(]", type):
        return ""
    name = type_names.unqualified(await classes.type_of(f"({text}) + 0"))
    if _FLOAT.fullmatch(name):
        return "float" if name in ("float", "float32") else "double"
    # Numba has names of its own for the integers.
    return re.sub(r"^(u?)int64$", r"\1long", name).replace("ulong", "unsigned long")

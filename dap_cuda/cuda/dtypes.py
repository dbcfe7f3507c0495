"""The numeric types of arrays, by their NumPy names, and the values of the narrow floats."""

import math
import re
import struct

_FLOATS = {
    r"__half(?:_raw)?|half|_Float16|__fp16|float16|(?:c10::)?Half": "float16",
    r"__nv_bfloat16(?:_raw)?|__bf16|bfloat16|(?:c10::)?BFloat16": "bfloat16",
    r"__nv_fp8_e4m3|(?:c10::)?Float8_e4m3fn": "float8_e4m3fn",
    r"__nv_fp8_e5m2|(?:c10::)?Float8_e5m2": "float8_e5m2",
    r"float(?:32)?|f32": "float32",
    r"double|float64|f64": "float64",
    r"(?:\w+::)*complex<float>|(?:complex|_Complex) float|complex64\b.*": "complex64",
    r"(?:\w+::)*complex<double>|(?:complex|_Complex) double|complex128\b.*": "complex128",
}
_INTEGER = re.compile(r"(?:(?:(?:un)?signed|char|short|int|long) ?)+|u?int\d+|[iu](?:\d+|size)")
VECTOR = re.compile(
    r"(?P<base>u?(?:char|short|int|long|longlong)|float|double)(?P<count>[1-4])(?:_\d\da)?"
    r"|(?P<narrow>__half|__nv_bfloat16)2|dim3"
)
# Not in NumPy itself: these are the names that ml_dtypes gives them.
NARROW = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
ALL = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "float32", "float64", "complex64", "complex128", *NARROW),
)


def size_of(dtype: str) -> int:
    return 1 if dtype == "bool" else int(re.findall(r"\d+", dtype)[0]) // 8


def dtype_of(name: str, size: int) -> tuple[str, tuple[int, ...]] | None:
    """For an unqualified type: the dtype, and the shape of one value, which a vector type has."""
    if vector := VECTOR.fullmatch(name):
        base = vector["base"] or vector["narrow"] or "uint"
        count = int(vector["count"] or (2 if vector["narrow"] else 3))
        base = re.sub(r"^u", "unsigned ", base).replace("longlong", "long")
        found = dtype_of(base, size // count)
        return (found[0], (count,)) if found else None
    if name in ("bool", "_Bool"):
        return "bool", ()
    if _INTEGER.fullmatch(name) and size in (1, 2, 4, 8):
        return f"{'u' * (name[0] == 'u' or 'unsigned' in name)}int{8 * size}", ()
    dtype = next((each for form, each in _FLOATS.items() if re.fullmatch(form, name)), None)
    return (dtype, ()) if dtype and re.findall(r"\d+", dtype)[0] == str(8 * size) else None


def narrow_dtype(name: str) -> str | None:
    """For an unqualified type that is a float of one or two bytes."""
    found = (each for form, each in _FLOATS.items() if re.fullmatch(form, name))
    return next((each for each in found if each in ("float16", *NARROW)), None)


def as_float(dtype: str, bits: str) -> str:
    """An expression of cuda-gdb's for the value of a narrow float, given one for its bits."""

    def reinterpreted(integer: str) -> str:
        return f"((float[1])(unsigned)({integer}))[0]"

    if dtype == "bfloat16":
        return f"({reinterpreted(f'(unsigned)({bits}) << 16')})"
    # The widths of the exponent and the fraction, and the least magnitude that is not finite.
    exponent, fraction, special = {
        "float16": (5, 10, 0x7C00),
        "float8_e5m2": (5, 2, 0x7C),
        "float8_e4m3fn": (4, 3, 0x7F),
    }[dtype]
    sign = 1 << exponent + fraction
    magnitude = f"(({bits}) & {sign - 1})"
    widened = f"{magnitude} << {23 - fraction}"
    # Scaling puts the exponent's bias right, also for a subnormal number.
    finite = f"{reinterpreted(widened)} * {reinterpreted(str(255 - (1 << exponent - 1) << 23))}"
    value = f"{magnitude} < {special} ? {finite} : {reinterpreted(f'{widened} | 0x7f800000')}"
    return f"((({bits}) & {sign} ? -1 : 1) * ({value}))"


def decode(dtype: str, bits: int) -> float:
    """For float16 and the narrow types."""
    if dtype == "float8_e4m3fn":
        sign, exponent, fraction = -1 if bits & 0x80 else 1, bits >> 3 & 15, bits & 7
        if (exponent, fraction) == (15, 7):
            return math.nan
        return sign * math.ldexp(fraction + 8 * bool(exponent), max(exponent, 1) - 10)
    # Each of the others is the upper part of a wider float.
    form, shift = {"float16": ("e", 0), "float8_e5m2": ("e", 8), "bfloat16": ("f", 16)}[dtype]
    value: float = struct.unpack(
        f"<{form}", (bits << shift).to_bytes(struct.calcsize(form), "little")
    )[0]
    return value

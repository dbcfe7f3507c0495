"""An array's summary, and its `.npy` file. This imports NumPy, so import it only when needed."""

import os
from typing import Any

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError
from dap_cuda.session.data.arrays import Array

Numbers = numpy.ndarray[Any, Any]


def summarise(array: Array) -> str:
    numbers = _numbers(array)
    facts = [f"{array.dtype} {array.shape}"]
    if numbers.dtype.kind == "c":
        facts[0] += ", by magnitude"
        with numpy.errstate(all="ignore"):
            numbers = numpy.where(numpy.isnan(numbers), numpy.nan, abs(numbers))
    is_finite = numpy.isfinite(numbers)
    if is_finite.any():
        finite = numbers[is_finite]
        for name, extreme in (("min", finite.min()), ("max", finite.max())):
            facts.append(f"{name} {extreme!s} at {_first(numbers == extreme)}")
        with numpy.errstate(all="ignore"):
            facts.append(f"mean {finite.mean(dtype=numpy.float64):.7g}")
    if numbers.dtype.kind == "f":
        for name, mask in (("NaN", numpy.isnan(numbers)), ("Inf", numpy.isinf(numbers))):
            count = numpy.count_nonzero(mask)
            facts.append(f"{count} {name}" + (f" (first at {_first(mask)})" if count else ""))
    facts.append(f"{numbers.size - numpy.count_nonzero(numbers)} zero")
    return f"{facts[0]}: {', '.join(facts[1:])}"


def save(array: Array, path: str) -> str:
    numbers = _numbers(array)
    try:
        with open(path, "xb") as file:
            try:
                numpy.save(file, numbers)
                file.flush()
            except OSError:
                os.unlink(path)
                raise
    except FileExistsError:
        raise UserError(f"{path} exists already. Choose another name, or delete it.") from None
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot write {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    widened = f", as float32, since .npy has no {array.dtype}" * (array.dtype in dtypes.NARROW)
    return f"Saved {array.dtype} {array.shape} to {path}{widened}."


def _numbers(array: Array) -> Numbers:
    if array.dtype not in dtypes.NARROW:
        return numpy.frombuffer(array.data, array.dtype).reshape(array.shape)
    width = 16 if array.dtype == "bfloat16" else 8
    table = numpy.array([dtypes.decode(array.dtype, bits) for bits in range(1 << width)], "float32")
    numbers: Numbers = table[numpy.frombuffer(array.data, f"uint{width}")]
    return numbers.reshape(array.shape)


def _first(mask: Numbers) -> str:
    return f"[{', '.join(map(str, numpy.unravel_index(mask.argmax(), mask.shape)))}]"

"""An array's summary, view and `.npy` file. This imports NumPy, so import it only when needed."""

import os
from functools import cache
from typing import Any

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.arrays import Array, Cutout
from dap_cuda.inspection.data.windows import slice_text
from dap_cuda.protocol.views import ArrayViewBody

Numbers = numpy.ndarray[Any, Any]


def summarise(array: Array) -> str:
    numbers = numbers_of(array)
    title = f"{array.dtype} {array.shape}" + ", by magnitude" * (numbers.dtype.kind == "c")
    return f"{title}: {_facts(_real(numbers), [0] * numbers.ndim)}"


def view(cutout: Cutout) -> ArrayViewBody:
    window, numbers = cutout.window, numbers_of(cutout.array)
    if numbers.shape[-1] > len(window[-1]):
        numbers = numbers[..., window[-1].start : window[-1].stop]
    corner, real = [each.start for each in window], _real(numbers)
    return ArrayViewBody(
        dtype=cutout.array.dtype,
        shape=list(cutout.shape),
        start=corner,
        window=list(numbers.shape),
        slice=slice_text(window),
        texts=numbers.ravel().astype(str).tolist(),
        # JSON has no NaN or Inf, so these are sent as null.
        numbers=real.ravel().astype(float).tolist(),
        summary="by magnitude: " * (numbers.dtype.kind == "c") + _facts(real, corner),
        is_length_guessed=cutout.is_length_guessed,
    )


def _real(numbers: Numbers) -> Numbers:
    if numbers.dtype.kind != "c":
        return numbers
    with numpy.errstate(all="ignore"):
        return numpy.where(numpy.isnan(numbers), numpy.nan, abs(numbers))


def _facts(numbers: Numbers, corner: list[int]) -> str:
    def first(mask: Numbers) -> str:
        index = numpy.add(numpy.unravel_index(mask.argmax(), mask.shape), corner)
        return f"[{', '.join(map(str, index))}]"

    facts = []
    is_finite = numpy.isfinite(numbers)
    if is_finite.any():
        finite = numbers[is_finite]
        for name, extreme in (("min", finite.min()), ("max", finite.max())):
            facts.append(f"{name} {extreme!s} at {first(numbers == extreme)}")
        with numpy.errstate(all="ignore"):
            facts.append(f"mean {finite.mean(dtype=numpy.float64):.7g}")
    if numbers.dtype.kind == "f":
        for name, mask in (("NaN", numpy.isnan(numbers)), ("Inf", numpy.isinf(numbers))):
            count = numpy.count_nonzero(mask)
            facts.append(f"{count} {name}" + (f" (first at {first(mask)})" if count else ""))
    facts.append(f"{numbers.size - numpy.count_nonzero(numbers)} zero")
    return ", ".join(facts)


def save(array: Array, path: str) -> str:
    numbers = numbers_of(array)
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


def numbers_of(array: Array) -> Numbers:
    if array.dtype not in dtypes.NARROW:
        return numpy.frombuffer(array.data, array.dtype).reshape(array.shape)
    bits = numpy.frombuffer(array.data, f"u{dtypes.size_of(array.dtype)}")
    numbers: Numbers = _values_of(array.dtype)[bits]
    return numbers.reshape(array.shape)


@cache
def _values_of(dtype: str) -> Numbers:
    patterns = range(1 << 8 * dtypes.size_of(dtype))
    return numpy.array([dtypes.decode(dtype, bits) for bits in patterns], "float32")

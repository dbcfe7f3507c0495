"""Compares an array with a reference, as `torch.testing.assert_close` does. This imports NumPy."""

import math
import os
from dataclasses import dataclass

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.array_reports import Numbers, numbers_of
from dap_cuda.inspection.data.arrays import MAX_BYTES, Array
from dap_cuda.inspection.data.windows import choose_window, slice_text
from dap_cuda.protocol.views import ArrayViewBody

# The relative and the absolute one. Other types must be equal.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
# Elements at a time, as each takes several doubles.
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Comparison:
    dtype: str
    actual: Numbers
    expected: Numbers
    rtol: float
    atol: float
    differs: Numbers
    # In C's order. Only a finite difference counts.
    worst: int | None

    def describe(self) -> list[str]:
        size, count = self.differs.size, int(numpy.count_nonzero(self.differs))
        is_exact = not (self.rtol or self.atol)
        tolerance = "" if is_exact else f", with rtol={self.rtol:g} and atol={self.atol:g}"
        if not count:
            return [f"All {size:,} elements match{tolerance}."]
        lines = [
            f"{count:,} of {size:,} elements differ ({100 * count / size:.3g}%){tolerance}.",
            f"First: {self._pair(int(self.differs.argmax()))}.",
        ]
        if self.worst is not None and count > 1:
            lines.append(f"Worst: {self._pair(self.worst)}.")
        if count > 1:
            lines.append(f"All of them are within [{slice_text(self._bounds())}].")
        nans = [int(numpy.isnan(each).sum()) for each in (self.actual, self.expected)]
        if any(nans):
            counts = "The array has {:,}, and the reference {:,}.".format(*nans)
            lines.append(f"NaN never matches. {counts}")
        return lines

    def view(self, part: str) -> ArrayViewBody:
        """With no slice, the window is the one that has the first difference."""
        window = choose_window(self.differs.shape, part)
        if not part.strip():
            first = numpy.unravel_index(self.differs.argmax(), self.differs.shape)
            window = list(map(_moved_to, window, map(int, first), self.differs.shape))
        index = tuple(slice(each.start, each.stop) for each in window)
        actual, expected, differs = (e[index] for e in (self.actual, self.expected, self.differs))
        pairs = zip(actual.astype(str).flat, expected.astype(str).flat, differs.flat, strict=True)
        return ArrayViewBody(
            dtype=self.dtype,
            shape=list(self.differs.shape),
            start=[each.start for each in window],
            window=list(differs.shape),
            slice=slice_text(window),
            texts=[f"{one} ≠ {other}" if is_off else str(one) for one, other, is_off in pairs],
            numbers=numpy.where(differs, _distance(actual, expected), 0).ravel().tolist(),
            summary=" ".join(self.describe()),
            is_difference=True,
        )

    def _pair(self, position: int) -> str:
        index = [int(each) for each in numpy.unravel_index(position, self.differs.shape)]
        actual, expected = self.actual[tuple(index)], self.expected[tuple(index)]
        return f"{index} is {actual!s}, and the reference has {expected!s}"

    def _bounds(self) -> list[range]:
        axes = range(self.differs.ndim)
        others = (tuple(each for each in axes if each != axis) for axis in axes)
        found = (numpy.flatnonzero(self.differs.any(each)) for each in others)
        return [range(each[0], each[-1] + 1) for each in found]


def compare(
    array: Array, reference: Array, rtol: float | None = None, atol: float | None = None
) -> Comparison:
    """A flat array takes the other's shape. Of two dtypes, the coarser one's tolerances hold."""
    shapes = array.shape, reference.shape
    is_flat = min(map(len, shapes)) == 1 and math.prod(shapes[0]) == math.prod(shapes[1])
    if shapes[0] != shapes[1] and not is_flat:
        raise UserError("The array has the shape {}, and the reference {}.".format(*shapes))
    if not math.prod(array.shape):
        raise UserError("The array is empty.")
    defaults = [TOLERANCES.get(each.dtype, (0.0, 0.0)) for each in (array, reference)]
    rtol = max(each[0] for each in defaults) if rtol is None else rtol
    atol = max(each[1] for each in defaults) if atol is None else atol
    actual, expected = numbers_of(array).ravel(), numbers_of(reference).ravel()
    differs, worst, greatest = numpy.empty(actual.size, bool), None, -1.0
    for start in range(0, actual.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        distance = _distance(actual[part], expected[part])
        is_finite = numpy.isfinite(distance)
        with numpy.errstate(all="ignore"):
            is_near = distance <= atol + rtol * abs(_wide(expected[part]))
        differs[part] = (actual[part] != expected[part]) & ~(is_finite & is_near)
        distance[~(is_finite & differs[part])] = -1
        if distance.max() > greatest:
            worst, greatest = start + int(distance.argmax()), distance.max()
    shape = max(shapes, key=len)
    shaped = actual.reshape(shape), expected.reshape(shape)
    return Comparison(array.dtype, *shaped, rtol, atol, differs.reshape(shape), worst)


def load(path: str) -> Array:
    if not os.path.isfile(path):
        raise UserError(f"There is no file {path}.")
    try:
        numbers = numpy.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as an array: {error}") from None
    if numbers.dtype.name not in dtypes.ALL:
        raise UserError(f"{path} holds {numbers.dtype}. Save it as float32, or another number.")
    if numbers.nbytes > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Save a part of it.")
    data = numbers.astype(numbers.dtype.name, copy=False).tobytes()
    return Array(numbers.dtype.name, numbers.shape or (1,), data)


def _distance(actual: Numbers, expected: Numbers) -> Numbers:
    with numpy.errstate(all="ignore"):
        distance: Numbers = abs(_wide(actual) - _wide(expected))
    if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
        # A double cannot tell all 64-bit integers apart.
        distance = numpy.maximum(distance, actual != expected)
    return distance


def _wide(numbers: Numbers) -> Numbers:
    return numbers.astype(complex if numbers.dtype.kind == "c" else float)


def _moved_to(span: range, index: int, length: int) -> range:
    start = min(index // len(span) * len(span), length - len(span))
    return range(start, start + len(span))

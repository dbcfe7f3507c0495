"""The functions that an expression can call, by the names that Triton and PyTorch give them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.elements import packed
from dap_cuda.inspection.python_values.frozen_frames import Frozen
from dap_cuda.inspection.python_values.tensors import Tensor

MODULES = ("tl", "triton", "torch", "np", "numpy", "cp", "cupy", "math", "libdevice")
_ALIASES = {"int1": "bool", "half": "float16", "float": "float32", "long": "int64"}


@dataclass(frozen=True)
class Library:
    """One of MODULES, or a name in one."""

    name: str


def dtype_named(name: str) -> str | None:
    name = _ALIASES.get(name, name)
    return name if name in dtypes.ALL else None


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(values: Any, axis: Any = None, dim: Any = None, **keep: bool) -> Any:
        return function(values, axis=dim if axis is None else axis, keepdims=any(keep.values()))

    return reduce


def _cast(values: Any, dtype: str) -> Any:
    if dtype in dtypes.NARROW or dtype not in dtypes.ALL:
        raise UserError(f"There is no cast to {dtype} here. Use float32.")
    return numpy.asarray(values).astype(dtype)


def _shape(values: Any) -> tuple[int, ...]:
    if isinstance(values, Frozen):
        if not values.kind:
            raise UserError(f"The length of a {values.type_name} is not known here.")
        return (len(values.children()),)
    return values.shape if isinstance(values, Tensor) else numpy.shape(values)


def _by_axis(sizes: tuple[int, ...], axis: int | None = None) -> Any:
    return sizes if axis is None else sizes[axis]


def _reshape(values: Any, *shape: Any) -> Any:
    wanted = shape[0] if len(shape) == 1 else shape
    if not isinstance(values, Tensor):
        return numpy.reshape(values, wanted)
    sizes = numpy.broadcast_to(0, values.shape).reshape(wanted).shape
    strides = packed(sizes, values.elements.item_size)
    return replace(values, elements=replace(values.elements, shape=sizes, strides=strides))


def _unsqueeze(values: Any, dim: int) -> Any:
    shape = numpy.expand_dims(numpy.broadcast_to(0, _shape(values)), dim).shape
    return _reshape(values, shape)


_ON_DATA: dict[str, Callable[..., Any]] = {
    **{
        name: _reduction(getattr(numpy, name))
        for name in ("sum", "max", "min", "mean", "any", "all", "argmax", "argmin")
    },
    # With an array as one more argument, NumPy would write to that.
    **{
        name: (lambda function: lambda values: function(values))(getattr(numpy, name))
        for name in "abs exp exp2 log log2 sqrt sin cos floor ceil isnan isinf isfinite".split()  # noqa: SIM905
    },
    "maximum": lambda a, b: numpy.maximum(a, b),
    "minimum": lambda a, b: numpy.minimum(a, b),
    "where": lambda mask, a, b: numpy.where(mask, a, b),
    "cdiv": lambda a, b: (a + b - 1) // b,
    "arange": lambda *ends: numpy.arange(*ends, dtype="int32"),
    "nonzero": numpy.argwhere,
    "dot": lambda a, b: numpy.matmul(*(e.astype(numpy.result_type(e, "f4")) for e in (a, b))),
    "trans": numpy.transpose,
    **dict.fromkeys(["to", "astype"], _cast),
    "float": lambda value: _cast(value, "float32") if hasattr(value, "dtype") else float(value),
    "long": lambda values: _cast(values, "int64"),
    "int": lambda value: _cast(value, "int32") if numpy.ndim(value) else int(value),
    "item": lambda values: values.item(),
}
_ON_SHAPE: dict[str, Callable[..., Any]] = {
    "len": lambda values: _shape(values)[0],
    "numel": lambda values: math.prod(_shape(values)),
    "size": lambda values, *axis: _by_axis(_shape(values), *axis),
    "stride": lambda values, *axis: _by_axis(values.strides, *axis),
}
_RESHAPING: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["reshape", "view"], _reshape),
    **dict.fromkeys(["contiguous", "detach"], lambda values: values),
    "flatten": lambda values: _reshape(values, -1),
    "unsqueeze": _unsqueeze,
}
FUNCTIONS = _ON_DATA | _ON_SHAPE | _RESHAPING


def leaves_unread(name: str, first: Any) -> bool:
    """Whether the function takes its first argument as it is, however large."""
    if isinstance(first, Tensor) and name in _RESHAPING:
        return first.elements.is_contiguous
    return isinstance(first, Tensor | Frozen) and name in _ON_SHAPE

"""Looks for NaNs in tensors, and describes what an op was given."""

from __future__ import annotations

import math
from typing import Any, Iterable, Iterator

import torch

from .intercepting import Call
from .scanning import scan

_FLOATS = {torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble}
# A subclass may stand for other tensors, and runs its own ops on those.
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_FOREACH = "_foreach_"
_NUMBERS = (int, float, complex)
_FACTORS = ("alpha", "value")
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def floats_in(values: Iterable[Any]) -> Iterator[Any]:
    for each in values:
        if is_float(each):
            yield each
        elif isinstance(each, (list, tuple)):
            yield from floats_in(each)


def is_float(value: Any) -> bool:
    return _is_readable(value) and value.dtype in _FLOATS


def _is_readable(value: Any) -> bool:
    return (
        type(value) in _PLAIN
        and value.layout is torch.strided
        and (value.is_cuda or value.is_cpu)
        and not (value.is_nested or torch._C._functorch.is_legacy_batchedtensor(value))
    )


def first_with_nan(tensors: list[Any]) -> Any:
    if not (tensors := [each for each in tensors if each.numel()]):
        return None
    answers = scan(tensors) or _reduce(tensors)
    return tensors[answers.index(True)] if True in answers else None


def _reduce(tensors: list[Any]) -> list[bool]:
    tensors = [each.detach() if each.requires_grad else each for each in tensors]
    reals = [torch.view_as_real(e.resolve_conj()) if e.is_complex() else e for e in tensors]
    if len(tensors) > 2 and len({each.device for each in tensors}) == 1:
        # An optimiser's hundreds cost a few launches.
        results = torch.stack(torch._foreach_norm(reals, 1)).tolist()
    else:
        results = [each.max().item() for each in reals]
    return [math.isnan(each) for each in results]


def has_nan(tensor: Any) -> bool:
    return first_with_nan([tensor]) is not None


def index_of_nan(tensor: Any) -> list[int]:
    flat, index = int(tensor.detach().isnan().flatten().byte().argmax()), []
    for size in reversed(tensor.shape):
        flat, at = divmod(flat, size)
        index.append(at)
    return index[::-1]


def describe(tensor: Any) -> str:
    kind = f"{str(tensor.dtype).partition('.')[2]}, shape {tuple(tensor.shape)}"
    others = int(tensor.detach().isnan().sum()) - 1
    element = f"element {index_of_nan(tensor)}" + f" and {others:,} more" * bool(others)
    return f"{element} of " * bool(tensor.dim()) + f"a tensor ({kind})"


def operation(call: Call, result: Any, position: int) -> tuple[str, str]:
    """The op as it made the result's first NaN, and what is remarkable about its arguments.

    `position` is the result's place in the lists of a `_foreach` op.
    """
    is_foreach = call.name.startswith(_FOREACH)
    name = call.name[len(_FOREACH) * is_foreach :].lstrip("_")
    read = [
        (entry, value[position] if is_foreach and isinstance(value, (list, tuple)) else value)
        for entry, value in call.arguments()
        if not entry.is_out
    ]
    index = tuple(index_of_nan(result))
    if torch.Tag.pointwise in call.op.tags or is_foreach:
        numbers = [each for each in read if isinstance(each[1], (torch.Tensor, *_NUMBERS))]
        shown = [
            f"{entry.name}=" * (entry.name in _FACTORS)
            + ("?" if is_written(entry) else _at(each, result, index))
            for entry, each in numbers
        ]
        if name in _SIGNS and len(shown) == 2:
            return f" {_SIGNS[name]} ".join(shown), ""
        return f"{name}({', '.join(shown)})", ""
    kept = ((entry.name, each) for entry, each in unchanged(call))
    remarks = (_remark(name, tensor) for name, each in kept for tensor in floats_in([each]))
    return name, " ".join(filter(None, remarks))


def unchanged(call: Call) -> list[tuple[Any, Any]]:
    """The arguments that still hold what they held before the call."""
    given = [each for each in call.arguments() if not is_written(each[0])]
    # A batch norm's schema does not say that it writes its statistics.
    is_training = any(entry.name == "training" and each for entry, each in given)
    return [each for each in given if not (is_training and each[0].name.startswith("running_"))]


def is_written(entry: Any) -> bool:
    return bool(entry.alias_info and entry.alias_info.is_write)


def _at(value: Any, result: Any, index: tuple[int, ...]) -> str:
    if isinstance(value, _NUMBERS):
        return f"{value:.6g}"
    if not (_is_readable(value) and _spreads_over(value.shape, result.shape)):
        return "?"
    return f"{value.detach().expand(result.shape)[index].item():.6g}"


def _spreads_over(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    sizes = zip(reversed(shape), reversed(whole))
    return len(shape) <= len(whole) and all(own in (1, other) for own, other in sizes)


def _remark(name: str, tensor: Any) -> str:
    subject = "Its input" if name == "self" else f"Its argument `{name}`"
    if not tensor.numel():
        return f"{subject} is empty."
    counts = {each: int((tensor.detach() == each).sum()) for each in (math.inf, -math.inf)}
    found = [f"{value} in {count:,}" for value, count in counts.items() if count]
    return f"{subject} has {' and '.join(found)} of {tensor.numel():,} elements." if found else ""

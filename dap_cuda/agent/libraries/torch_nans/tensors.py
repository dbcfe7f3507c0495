"""Looks for NaNs in tensors, and describes what an op was given."""

from __future__ import annotations

import math
from typing import Any, Iterable, Iterator

import torch

from .intercepting import Call

_FLOATS = frozenset([torch.float16, torch.bfloat16, torch.float32, torch.float64])
# A subclass may stand for other tensors, and runs its own ops on those.
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_FOREACH = "_foreach_"
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def floats_in(values: Iterable[Any]) -> Iterator[Any]:
    for each in values:
        if type(each) in _PLAIN:
            is_dense = each.layout is torch.strided and not each.is_nested
            if each.dtype in _FLOATS and is_dense and (each.is_cuda or each.is_cpu):
                yield each
        elif isinstance(each, (list, tuple)):
            yield from floats_in(each)


def first_with_nan(tensors: list[Any]) -> Any:
    tensors = [each.detach() if each.requires_grad else each for each in tensors if each.numel()]
    if len(tensors) > 2 and len({each.device for each in tensors}) == 1:
        # An optimiser's hundreds cost a few launches.
        results = torch.stack(torch._foreach_norm(tensors, 1)).tolist()
    else:
        results = [each.max().item() for each in tensors]
    return next((tensor for tensor, each in zip(tensors, results) if math.isnan(each)), None)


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
    element = f"element {index_of_nan(tensor)} of " if tensor.dim() else ""
    return f"{element}a tensor ({kind})"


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
        numbers = [(entry, each) for entry, each in read if _spreads_over(each, result)]
        shown = ["?" if is_written(entry) else _at(e, result, index) for entry, e in numbers]
        if name in _SIGNS and len(shown) == 2:
            return f" {_SIGNS[name]} ".join(shown), ""
        return f"{name}({', '.join(shown)})", ""
    kept = ((entry.name, each) for entry, each in read if not is_written(entry))
    remarks = (_remark(name, tensor) for name, each in kept for tensor in floats_in([each]))
    return name, " ".join(filter(None, remarks))


def is_written(entry: Any) -> bool:
    return bool(entry.alias_info and entry.alias_info.is_write)


def _spreads_over(value: Any, result: Any) -> bool:
    if type(value) in _PLAIN:
        sizes = zip(reversed(value.shape), reversed(result.shape))
        return value.dim() <= result.dim() and all(own in (1, other) for own, other in sizes)
    return isinstance(value, (int, float))


def _at(value: Any, result: Any, index: tuple[int, ...]) -> str:
    number = value.detach().expand(result.shape)[index].item() if type(value) in _PLAIN else value
    return f"{number:.6g}"


def _remark(name: str, tensor: Any) -> str:
    subject = "Its input" if name == "self" else f"Its argument `{name}`"
    if not tensor.numel():
        return f"{subject} is empty."
    counts = {each: int((tensor.detach() == each).sum()) for each in (math.inf, -math.inf)}
    found = [f"{value} in {count:,}" for value, count in counts.items() if count]
    return f"{subject} has {' and '.join(found)} of {tensor.numel():,} elements." if found else ""

"""Which element of which tensor one of PyTorch's device asserts is about.

The statement that launched the kernel says what the op was given. Nothing is claimed until the
element has been found in the data.
"""

import ast
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy

from dap_cuda.errors import UserError
from dap_cuda.gdb.process import GdbGone
from dap_cuda.inspection.python_values.evaluation import Evaluation
from dap_cuda.inspection.python_values.named_arrays import NamedArrays
from dap_cuda.inspection.python_values.tensors import Tensor

_ALONG_AN_AXIS = (
    *("gather", "scatter", "scatter_add", "scatter_reduce"),
    *("index_select", "index_add", "index_copy", "index_fill", "index_reduce"),
)
_LOSSES = ("cross_entropy", "cross_entropy_loss", "nll_loss", "nll_loss_nd", "multi_margin_loss")
_IGNORED_CLASS = -100
_MOST_LISTED = 6


@dataclass(frozen=True)
class Operand:
    text: str
    # None if it cannot be worked out.
    tensor: Tensor | None
    number: int | None = None

    @property
    def is_index(self) -> bool:
        return self.tensor is not None and self.tensor.dtype in ("int64", "int32")


@dataclass(frozen=True)
class Rule:
    """What an op demands of the elements of one operand."""

    operand: Operand
    is_bad: Callable[[Any], Any]
    limit: str
    advice: str


@dataclass
class BadArguments:
    evaluation: Evaluation
    arrays: NamedArrays

    async def explain(self, statement: list[ast.expr], size: int | None = None) -> str:
        """`size` is that of the axis, for a kernel that `torch.compile` has made."""
        for node in _operations(statement):
            async for rule in self._compiled(node, size) if size else self._rules(node):
                with _if_possible():
                    if sentences := await self._check(rule):
                        return sentences
        return ""

    async def tensors_in(self, statement: list[ast.expr]) -> str:
        names = (e for each in statement for e in ast.walk(each) if isinstance(e, ast.Name))
        found = [await self._operand(each) for each in names if isinstance(each.ctx, ast.Load)]
        titles = {self._name_of(each): each.tensor.title for each in found if each.tensor}
        return "; ".join([f"{name} is {title}" for name, title in titles.items()][:_MOST_LISTED])

    async def _rules(self, node: ast.Call | ast.Subscript) -> AsyncIterator[Rule]:
        if isinstance(node, ast.Subscript):
            for rule in await self._of_subscript(node):
                yield rule
            return
        name = getattr(node.func, "attr", getattr(node.func, "id", "")).removesuffix("_")
        given, named = await self._operands(node)
        with _if_possible():
            for rule in await self._of_call(name, given, named):
                yield rule

    async def _of_call(
        self, name: str, given: list[Operand], named: dict[str, Operand]
    ) -> list[Rule]:
        def take(*names: str) -> list[Operand]:
            return [named[e] if e in named else given[at] for at, e in enumerate(names)]

        if name in ("embedding", "embedding_bag"):
            table, index = sorted([*given, *named.values()][:2], key=lambda each: each.is_index)
            advice = "Check that the table was made for this vocabulary."
            return [self._within(index, table, 0, "rows", advice)]
        if name in _ALONG_AN_AXIS:
            source, axis, index = take("input", "dim", "index")
            return [self._within(index, source, axis.number, wraps=name == "index_fill")]
        if name == "take_along_dim":
            source, index, axis = take("input", "indices", "dim")
            return [self._within(index, source, axis.number, wraps=True)]
        if name in ("take", "put"):
            source, index = take("input", "index")
            size = math.prod(_shape(source))
            return [_in_range(index, size, f"{self._name_of(source)} has {size} elements", True)]
        if name == "one_hot":
            index, count = take("tensor", "num_classes")
            return [_in_range(index, count.number or 0, f"there are {count.number} classes", False)]
        if name in _LOSSES:
            scores, target = take("input", "target")
            return [await self._of_loss(scores, target, named)]
        if name == "binary_cross_entropy":
            advice = "For logits, use binary_cross_entropy_with_logits."
            limit = "this loss takes probabilities from 0 to 1"
            pair = take("input", "target")
            return [Rule(each, lambda x: ~((x >= 0) & (x <= 1)), limit, advice) for each in pair]
        return _of_multinomial(*take("input")) if name == "multinomial" else []

    async def _of_loss(self, scores: Operand, target: Operand, named: dict[str, Operand]) -> Rule:
        ignored = named.get("ignore_index") or await self._operand(ast.Name("ignore_index"))
        skipped = _IGNORED_CLASS if ignored.number is None else ignored.number
        advice = f"To leave a position out, give it the label {skipped}."
        rule = self._within(target, scores, int(len(_shape(scores)) > 1), "classes", advice)
        return _except(rule, skipped)

    async def _of_subscript(self, node: ast.Subscript) -> list[Rule]:
        source = await self._operand(node.value)
        nodes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        parts = [await self._operand(each) for each in nodes]
        # How many of the source's axes each part is for.
        widths = [
            len(each.tensor.shape)
            if each.tensor and each.tensor.dtype == "bool"
            else int(each.text not in ("None", "..."))
            for each in parts
        ]
        rules, axis = [], 0
        for part, width in zip(parts, widths, strict=True) if source.tensor else ():
            if part.is_index and axis < len(_shape(source)):
                rules.append(self._within(part, source, axis, wraps=True))
            axis += len(_shape(source)) - sum(widths) if part.text == "..." else width
        return rules

    async def _compiled(self, node: ast.Call | ast.Subscript, size: int) -> AsyncIterator[Rule]:
        """What it indexes has been fused away, so the kernel's own limit is all there is."""
        if isinstance(node, ast.Call):
            indices = [*node.args, *(each.value for each in node.keywords)]
        else:
            indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        for index in [await self._operand(each) for each in indices]:
            if index.is_index:
                rule = _in_range(index, size, f"the axis has {size} entries", True)
                yield _except(rule, _IGNORED_CLASS)

    def _within(
        self,
        index: Operand,
        source: Operand,
        axis: int | None,
        unit: str = "",
        advice: str = "",
        wraps: bool = False,
    ) -> Rule:
        if axis is None:
            raise LookupError
        shape = _shape(source)
        unit = unit or ("entries" + f" along axis {axis % len(shape)}" * (len(shape) > 1))
        rule = _in_range(
            index, shape[axis], f"{self._name_of(source)} has {shape[axis]} {unit}", wraps
        )
        return replace(rule, advice=f"{rule.advice} {advice}".strip())

    async def _check(self, rule: Rule) -> str:
        if (tensor := rule.operand.tensor) is None:
            return ""
        numbers = await tensor.load(self.evaluation.memory)
        with numpy.errstate(all="ignore"):
            bad = numpy.asarray(rule.is_bad(numbers))
        if not bad.any():
            return ""
        index = tuple(map(int, numpy.unravel_index(bad.argmax(), bad.shape)))
        address = tensor.view(index).elements.location.address
        found = self.arrays.holding(address) if tensor.device else None
        name, shown = rule.operand.text, index
        if found and found[1].dtype == tensor.dtype:
            name, _, shown = found
        elif not name.replace(".", "_").isidentifier():
            name = f"({name})"
        count = int(bad.sum()) - 1
        others = f" {count} more {'is' if count == 1 else 'are'} wrong too." * bool(count)
        element = f"{name}{list(shown) or ''}"
        return f"`{element}` is {numbers[index]!s}, and {rule.limit}.{others} {rule.advice}"

    def _name_of(self, operand: Operand) -> str:
        tensor = operand.tensor
        found = (
            tensor and tensor.device and self.arrays.starting_at(tensor.elements.location.address)
        )
        is_same = found and tensor and found[1].elements.size == tensor.elements.size
        return f"`{found[0] if found and is_same else operand.text}`"

    async def _operands(self, call: ast.Call) -> tuple[list[Operand], dict[str, Operand]]:
        given = [await self._operand(each) for each in call.args]
        if isinstance(call.func, ast.Attribute):
            receiver = await self._operand(call.func.value)
            given = [receiver, *given] if receiver.tensor else given
        return given, {str(each.arg): await self._operand(each.value) for each in call.keywords}

    async def _operand(self, node: ast.expr) -> Operand:
        value = None
        with _if_possible():
            value = await self.evaluation.of(node)
        value = Tensor.of(value) if isinstance(value, numpy.ndarray) else value
        tensor = value if isinstance(value, Tensor) else None
        return Operand(ast.unparse(node), tensor, value if type(value) is int else None)


def _in_range(index: Operand, size: int, limit: str, wraps: bool) -> Rule:
    if not index.is_index:
        raise LookupError
    lowest = -size if wraps else 0
    advice = f"It must be from {lowest} to {size - 1}."
    return Rule(index, lambda values: (values < lowest) | (values >= size), limit, advice)


def _except(rule: Rule, allowed: int) -> Rule:
    return replace(rule, is_bad=lambda values: rule.is_bad(values) & (values != allowed))


def _of_multinomial(weights: Operand) -> list[Rule]:
    def begins_empty_row(values: Any) -> Any:
        return (values.sum(-1, keepdims=True) == 0) & (numpy.arange(values.shape[-1]) == 0)

    finite = "multinomial takes weights that are finite and not negative"
    advice = "A softmax gives NaN if a logit is NaN or +inf, or if its whole row is -inf."
    return [
        Rule(weights, lambda x: ~(numpy.isfinite(x) & (x >= 0)), finite, advice),
        Rule(weights, begins_empty_row, "so is all of its row", "Each row needs a weight above 0."),
    ]


def _shape(operand: Operand) -> tuple[int, ...]:
    if operand.tensor is None:
        raise LookupError
    return operand.tensor.shape


def _operations(statement: list[ast.expr]) -> list[ast.Call | ast.Subscript]:
    """In the order in which they run."""
    nodes = (each for part in statement for each in ast.walk(part))
    found = [each for each in nodes if isinstance(each, ast.Call | ast.Subscript)]
    return sorted(found, key=lambda each: (each.end_lineno or 0, each.end_col_offset or 0))


@contextlib.contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except GdbGone:
        raise
    except (UserError, LookupError, ValueError):
        return

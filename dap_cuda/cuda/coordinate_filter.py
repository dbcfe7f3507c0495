"""Rules out the blocks and threads whose coordinates alone make a condition false.

It works on ranges of values, so that one pass settles a whole block. What is left still has to be
tested by cuda-gdb.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dap_cuda.cuda.coordinates import linear, unlinear
from dap_cuda.cuda.grid import WARP_SIZE
from dap_cuda.gdb.conditions import COMPARISONS, NAME, Term, parse_condition
from dap_cuda.protocol.cuda import Dim3, Kernel, Warp

# The least and the greatest value.
Span = tuple[int, int]
_FALSE, _TRUE, _EITHER = (0, 0), (1, 1), (0, 1)
# From 0 up to this, signed and unsigned arithmetic agree.
_LIMIT = 1 << 31


class CoordinateFilter:
    def __init__(self, condition: str, kernel: Kernel, formulas: Mapping[str, str] = {}) -> None:
        """`formulas` gives variables in terms of coordinates."""
        self._term = _filled_in(parse_condition(condition), formulas)
        self._shape = kernel.block_dim
        self._sizes = _spans("blockDim", [self._shape])
        # cuda-gdb gives this size for any cooperative launch.
        if kernel.grid_dim != (1, 1, 1):
            self._sizes |= _spans("gridDim", [kernel.grid_dim])
        x, y, z = self._shape
        self._any_thread = _spans("threadIdx", [(0, 0, 0), (x - 1, y - 1, z - 1)])
        self._uses_thread = any(each.text in self._any_thread for each in self._term.parts())

    def admits(self, block: Dim3) -> bool:
        return self._may_hold(block, self._any_thread)

    def lanes(self, warp: Warp) -> list[int]:
        """The active ones that are not ruled out."""
        mask = int(warp.active_lanes_mask, 16) * self.admits(warp.block)
        active = [lane for lane in range(WARP_SIZE) if mask >> lane & 1]
        if not (self._uses_thread and active):
            return active
        first = linear(warp.first_active_thread, self._shape) // WARP_SIZE * WARP_SIZE
        threads = {lane: unlinear(first + lane, self._shape) for lane in active}
        if not self._may_hold(warp.block, _spans("threadIdx", list(threads.values()))):
            return []
        return [
            lane
            for lane, thread in threads.items()
            if self._may_hold(warp.block, _spans("threadIdx", [thread]))
        ]

    def _may_hold(self, block: Dim3, threads: dict[str, Span]) -> bool:
        return _span(self._term, self._sizes | _spans("blockIdx", [block]) | threads) != _FALSE


def _filled_in(term: Term, formulas: Mapping[str, str]) -> Term:
    if term.kind == NAME and term.text in formulas:
        return parse_condition(formulas[term.text])
    return replace(term, operands=tuple(_filled_in(each, formulas) for each in term.operands))


def _spans(name: str, points: Sequence[Dim3]) -> dict[str, Span]:
    axes = zip("xyz", zip(*points, strict=True), strict=True)
    return {f"{name}.{axis}": (min(values), max(values)) for axis, values in axes}


def _span(term: Term, known: Mapping[str, Span]) -> Span | None:
    """None is any value, of any type."""
    if not term.operands:
        value = term.integer
        return known.get(term.text) if value is None else (value, value)
    spans = [_span(each, known) for each in term.operands]
    if term.kind in ("&&", "||", "!"):
        lows, highs = zip(*map(_truth, spans), strict=True)
        if term.kind == "!":
            return 1 - highs[0], 1 - lows[0]
        return (min(lows), min(highs)) if term.kind == "&&" else (max(lows), max(highs))
    left, right = spans if len(spans) == 2 else (None, None)
    if left is None or right is None:
        return None
    if term.kind in COMPARISONS:
        return _compared(term.kind, left, right)
    result = _computed(term.kind, left, right)
    return result if result and result[0] >= 0 and result[1] < _LIMIT else None


def _truth(span: Span | None) -> Span:
    return _EITHER if span is None else (min(span[0], 1), min(span[1], 1))


def _compared(operator: str, left: Span, right: Span) -> Span:
    if operator.startswith(">"):
        left, right = right, left
    if operator in ("<", ">"):
        return int(left[1] < right[0]), int(left[0] < right[1])
    if operator in ("<=", ">="):
        return int(left[1] <= right[0]), int(left[0] <= right[1])
    if left[1] < right[0] or right[1] < left[0]:
        return _FALSE if operator == "==" else _TRUE
    if left == right and left[0] == left[1]:
        return _TRUE if operator == "==" else _FALSE
    return _EITHER


def _computed(operator: str, left: Span, right: Span) -> Span | None:
    (low, high), (least, most) = left, right
    is_exact = low == high and least == most
    match operator:
        case "+":
            return low + least, high + most
        case "-":
            return low - most, high - least
        case "*":
            return low * least, high * most
        case "/" if least:
            return low // most, high // least
        case "%" if least:
            stays_in_one_round = least == most and low // most == high // most
            return (low % most, high % most) if stays_in_one_round else (0, most - 1)
        case "<<" if most < 32:
            return low << least, high << most
        case ">>" if most < 32:
            return low >> most, high >> least
        case "&":
            return (low & least,) * 2 if is_exact else (0, min(high, most))
        case "|" if is_exact:
            return (low | least,) * 2
        case "^" if is_exact:
            return (low ^ least,) * 2
    return None

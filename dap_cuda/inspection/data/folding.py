"""The values of many threads in one line, such as `5 in all 32`, and the ones that stand out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from dap_cuda.protocol.cuda import LaneValue, Mark

_MOST_ODD_ONES = 4
_MOST_GROUPS = 4
_LISTED = 4
_LISTED_WHOLE = 32
_FEWEST_IN_A_STRIDE = 6
# A warp can have no more.
_RUNS_SHOWN = 16
_FEWEST_FOR_QUARTILES = 8
# Tukey's fence for values that are "far out", in interquartile ranges.
_FAR_OUT = 3
_NOT_FINITE = re.compile(r'"(?:\\.|[^"\\])*"|<[^>]*>|\b(nan|inf)i?\b(?! = )')

Label = Callable[[int], str]


def fold(lanes: Sequence[LaneValue], noun: str, label: Label) -> str:
    """`label` names a position in `lanes`, and `noun` is what stands before such a name."""

    def named(positions: Iterable[int]) -> str:
        return name_positions(sorted(positions), noun, label)

    texts = {at: each.value for at, each in enumerate(lanes) if each.value is not None}
    marks: dict[str, list[int]] = defaultdict(list)
    for at, each in enumerate(lanes):
        if each.error is not None:
            # If no lane knows a name, it is more likely misspelt than out of scope.
            is_unknown = not texts and each.error.startswith("No symbol")
            marks[each.error.rstrip(".") if is_unknown else _mark(each.error)].append(at)
        elif each.state == "diverged":
            marks["diverged"].append(at)
    parts = [_fold_values(texts, len(lanes), named)] if texts else []
    return "; ".join(parts + [f"{named(positions)}: {mark}" for mark, positions in marks.items()])


def standing_out(lanes: Sequence[LaneValue]) -> dict[int, Mark]:
    """By position in `lanes`."""
    texts = {at: each.value for at, each in enumerate(lanes) if each.value is not None}
    if not texts:
        return {}
    _, odd = _pattern(texts)
    marks: dict[int, Mark] = dict.fromkeys(_far_out(texts) if odd is None else odd, "outlier")
    for at, text in texts.items():
        if words := set(_NOT_FINITE.findall(text)) - {""}:
            marks[at] = "nan" if "nan" in words else "inf"
    return marks


def _mark(error: str) -> str:
    return "out of scope" if error.startswith("No symbol") else error.partition(" at address 0x")[0]


def _groups(texts: dict[int, str]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = defaultdict(list)
    for at, text in texts.items():
        groups[text].append(at)
    return groups


def _numbers(texts: dict[int, str]) -> dict[int, float]:
    return {at: number for at, text in texts.items() if (number := _number(text)) is not None}


def _pattern(texts: dict[int, str]) -> tuple[str, list[int] | None]:
    """What most values keep to, and the odd ones out. None if there are too many of those."""
    common, usual = max(_groups(texts).items(), key=lambda group: len(group[1]))
    summary = f"{common} in {len(usual)}"
    step, in_step = _progression(_numbers(texts))
    if len(in_step) > max(len(usual), 2):
        usual = in_step
        summary = f"{texts[usual[0]]}…{texts[usual[-1]]}" + f" step {step:.10g}" * (step != 1)
    odd = sorted(texts.keys() - usual)
    return summary, odd if len(odd) <= min(_MOST_ODD_ONES, len(texts) // 4) else None


def _far_out(texts: dict[int, str]) -> list[int]:
    numbers = _numbers(texts)
    ordered = sorted(numbers.values())
    if len(ordered) < _FEWEST_FOR_QUARTILES:
        return []
    low, high = ordered[len(ordered) // 4], ordered[-1 - len(ordered) // 4]
    reach = _FAR_OUT * (high - low)
    far = [at for at, number in numbers.items() if not low - reach <= number <= high + reach]
    # More than that are a second group, such as the threads past the end of the data.
    return far if len(far) <= len(ordered) // 8 else []


def _fold_values(texts: dict[int, str], total: int, named: Callable[[Iterable[int]], str]) -> str:
    groups, numbers = _groups(texts), _numbers(texts)
    if len(groups) == 1:
        return f"{min(groups)} in {'all ' * (len(texts) == total)}{len(texts)}"
    summary, odd = _pattern(texts)
    if odd is not None:
        return "; ".join([summary, *(f"{named([at])}: {texts[at]}" for at in odd)])
    if len(groups) <= _MOST_GROUPS:
        return "; ".join(f"{text} in {named(positions)}" for text, positions in groups.items())
    if len(texts) <= _LISTED_WHOLE:
        return ", ".join(texts.values())
    listed = ", ".join(list(texts.values())[:_LISTED]) + ", …"
    if numbers:
        lowest, highest = (texts[pick(numbers, key=numbers.__getitem__)] for pick in (min, max))
        listed += f" (min {lowest}, max {highest})"
    # Zeros, NaNs and infinities are what a bug leaves, and so is a value that many threads share.
    notable = [
        text
        for text, positions in groups.items()
        if (numbers and not numbers.get(positions[0])) or len(positions) >= len(texts) / 4
    ]
    return "; ".join([listed, *(f"{e} in {named(groups[e])}" for e in notable[:_RUNS_SHOWN])])


def _number(text: str) -> float | None:
    """An integer stays one, since a float cannot hold every address."""
    if whole := re.fullmatch(r"(0x[0-9a-f]+|-?[1-9]\d*|0)(?: '.+')?", text):
        return int(whole[1], 0)
    return float(text) if re.fullmatch(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", text) else None


def _progression(numbers: dict[int, float]) -> tuple[float, list[int]]:
    """The commonest step between neighbours, and the positions that keep to it."""
    steps = {
        at: after - before
        for (at, before), (to, after) in pairwise(numbers.items())
        if to == at + 1
    }
    if not steps:
        return 0, []
    rounded = {
        at: step if isinstance(step, int) else float(f"{step:.5g}") for at, step in steps.items()
    }
    ((step, _),) = Counter(rounded.values()).most_common(1)
    if not step:
        return 0, []
    # Floats are printed to nine digits, of which the last two are their rounding.
    slack = (
        0 if isinstance(step, int) else min(abs(step) / 100, 2e-7 * max(map(abs, numbers.values())))
    )
    origin = next(at for at in rounded if rounded[at] == step)
    errors = {at: value - numbers[origin] - (at - origin) * step for at, value in numbers.items()}
    return step, [at for at, error in errors.items() if math.fabs(error) <= slack]


def name_positions(positions: list[int], noun: str, label: Label) -> str:
    gaps = {after - before for before, after in pairwise(positions)}
    if len(positions) >= _FEWEST_IN_A_STRIDE and len(gaps) == 1 and gaps != {1}:
        return f"{noun}s {label(positions[0])}, {label(positions[1])}, …, {label(positions[-1])}"
    runs: list[list[int]] = []
    for at in positions:
        if runs and runs[-1][-1] == at - 1:
            runs[-1][1:] = [at]
        else:
            runs.append([at])
    shown = ["-".join(map(label, run)) for run in runs[:_RUNS_SHOWN]]
    rest = sum(run[-1] - run[0] + 1 for run in runs[_RUNS_SHOWN:])
    return f"{noun}{'s' * (len(positions) > 1)} {', '.join(shown)}" + f" and {rest} more" * bool(
        rest
    )

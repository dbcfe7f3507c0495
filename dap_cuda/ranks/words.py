"""Ranks and places, as a sentence names them."""

import itertools
import os
from collections.abc import Sequence

from dap_cuda.protocol.report import Frame

_MOST_RANGES = 6
_MOST_NAMED = 4


def named(ranks: Sequence[int]) -> str:
    """`rank 3`, or `ranks 0-2, 4`."""
    runs = [
        [rank for _, rank in run]
        for _, run in itertools.groupby(enumerate(sorted(ranks)), lambda each: each[1] - each[0])
    ]
    shown = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:_MOST_RANGES]]
    rest = sum(map(len, runs[_MOST_RANGES:]))
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(shown)}" + f" and {rest:,} more" * bool(rest)


def counted(ranks: Sequence[int]) -> str:
    return named(ranks) if len(ranks) <= _MOST_NAMED else f"{len(ranks):,} ranks"


def agreeing(ranks: Sequence[int], one: str, many: str) -> str:
    return one if len(ranks) == 1 else many


def at(frame: Frame | None) -> str:
    if frame is None:
        return ""
    return f" at {os.path.basename(frame.path)}:{frame.line}" if frame.path else f" in {frame.name}"


def sentence(clauses: Sequence[str]) -> str:
    text = "; ".join(clauses)
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."

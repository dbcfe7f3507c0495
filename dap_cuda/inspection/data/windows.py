"""Chooses the part of an array that a view shows."""

import re

from dap_cuda.errors import UserError

MAX_VALUES = 512 * 512
_SIDE = 512
_PART = re.compile(r"(-?\d{1,15})|(-?\d{1,15})? ?: ?(-?\d{1,15})?", re.ASCII)


def choose_window(shape: tuple[int, ...], text: str) -> list[range]:
    """The axes that `text` leaves out get what room there is, from the last one back."""
    text = " ".join(text.split()).removeprefix("[").removesuffix("]")
    parts = [each.strip() for each in text.split(",")] if text.strip() else []
    if len(parts) > len(shape):
        raise UserError(
            f"The slice has {len(parts)} parts, and the shape {shape} takes only {len(shape)}."
        )
    window = [_span(part, length) for part, length in zip(parts, shape, strict=False)]
    wide = [len(each) for each in window if len(each) > 1]
    if len(wide) > 2:
        raise UserError("A view has two axes. Give an index for the others, as in `0, :, :`.")
    rest = [axis for axis in range(len(parts), len(shape)) if shape[axis] > 1]
    rest = rest[max(len(rest) - 2 + len(wide), 0) :]
    window += [range(1)] * (len(shape) - len(parts))
    room = MAX_VALUES
    for length in wide:
        room //= length
    if not room:
        raise UserError(f"A view holds at most {MAX_VALUES:,} values. Give a smaller slice.")
    for axis in sorted(rest, key=shape.__getitem__):
        is_sharing = len(rest) == 2 and room == MAX_VALUES
        window[axis] = range(min(shape[axis], _SIDE if is_sharing else room))
        room //= len(window[axis])
    return window


def slice_text(window: list[range]) -> str:
    return ", ".join(f"{each.start}" + f":{each.stop}" * (len(each) > 1) for each in window)


def _span(part: str, length: int) -> range:
    if not (match := _PART.fullmatch(part)):
        raise UserError(f"Cannot read '{part}'. Write a slice like `3, 0:64, :`, with no steps.")
    index, start, stop = (None if each is None else int(each) for each in match.groups())
    span = range(length)[start:stop] if index is None else range(length)[index:][:1]
    if not span or (index is not None and index < -length):
        raise UserError(f"There are no elements at {part}: the length is {length}.")
    return span

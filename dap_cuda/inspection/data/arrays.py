"""Whole arrays, as typed bytes."""

import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.elements import Elements, packed
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.data.in_python import PythonValues
from dap_cuda.inspection.data.text import tidy_type
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.data.windows import choose_window
from dap_cuda.inspection.stacks import FrameRef

# Also the limit on the memory that a strided array is spread over.
MAX_BYTES = 256 << 20
_GUESSED_LENGTH = 64

T = TypeVar("T")


@dataclass(frozen=True)
class Array:
    """`data` is in C's order."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes


@dataclass(frozen=True)
class Cutout:
    """The `window` of an array of `shape`. `array` is the window, with all of a vector's parts."""

    array: Array
    shape: tuple[int, ...]
    window: list[range]
    is_length_guessed: bool


class RunningFrame(Protocol):
    """One of Python's that can run code, and hands its arrays over whole."""

    async def elements(self, expression: str) -> Elements: ...


AnyFrame = FrameRef | RunningFrame


class Arrays:
    def __init__(
        self, values: Values, evaluator: Evaluator, memory: Memory, python: PythonValues
    ) -> None:
        self._python = python
        self._values = values
        self._evaluator = evaluator
        self._memory = memory

    async def read(
        self,
        frame: AnyFrame,
        expression: str,
        limit: int = MAX_BYTES,
        shape: list[int] | None = None,
        start: int | list[int] = 0,
        like: tuple[int, ...] | None = None,
    ) -> Array:
        """An integer `start` counts elements in C's order, and a list is an index.

        `like` is the shape for a pointer that has no other.
        """

        async def read(elements: Elements) -> Array:
            fallback = like if elements.is_endless else None
            extents = fallback if shape is None else tuple(shape)
            return await self._read(elements, limit, extents, start)

        return await self._with_elements(frame, expression, shape is not None, read)

    async def read_here_or_in_python(self, frame: AnyFrame, expression: str) -> Array:
        """A name that the frame does not have may be in the Python code that led to it."""
        name = re.search(r"\b[^\W\d]\w*", expression)
        if name and isinstance(frame, FrameRef) and not await self._has(frame, name[0]):
            for other in await self._python.users_frames(frame.thread):
                if await self._has(other, name[0]):
                    return await self.read(other, expression)
        return await self.read(frame, expression)

    async def elements(self, frame: FrameRef, expression: str, has_shape: bool) -> Elements:
        """Where they are, with none of them read."""

        async def keep(elements: Elements) -> Elements:
            return elements

        return await self._with_elements(frame, expression, has_shape, keep)

    async def _has(self, frame: FrameRef, name: str) -> bool:
        try:
            if frame.speaks_python:
                await self._python.frames.evaluate(frame, name)
            else:
                evaluate = partial(self._values.evaluate, frame)
                await self._evaluator.run(frame, name, evaluate, may_call=False)
        except UserError:
            return False
        return True

    async def cut_out(
        self, frame: AnyFrame, expression: str, shape: list[int] | None, part: str
    ) -> Cutout:
        async def read(elements: Elements) -> Cutout:
            is_guessed = elements.is_endless and shape is None
            if shape is not None:
                elements = reshaped(elements, tuple(shape))
            elif is_guessed:
                elements = elements.sliced(0, _GUESSED_LENGTH)
            if not elements.size:
                raise UserError("The array is empty.")
            whole = elements.shape + _dtype(elements)[1]
            try:
                window = choose_window(whole, part)
            except UserError as error:
                hint = " A pointer's length is a guess: give a shape." * is_guessed
                raise UserError(f"{error}{hint}") from None
            spans = window[: len(elements.shape)]
            extents, corner = tuple(map(len, spans)), [each.start for each in spans]
            array = await self._read(elements, MAX_BYTES, extents, corner)
            return Cutout(array, whole, window, is_guessed)

        return await self._with_elements(frame, expression, shape is not None, read)

    async def _with_elements(
        self,
        frame: AnyFrame,
        expression: str,
        has_shape: bool,
        read: Callable[[Elements], Awaitable[T]],
    ) -> T:
        if not isinstance(frame, FrameRef):
            return await read(await frame.elements(expression))
        if frame.speaks_python:
            return await read(await self._python.frames.elements(frame, expression, has_shape))
        await self._python.look(frame)

        async def in_c(expression: str) -> T:
            value = await self._values.evaluate(frame, expression)
            elements = await self._values.expressions.elements(value)
            is_bare = elements.is_endless and not has_shape
            return await read(self._python.shaped(elements) if is_bare else elements)

        return await self._evaluator.run(frame, expression, in_c, may_call=False)

    async def _read(
        self, elements: Elements, limit: int, shape: tuple[int, ...] | None, start: int | list[int]
    ) -> Array:
        found, size = _dtype(elements), elements.item_size
        if elements.is_endless and shape is None:
            raise UserError('A pointer has no length. Write it as x@1000, or give "shape".')
        skipped = 0
        if isinstance(start, list):
            elements = _window(elements, start, shape)
            shape = elements.shape
        elif start or shape is not None:
            shape = (max(elements.size - start, 0),) if shape is None else shape
            if not elements.is_endless and start + math.prod(shape) > elements.size:
                raise UserError(
                    f"The array has {elements.size:,} elements, and this reads up to element "
                    f"{start + math.prod(shape):,}."
                )
            row = max(math.prod(elements.shape[1:]), 1)
            elements = elements.sliced(start // row, -(-(start + math.prod(shape)) // row))
            skipped = start % row * size
        shape = elements.shape if shape is None else shape
        if (wanted := math.prod(shape) * size) > limit:
            raise UserError(
                f"That is {wanted:,} bytes, over the limit of {limit >> 20} MiB. Read it in parts."
            )
        data = await gather(self._memory, elements) if wanted else b""
        return Array(found[0], shape + found[1], data[skipped : skipped + wanted])


async def gather(memory: Memory, elements: Elements) -> bytes:
    reaches = [(n - 1) * step for n, step in zip(elements.shape, elements.strides, strict=True)]
    lowest = sum(min(each, 0) for each in reaches)
    extent = sum(map(abs, reaches)) + elements.item_size
    if max(extent, elements.size * elements.item_size) > MAX_BYTES:
        raise UserError(
            f"Those elements are spread over more than the limit of {MAX_BYTES >> 20} MiB. "
            "Read them in parts."
        )
    if elements.data is None:
        data = await memory.read_exactly(elements.location + lowest, extent)
    else:
        data = elements.data[(start := elements.location.address + lowest) : start + extent]
    if elements.is_contiguous:
        return data
    import numpy

    item = f"V{elements.item_size}"
    return numpy.ndarray(elements.shape, item, data, -lowest, elements.strides).tobytes()


def _dtype(elements: Elements) -> tuple[str, tuple[int, ...]]:
    if elements.item_type in dtypes.ALL:
        return elements.item_type, ()
    item_type = type_names.unqualified(elements.item_type)
    if (found := dtypes.dtype_of(item_type, elements.item_size)) is None:
        raise UserError(
            f"Its elements are {tidy_type(elements.item_type)}, which is not a number. "
            "Cast the pointer to one, as in ((float*)p)@100."
        )
    return found


def reshaped(elements: Elements, shape: tuple[int, ...]) -> Elements:
    if shape == elements.shape:
        return elements
    if elements.is_endless and math.prod(shape) > elements.size:
        raise UserError(f"The shape {shape} is larger than any memory.")
    if math.prod(shape) > elements.size:
        raise UserError(f"The array has {elements.size:,} elements, too few for the shape {shape}.")
    if len(elements.shape) == 1:
        return elements.shaped(shape)
    if not elements.is_contiguous:
        raise UserError("This array has gaps in memory, so it keeps its shape. Give a slice.")
    return replace(elements, shape=shape, strides=packed(shape, elements.item_size))


def _window(elements: Elements, start: list[int], shape: tuple[int, ...] | None) -> Elements:
    rank = len(elements.shape)
    if len(start) != rank or (shape is not None and len(shape) != rank):
        raise UserError(f'With a list for "start", it and "shape" need {rank} numbers each.')
    for axis, first in enumerate(start):
        elements = elements.sliced(first, None if shape is None else first + shape[axis], axis)
    return replace(elements, first=0)

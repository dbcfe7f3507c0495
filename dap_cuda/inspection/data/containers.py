"""The elements and methods of a formatted value, in the selected thread. Nothing is called."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from dap_cuda.errors import UserError
from dap_cuda.gdb.process import GdbError, GdbGone
from dap_cuda.inspection.data.classes import Operand
from dap_cuda.inspection.data.describing import MOST_ENTRIES, NO_PREVIEW, Describer
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.raw import Raw, Shown
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.stacks import FrameRef


@dataclass(frozen=True)
class Containers:
    """Each method is given the container as C, and returns None if it has no answer."""

    frame: FrameRef
    objects: Objects
    describer: Describer
    integer: Callable[[str], Awaitable[int]]
    evaluate: Callable[[str], Awaitable[Value]]
    # Why elements could not be found. Each has become a division by zero, which `&&` may skip.
    failures: list[UserError] = field(default_factory=list)

    async def element(self, whole: str, indices: list[str]) -> tuple[Operand, int] | None:
        """Also says how many of the indices it has used."""
        shown = await self._shown(whole)
        if "get" in shown.methods:
            return Operand(f"{_operand(shown.methods['get']).text}[{indices[0]}]"), 1
        elements = shown.elements
        rank = len(elements.shape) if elements else int(shown.entries is not None)
        if not 0 < rank <= len(indices):
            return None
        try:
            if elements is None:
                return await self._entry(shown, indices[0]), 1
            for index in indices[:rank]:
                elements = elements.at(await self.integer(index))
        except GdbGone:
            raise
        except UserError as error:
            self.failures.append(error)
            return Operand("(1 / 0)"), rank
        return await self._first(elements), rank

    async def method(self, whole: str, name: str, arguments: list[str]) -> Operand | None:
        """`operator*` gives what a smart pointer or an optional holds."""
        shown = await self._shown(whole)
        if name == "at" and arguments:
            return found[0] if (found := await self.element(whole, arguments)) else None
        if name in shown.methods and not arguments:
            return _operand(shown.methods[name])
        if shown.length is not None and name in ("size", "length", "empty") and not arguments:
            return _literal(not shown.length if name == "empty" else shown.length, "ul")
        return await self._of_array(shown.elements, name, arguments) if shown.elements else None

    async def _of_array(self, array: Elements, name: str, arguments: list[str]) -> Operand | None:
        rank, steps = len(array.shape), [each // array.item_size for each in array.strides]
        match name, arguments:
            case "size" | "extent" | "stride", [written]:
                if not -rank <= (axis := await self.integer(written)) < rank:
                    raise GdbError(f"There is no axis {axis}: it has {rank}.")
                return _literal((steps if name == "stride" else array.shape)[axis], "l")
            case "sizes" | "strides", []:
                numbers = steps if name == "strides" else array.shape
                return Operand(f"({{{', '.join(f'{each}l' for each in numbers)}}})")
            case "size" | "numel", []:
                return _literal(array.size, "ul" if name == "size" else "l")
            case "dim" | "rank", []:
                return _literal(rank, "l")
            case "empty", []:
                return _literal(not array.size, "")
            case "front" | "back", [] if rank == 1:
                return await self._first(array.at(0 if name == "front" else array.size - 1))
            case "item", [] if array.size == 1:
                return await self._first(array)
            case "data" | "data_ptr" | "const_data_ptr" | "data_handle", []:
                return Operand(f"(&{array.expression})")
        return None

    async def _entry(self, shown: Shown, index: str) -> Operand:
        assert shown.entries
        is_text = re.fullmatch(r'\s*".*"\s*', index)
        key = f"[{index.strip() if is_text else (await self.evaluate(index)).text}]"
        async for name, entry in shown.entries(MOST_ENTRIES):
            if name == key:
                return _operand(entry)
        among = f" among the first {MOST_ENTRIES:,}" * ((shown.length or 0) > MOST_ENTRIES)
        raise GdbError(f"There is no element {key}{among}.")

    async def _first(self, elements: Elements) -> Operand:
        (item,) = await self.objects.roots(self.frame, [""], [elements.expression])
        is_whole = item.expression and not item.holds_bits
        return _placed(item) if is_whole else Operand(f"({elements.expression})")

    async def _shown(self, whole: str) -> Shown:
        (value,) = await self.objects.roots(self.frame, [whole], [whole])
        if value.has_printer:
            value = await self.objects.raw(value)
        return (value.varobj and await self.describer.shown(value, NO_PREVIEW)) or Shown()


def _operand(answer: Raw | str) -> Operand:
    return Operand(f"({answer})") if isinstance(answer, str) else _placed(answer.value)


def _placed(value: Value) -> Operand:
    if not value.expression:
        raise GdbError("cuda-gdb has no name for what that holds. Expand it instead.")
    return Operand(f"({value.expression})", value.hidden_space)


def _literal(number: int, suffix: str) -> Operand:
    text = str(number).lower() if isinstance(number, bool) else f"({number}{suffix})"
    return Operand(text, is_literal=True)

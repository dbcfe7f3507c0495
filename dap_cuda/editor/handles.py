"""The numbers that the editor uses for frames and variables."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from dap_cuda.errors import UserError

T = TypeVar("T")


class Handles(Generic[T]):
    """`numbers` outlives the stop and the debuggee, so a stale handle never names something new."""

    def __init__(self, what: str, numbers: Iterator[int]) -> None:
        self._what = what
        self._numbers = numbers
        self._items: dict[int, T] = {}

    def add(self, item: T) -> int:
        handle = next(self._numbers)
        self._items[handle] = item
        return handle

    def get(self, handle: int) -> T:
        if handle not in self._items:
            raise UserError(
                f"{self._what} {handle} is stale or unknown: each lasts until the program resumes."
            )
        return self._items[handle]

    def clear(self) -> None:
        self._items.clear()

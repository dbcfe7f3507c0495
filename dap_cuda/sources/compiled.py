"""A compiled text in the form that patterns are matched against."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from dap_cuda.sources.patterns import WORD

KERNEL_NAME = re.compile(
    r"__global__\s+(?:(?:__launch_bounds__\s*\([^;{]{0,200}?\)|\w+)\s+){0,6}?"
    r"(?!__launch_bounds__)(\w+)\s*\("
)
_LIBRARY_KERNEL = re.compile(r"cupyx?_|DeviceReduce|DeviceSegmented")
# Words of the texts in which CuPy and PyTorch's jiterator wrap a user's fragment.
_WRAPPER_SIGNS = ("CUPY_FOR", "_type_reduce", "ERROR_UNSUPPORTED_CAST")


class Compiled:
    """`text` is the rows joined. A row is a line that is not blank, without its indentation."""

    def __init__(self, original: str) -> None:
        stripped = [line.strip() for line in original.split("\n")]
        self.lines = [number for number, row in enumerate(stripped, 1) if row]
        self.rows = [row for row in stripped if row]
        self.text = "\n".join(self.rows)
        self.starts = list(accumulate((len(row) + 1 for row in self.rows), initial=0))
        # By each of its words, and by its whole text. Kernels repeat many rows.
        same: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(self.rows):
            same[row].append(index)
        rows_with: dict[str, list[int]] = defaultdict(list)
        for row, indexes in same.items():
            for word in {row, *WORD.findall(row)}:
                rows_with[word] += indexes
        self.rows_with = dict(rows_with)

    @cached_property
    def kernel_names(self) -> list[str]:
        return KERNEL_NAME.findall(self.text)

    @cached_property
    def has_library_names(self) -> bool:
        return bool(self.kernel_names) and all(map(_LIBRARY_KERNEL.match, self.kernel_names))

    @cached_property
    def is_wrapper(self) -> bool:
        return any(sign in self.rows_with for sign in _WRAPPER_SIGNS)

    def is_named_by(self, names: frozenset[str]) -> bool:
        """Whether these quoted words name one of its kernels, as a program must to launch it."""
        return not self._namings.isdisjoint(names)

    @cached_property
    def _namings(self) -> frozenset[str]:
        starts = (name[:end] for name in self.kernel_names for end in range(3, len(name) + 1))
        stems = () if self.has_library_names else (f"{each}*" for each in starts)
        return frozenset([*self.kernel_names, *stems])

    def row_at(self, position: int) -> int:
        return bisect_right(self.starts, position) - 1

    def row_of(self, line: int) -> int | None:
        index = bisect_left(self.lines, line)
        return index if index < len(self.lines) and self.lines[index] == line else None

    def positions_of(self, word: str) -> Iterator[int]:
        for index in sorted(self.rows_with.get(word, ())):
            row = self.rows[index]
            column = row.find(word)
            while column >= 0:
                yield self.starts[index] + column
                column = row.find(word, column + 1)

    def block_at(self, position: int) -> range:
        """From after the innermost open brace before `position`, to after its partner."""
        braces, after_each = self._blocks
        start, end = after_each[bisect_left(braces, position)]
        return range(start, end)

    @cached_property
    def _blocks(self) -> tuple[list[int], list[list[int]]]:
        braces = [match.start() for match in re.finditer("[{}]", self.text)]
        stack = [[0, len(self.text)]]
        after_each = stack[:]
        for position in braces:
            if self.text[position] == "{":
                stack.append([position + 1, len(self.text)])
            elif len(stack) > 1:
                stack.pop()[1] = position + 1
            after_each.append(stack[-1])
        return braces, after_each

"""The texts that people write kernels in, and the files that hold them."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

# Stands on both sides of an expression whose value goes into a literal. No C string holds it.
FIELD = "\0"

Piece = tuple[str, int]
# The branches and loops around something, outermost first. A loop's number is negative.
Blocks = tuple[int, ...]

_CODE = re.compile(
    r";|__global__|__device__|^[^\S\n]*(?:\}|//|#\s*(?:define|include|if|pragma))|\{\s*$",
    re.MULTILINE,
)
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True)
class Context:
    """Where in its file a literal is used. `statement` and `scope` are numbers within that file."""

    statement: int = 0
    # 0 is the top level.
    scope: int = 0
    blocks: Blocks = ()
    # In a call such as ElementwiseKernel's, which wraps bare expressions in a kernel.
    is_fragment: bool = False
    # The kernel names that such a call gives.
    names: frozenset[str] = frozenset()
    # One of the pieces that its scope puts a kernel together from, and so a part of no other.
    is_bound_to_scope: bool = False


@dataclass(frozen=True, eq=False)
class Literal:
    """`value[offsets[n]:]` starts on line `lines[n]`. `number` counts within the file."""

    path: str
    number: int
    value: str
    offsets: tuple[int, ...]
    lines: tuple[int, ...]
    context: Context

    @classmethod
    def of(cls, path: str, number: int, pieces: Iterable[Piece], context: Context) -> "Literal":
        texts, lines = zip(*pieces, strict=True)
        offsets = tuple(accumulate(map(len, texts), initial=0))[:-1]
        return cls(path, number, "".join(texts), offsets, lines, context)

    @property
    def has_device_code(self) -> bool:
        return "__global__" in self.value or "__device__" in self.value

    def covers(self, line: int) -> bool:
        return self.lines[0] <= line <= self.lines[-1]

    def line_at(self, offset: int) -> int:
        return self.lines[bisect_right(self.offsets, offset) - 1]

    def offset_of(self, line: int) -> int:
        """Where the first visible character at or after `line` is, or the field that spans it."""
        index = bisect_right(self.lines, line - 1)
        start = self.offsets[index]
        if self.lines[index] > line and self.value.endswith(FIELD, 0, start):
            return self.value.rindex(FIELD, 0, start - 1)
        visible = _VISIBLE.search(self.value, start)
        return visible.start() if visible else len(self.value)


@dataclass(frozen=True)
class Function:
    """`may_be_kernel` is for one that Numba, Triton, Warp or their like may compile."""

    name: str
    lines: range
    may_be_kernel: bool
    # The line after its decorators and its `def`.
    body: int


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A file as it was when it was read. One with a `problem` has nothing else."""

    path: str
    text: str = ""
    problem: str = ""
    literals: tuple[Literal, ...] = ()
    functions: tuple[Function, ...] = ()
    # Quoted words that may be kernel names. One that ends in `*` is the start of a name.
    names: frozenset[str] = frozenset()
    # The texts that it passes to `replace`, and whether it also passes variables.
    replaced: frozenset[str] = frozenset()
    replaces_anything: bool = False

    def literals_at(self, line: int) -> list[Literal]:
        return [each for each in self.literals if each.covers(line)]

    def functions_at(self, line: int) -> list[Function]:
        """Innermost first."""
        return [each for each in reversed(self.functions) if line in each.lines]

    def kernel_at(self, line: int) -> Function | None:
        """The innermost function there that may be compiled for the GPU."""
        return next((each for each in self.functions_at(line) if each.may_be_kernel), None)


def looks_like_code(text: str) -> bool:
    return _CODE.search(text) is not None


def name_in(text: str) -> str | None:
    """The entry of `SourceFile.names` for a quoted text."""
    match = re.fullmatch(r"([A-Za-z_]\w*)(?:(<.*>)|([\0{%$].*))?", text, re.ASCII)
    if not match:
        return None
    is_stem = (match[3] or match[1].endswith("_")) and len(match[1]) > 2
    return f"{match[1]}*" if is_stem else match[1]

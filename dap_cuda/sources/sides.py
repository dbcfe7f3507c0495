"""Whether a line of a Python file runs in the interpreter or on the GPU."""

import re
from enum import Enum, auto
from itertools import pairwise

from dap_cuda.sources.literals import Literal, SourceFile

_CUDA_WORD = re.compile(
    r"\b(?:threadIdx|blockIdx|blockDim|gridDim|__shared__|__syncthreads|template ?<\s*\w+)\b"
)
_STATEMENT = re.compile(r"[;({=#]")


class Side(Enum):
    NATIVE = auto()
    PYTHON = auto()
    # A Python statement with a string that may be a piece of a kernel. Both can happen.
    BOTH = auto()
    # In a function that looks compiled for the GPU, but that Python may run after all.
    EITHER = auto()


def side_of(file: SourceFile, line: int) -> Side:
    literals = [each for each in file.literals_at(line) if _has_text_on(each, line)]
    if any(_is_kernel_text(each, line) for each in literals):
        return Side.NATIVE
    if function := file.kernel_at(line):
        # Python runs the decorator and the `def`, but whoever clicks there means the kernel.
        return Side.EITHER if line >= function.body else Side.NATIVE
    return Side.BOTH if literals else Side.PYTHON


def _has_text_on(literal: Literal, line: int) -> bool:
    return literal.lines[0] < line < literal.lines[-1] or bool(_text_on(literal, line).strip())


def _is_kernel_text(literal: Literal, line: int) -> bool:
    if line > literal.lines[0] or literal.context.is_fragment or literal.context.is_bound_to_scope:
        return True
    is_cuda = literal.has_device_code or _CUDA_WORD.search(literal.value)
    return bool(is_cuda and _STATEMENT.search(_text_on(literal, line)))


def _text_on(literal: Literal, line: int) -> str:
    spans = zip(literal.lines, pairwise([*literal.offsets, len(literal.value)]), strict=True)
    return "".join(literal.value[start:end] for at, (start, end) in spans if at == line)

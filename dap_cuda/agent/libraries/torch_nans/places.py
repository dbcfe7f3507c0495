"""The user's line of an op. In a backward pass, that is the line of the forward op."""

from __future__ import annotations

import sys
import traceback
from itertools import takewhile
from typing import Any

import torch

from ..callers import Line, lines_from, users_line, users_line_from

_ENGINE = "/torch/autograd/graph.py"
_PRINTING = "/torch/_tensor_str.py"
_LINE = "dap-cuda line"


def note_forward(results: list[Any]) -> None:
    # To ask a view for its node can raise while gradients are off.
    for each in results if torch.is_grad_enabled() else ():
        if node := each.grad_fn:
            node.metadata[_LINE] = users_line_from(sys._getframe())


def here() -> tuple[Line | None, bool]:
    """Also whether the line is that of a forward op, whose backward pass is running."""
    node, stack = torch._C._current_autograd_node(), lines_from(sys._getframe())
    if node is None:
        return users_line(stack), False
    # A custom function's `backward` has lines of its own.
    own = users_line(takewhile(lambda each: not each[0].endswith(_ENGINE), stack))
    return (own, False) if own else (node.metadata.get(_LINE), True)


def is_backward() -> bool:
    return torch._C._current_autograd_node() is not None


def is_printing() -> bool:
    return any(file.endswith(_PRINTING) for file, _ in lines_from(sys._getframe()))


def is_run_by_debugpy() -> bool:
    """At a stop, to show a tensor or for the console."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_code.co_name == "do_wait_suspend" for frame, _ in frames)

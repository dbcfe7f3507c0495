"""Runs inside a Jupyter kernel. This file has what the proxy must know too."""

from __future__ import annotations

import ast
import os
import re
import warnings

# A channel's place here, from 1, is also its number in the kernel's private address.
CHANNELS = ("shell", "iopub", "stdin", "control", "hb")
# The proxy's requests. On the shell channel, they are served between two cells.
DEBUGGER_ON, DEBUGGER_OFF = "dap_cuda_on_request", "dap_cuda_off_request"
NEEDS_RESTART = "CUDA cannot be used after a GPU fault, so the kernel needs a restart."
_IPYTHONS_OWN = re.compile(r"(\s*)(?:[%!?].*|[\w\s,.]+=\s*[%!].*|[\w.]+\?\??\s*)")


def save_cell(path: str, code: str) -> None:
    """The proxy and the kernel may both be at it."""
    if not os.path.exists(path):
        # A cleaner of old temporary files may have been here.
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(draft := f"{path}.{os.getpid()}", "wb") as file:
            file.write(as_python(code).encode("utf-8", "replace"))
        os.replace(draft, path)


def as_python(code: str) -> str:
    """With magics as comments, since debugpy and the adapter parse a cell's file."""
    lines = code.split("\n")
    while any(map(_IPYTHONS_OWN.fullmatch, lines)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse("\n".join(lines))
        except SyntaxError as error:
            # Only the parser can tell such a line from one in a string or in brackets.
            at = min(error.lineno or 1, len(lines)) - 1
            if magic := _IPYTHONS_OWN.fullmatch(lines[at]):
                lines[at] = f"{magic[1]}pass  # {lines[at].strip()}"
                while lines[at].endswith("\\") and (at := at + 1) < len(lines):
                    lines[at] = f"# {lines[at].strip()}"
                continue
        except (ValueError, RecursionError, MemoryError):
            pass
        break
    return "\n".join(lines)


def blank_lines_of(code: str) -> int:
    """How many it begins with."""
    return code.count("\n", 0, len(code) - len(code.lstrip()))


def with_cell_names(text: str, counts: dict[str, int]) -> str:
    """Calls each cell's file what a traceback calls it. `counts` are by path."""
    for path, count in counts.items():
        if (name := os.path.basename(path)) in text:
            whole_or_name = rf"{re.escape(path)}|(?<![\w/]){re.escape(name)}"
            text = re.sub(whole_or_name, f"Cell In[{count}]", text)
    return text

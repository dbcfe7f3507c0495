"""Runs inside a Jupyter kernel. This file has what the proxy must know too."""

from __future__ import annotations

import os
import re

# A channel's place here, from 1, is also its number in the kernel's private address.
CHANNELS = ("shell", "iopub", "stdin", "control", "hb")
# The proxy's requests. On the shell channel, they are served between two cells.
DEBUGGER_ON, DEBUGGER_OFF = "dap_cuda_on_request", "dap_cuda_off_request"


def save_cell(path: str, code: str) -> None:
    """The proxy and the kernel may both be at it."""
    if not os.path.exists(path):
        # A cleaner of old temporary files may have been here.
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        with open(draft := f"{path}.{os.getpid()}", "wb") as file:
            file.write(code.encode("utf-8", "replace"))
        os.replace(draft, path)


def with_cell_names(text: str, counts: dict[str, int]) -> str:
    """Calls each cell's file what a traceback calls it. `counts` are by path."""
    for path, count in counts.items():
        if (name := os.path.basename(path)) in text:
            whole_or_name = rf"{re.escape(path)}|(?<![\w/]){re.escape(name)}"
            text = re.sub(whole_or_name, f"Cell In[{count}]", text)
    return text

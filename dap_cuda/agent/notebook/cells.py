"""Gives each cell that is run a file, with the lines that the notebook shows."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Callable

from .. import watch
from . import save_cell


class Cells:
    def __init__(self, shell: Any, folder: str) -> None:
        from ipykernel import compiler
        from IPython.core.inputtransformer2 import leading_empty_lines

        # By path, with the one that was run last at the end.
        self.texts: dict[str, str] = {}
        self.counts: dict[str, int] = {}
        self.on_run: Callable[[str], None] = lambda path: None
        compiler.get_tmp_directory = lambda: folder
        name_of = shell.compile.get_code_name

        def name_and_save(raw_code: str, code: str, number: int) -> str:
            path: str = name_of(raw_code, code, number)
            self.texts.pop(path, None)
            self.texts[path], self.counts[path] = raw_code, number
            self._save(path)
            self.on_run(path)
            return path

        def keep_blank_lines(lines: list[str]) -> list[str]:
            """They count, except that a cell magic must come first."""
            stripped: list[str] = leading_empty_lines(lines)
            is_plain = stripped and not stripped[0].lstrip().startswith("%%")
            return lines if is_plain and not stripped[0][:1].isspace() else stripped

        shell.compile.get_code_name = name_and_save
        transforms = shell.input_transformer_manager.cleanup_transforms
        transforms[transforms.index(leading_empty_lines)] = keep_blank_lines

    def restore(self) -> None:
        """Before a debugger looks for sources. VS Code deletes them after each debug session."""
        for module in list(sys.modules.values()):
            # Not by `getattr`, which can run a lazy import.
            if type(module) is type(sys) and isinstance(path := vars(module).get("__file__"), str):
                _note_loaded(path)
        for path in self.texts:
            self._save(path)

    def _save(self, path: str) -> None:
        # A full disk must not keep a cell from running.
        with contextlib.suppress(OSError):
            save_cell(path, self.texts[path])
        _note_loaded(path)


def _note_loaded(path: str) -> None:
    """The adapter looks for kernels there. With the debugger on, an audit hook says so too."""
    watch._on_event("open", (path, None, os.O_RDONLY))

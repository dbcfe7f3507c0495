"""Gives each cell that is run a file, with the lines that the notebook shows."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Callable

from .. import watch
from . import blank_lines_of, save_cell


class Cells:
    def __init__(self, shell: Any, folder: str) -> None:
        from ipykernel import compiler

        # By path, with the one that was run last at the end.
        self.texts: dict[str, str] = {}
        self.counts: dict[str, int] = {}
        self.on_run: Callable[[str], None] = lambda path: None
        compiler.get_tmp_directory = lambda: folder
        name_of, transform = shell.compile.get_code_name, shell.transform_cell

        def name_and_save(raw_code: str, code: str, number: int) -> str:
            path: str = name_of(raw_code, code, number)
            self.texts.pop(path, None)
            self.texts[path], self.counts[path] = raw_code, number
            self._save(path)
            self.on_run(path)
            return path

        def keep_blank_lines(raw_cell: str) -> str:
            """Only afterwards, as IPython looks for magics, prompts and indents in line 1."""
            code: str = transform(raw_cell)
            return "\n" * blank_lines_of(raw_cell) + code if raw_cell.strip() else code

        shell.compile.get_code_name = name_and_save
        shell.transform_cell = keep_blank_lines
        _keep_continued_lines(shell.input_transformer_manager)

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


def _keep_continued_lines(manager: Any) -> None:
    """IPython makes one line of a magic that goes on after a backslash."""
    transform = manager.do_one_token_transform

    def transform_and_pad(lines: list[str]) -> tuple[bool, list[str]]:
        is_changed, new = transform(lines)
        if (lost := len(lines) - len(new)) > 0:
            after = next((at + 1 for at, line in enumerate(new) if line != lines[at]), len(new))
            # At the end they would only make a cell of one line look like more.
            if after < len(new):
                new = [*new[:after], *["\n"] * lost, *new[after:]]
        return is_changed, new

    manager.do_one_token_transform = transform_and_pad


def _note_loaded(path: str) -> None:
    """The adapter looks for kernels there. With the debugger on, an audit hook says so too."""
    watch._on_event("open", (path, None, os.O_RDONLY))

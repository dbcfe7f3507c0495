"""`%%cuda_check`: runs a cell in a new process under the checks, on copies of its variables.

A check must be in a process from its start, and two of them cannot share one with a debugger.
"""

from __future__ import annotations

import ast
import io
import os
import subprocess
import sys
import tempfile
from typing import Any

from .. import watch
from . import with_cell_names
from .cells import Cells
from .errors import CheckFailed

_ALL = "bounds,nan,race,init,launch"
_RUN_CELL = os.path.join(os.path.dirname(__file__), "checked_cell.py")


class CheckMagic:
    def __init__(self, shell: Any, cells: Cells, command: list[str], plan: dict[str, Any]) -> None:
        self._shell = shell
        self._cells = cells
        self._command = command
        self._cloudpickle = plan["cloudpickle"]
        self._dump_variables = plan["dump_variables"]
        self._log = plan["log"]

    def install(self) -> None:
        def cuda_check(line: str, cell: str) -> None:
            """Runs the cell under dap-cuda's checks: %%cuda_check [bounds,nan,race,init,launch]

            It runs in a new process, on copies of its variables, so it changes none of them.
            """
            self._check(",".join(line.replace(",", " ").split()) or _ALL, cell)

        self._shell.register_magic_function(cuda_check, "cell")

    def _check(self, checks: str, body: str) -> None:
        from IPython.core.error import UsageError

        if unknown := sorted(set(checks.split(",")) - set(_ALL.split(","))):
            raise UsageError(f"'{unknown[0]}' is not one of {_ALL.replace(',', ', ')}.")
        path, text = [*self._cells.texts.items()][-1]
        source = "\n" * text[: max(text.rfind(body.rstrip()), 0)].count("\n") + body
        try:
            tree = ast.parse(source, path)
        except SyntaxError as error:
            raise UsageError(
                f"Line {error.lineno} is not plain Python, which %%cuda_check needs: {error.msg}."
            ) from None
        with tempfile.TemporaryDirectory(dir=os.path.dirname(watch.RUN_FOLDER)) as folder:
            os.symlink(self._cloudpickle, os.path.join(folder, "cloudpickle"))
            self._save(folder, path, source, tree)
            status = self._run(checks, folder)
        if status:
            what = "The cell did not pass the checks." if status == 1 else "The checks did not run."
            raise CheckFailed(what)

    def _save(self, folder: str, path: str, source: str, tree: ast.Module) -> None:
        from .copying import save

        self._cells.restore()
        cell = {"path": path, "source": source, "cells": list(self._cells.texts)}
        save(folder, cell, tree, self._shell.user_ns)

    def _run(self, checks: str, folder: str) -> int:
        options = ["run", "--check", checks, "--cwd", os.getcwd()]
        options += ["--log", self._log] * bool(self._log)
        with subprocess.Popen(
            [*self._command, *options, "--", sys.executable, "-u", _RUN_CELL, folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Where no module of the notebook's can take the place of one that dap-cuda imports.
            cwd=folder,
            env=dict(os.environ.items() - self._dump_variables.items()),
        ) as process:
            assert process.stdout
            for line in io.TextIOWrapper(process.stdout, errors="replace"):
                if _RUN_CELL not in line:
                    sys.stdout.write(with_cell_names(line, self._cells.counts))
        return process.returncode

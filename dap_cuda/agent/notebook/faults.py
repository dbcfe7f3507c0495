"""Fails the cell in which a GPU fault is noticed with the debugger off, and prints its report."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import link, watch
from ..libraries.driver import fatal_error
from ..watch_format import DUMP
from ..watched import GPU_LIBRARIES, launches, notes
from . import NEEDS_RESTART, with_cell_names
from .cells import Cells
from .errors import GPUFault


class Faults:
    def __init__(self, dump_variables: dict[str, str]) -> None:
        self.dump_variables = dump_variables
        self._is_debugging = self._is_reported = False
        os.environ.update(dump_variables)
        watch.listeners.update(dict.fromkeys(GPU_LIBRARIES, self._log_launches))

    def install(self, shell: Any, cells: Cells) -> None:
        shell.events.register("post_run_cell", lambda result: self._look(shell, cells, result))

    def switch(self, is_debugging: bool) -> None:
        self._is_debugging = is_debugging
        launches.switch_log(not is_debugging)
        # CUDA may yet be started, and the driver has either a debugger or its dumps.
        for name, value in self.dump_variables.items():
            if not is_debugging:
                os.environ.setdefault(name, value)
            elif os.environ.get(name) == value:
                del os.environ[name]
        for name in sys.modules.keys() & set(GPU_LIBRARIES):
            self._log_launches(sys.modules[name])

    def _log_launches(self, module: Any) -> None:
        from ..libraries.versions import tolerating

        if not self._is_debugging:
            with tolerating(module.__name__):
                launches.log_launches(module)

    def _look(self, shell: Any, cells: Cells, result: Any) -> None:
        if self._is_reported:
            print(NEEDS_RESTART, file=sys.stderr)
            return
        if self._is_debugging or result is None:
            return
        error = "" if result.success else fatal_error()
        if not (error or os.path.exists(notes.path_of(DUMP))):
            return
        self._is_reported = True
        cells.restore()
        report = link.ask("fault", error=error) or ""
        print(with_cell_names(report, cells.counts), file=sys.stderr, end="")
        if result.success:
            result.error_in_exec = GPUFault(NEEDS_RESTART)
            shell.showtraceback((GPUFault, result.error_in_exec, None))
        else:
            print(NEEDS_RESTART, file=sys.stderr)

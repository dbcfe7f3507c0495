"""Has `stopOnEntry` stop in the script or module that Python was asked to run.

debugpy's own stops on the first line that is no library's. That may be in a parent package, and an
installed program has none.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


def take_over(pydevd: Any) -> None:
    step_in = pydevd.PyDevdAPI.stop_on_entry
    process = os.getpid()

    def stop_on_entry(api: Any) -> None:
        is_due = True

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            nonlocal is_due
            if is_due and event == "exec" and _starts_program(sys._getframe().f_back):
                is_due = False
                _count_as_users(pydevd.get_global_debugger(), arguments[0].co_filename)
                step_in(api)

        if os.getpid() == process:
            sys.addaudithook(on_event)
        else:
            step_in(api)  # A forked worker is past its first line.

    pydevd.PyDevdAPI.stop_on_entry = stop_on_entry


def _starts_program(caller: FrameType | None) -> bool:
    """Nothing calls a script. A module, a folder and an archive are run by runpy."""
    if caller is None:
        return True
    outer = caller.f_back
    return caller.f_code.co_name == "_run_code" and outer is not None and outer.f_back is None


def _count_as_users(debugger: Any, path: str) -> None:
    filters, real = debugger._files_filtering, os.path.realpath(path)
    is_users, file_type = filters.in_project_roots, debugger.get_file_type
    filters.in_project_roots = lambda name: is_users(name) or os.path.realpath(name) == real
    # Some of the standard library's files are never traced.
    debugger.get_file_type = lambda frame, *more: (
        None if frame.f_code.co_filename == path else file_type(frame, *more)
    )

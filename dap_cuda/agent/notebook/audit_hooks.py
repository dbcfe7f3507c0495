"""The agent's audit hooks run only while the debugger is on.

Python calls them even for each `id()`, which would make `copy.deepcopy` take four times as long.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Iterator

# It takes an event and its arguments, and runs no Python code.
_IGNORE = {}.get  # type: ignore[var-annotated]


class AuditHooks:
    def __init__(self) -> None:
        self._wanted: list[Any] = []
        self._hook: Any = None

    @contextlib.contextmanager
    def holding_back(self) -> Iterator[None]:
        add, vars(sys)["addaudithook"] = sys.addaudithook, self._wanted.append
        try:
            yield
        finally:
            sys.addaudithook = add

    def switch(self, is_on: bool) -> None:
        """None can be removed, but a partial can be pointed at another function."""
        if self._hook is None:
            self._hook = functools.partial(_IGNORE)
            sys.addaudithook(self._hook)
        self._hook.__setstate__((self._call_all if is_on else _IGNORE, (), None, None))

    def _call_all(self, event: str, arguments: tuple[Any, ...]) -> None:
        for hook in self._wanted:
            hook(event, arguments)

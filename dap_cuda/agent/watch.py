"""Watches what the program loads. Imports little, as it runs before the program does."""

from __future__ import annotations

import os
import sys

from . import CACHES_FILE, LOADED_LOG, MODULES_FILE, SOURCE_SUFFIXES, is_installed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    # Is given a module and its loader, and runs the module.
    Runner = Callable[[ModuleType, Any], None]

RUN_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

# Folders that are not the user's, and whether the current thread is a debugger's.
ignored: tuple[str, ...] = (os.path.dirname(os.__file__) + os.sep, RUN_FOLDER)
is_ours: Callable[[], bool] = bool
# The user's files that have been run or read, and their modification times then.
loaded: dict[str, int] = {}
_logged: set[bytes] = set()
_written: set[str] = set()
# By name: what is to be given a module once it has run.
listeners: dict[str, Callable[[Any], None]] = {}
_patched: dict[str, Runner] = {}


def start(patched: dict[str, Runner]) -> None:
    sys.meta_path.insert(0, _Finder())
    _note_modules()
    os.register_at_fork(after_in_child=_note_modules)
    if os.path.exists(os.path.join(RUN_FOLDER, CACHES_FILE)):
        _patched.update(patched)
        _log(b"")
        sys.addaudithook(_on_event)


def _note_modules() -> None:
    """The adapter finds a frozen frame's globals there."""
    try:  # noqa: SIM105
        os.symlink(str(id(sys.modules)), os.path.join(RUN_FOLDER, f"{MODULES_FILE}{os.getpid()}"))
    except OSError:  # This is a child that has outlived the debug session.
        pass


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "exec" and event != "open":
        return
    try:
        path = os.fsdecode(arguments[0].co_filename if event == "exec" else arguments[0])
        if not path.endswith(SOURCE_SUFFIXES) or is_installed(path := os.path.abspath(path)):
            return
        # A text that the program saves is no source: it is to be mapped to what it was made from.
        if event == "open" and (arguments[2] & os.O_ACCMODE or path in _written):
            _written.add(path)
            return
        modified = os.stat(path).st_mtime_ns
        entry = b"%s %d %s\0" % (event.encode(), modified, os.fsencode(path))
        if entry not in _logged and not path.startswith(ignored) and not is_ours():
            _logged.add(entry)
            loaded[path] = modified
            _log(entry)
    except Exception:  # One that left here would fail the program's own call.
        return


def _log(entry: bytes) -> None:
    with open(os.path.join(RUN_FOLDER, LOADED_LOG), "ab") as log:
        log.write(entry)


class _Finder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name in _patched or name in listeners) or name in self._finding:
            return None
        # A child can outlive the debug session, and with it the rest of the agent's files.
        if not os.path.isdir(RUN_FOLDER):
            return None
        self._finding.add(name)
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._finding.discard(name)
        if spec and spec.loader and not isinstance(spec.loader, _Loader):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        name = module.__name__
        if name in _patched:
            _patched[name](module, self._loader)
        else:
            self._loader.exec_module(module)
        if name in listeners:
            listeners[name](module)

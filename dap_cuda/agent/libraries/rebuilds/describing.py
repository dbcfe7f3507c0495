"""Leaves a kernel's functions and their globals in a file, for a trial compile of an edit.

The program is frozen when that is wanted, so it is done when the kernel gets a breakpoint.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import os
import pickle
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping

from ...watch import RUN_FOLDER
from .changes import FOLDER
from .parts import Definition, Namespace, Part, is_users_module
from .texts import Refusal

_LARGEST_ARRAY = 1 << 20
# Their objects are loaded again with none of the user's code, and with no GPU.
_PACKAGES = ("builtins", "math", "cmath", "operator", "_operator", "numpy", "numba", "triton")
_STARTUP = os.path.join(RUN_FOLDER, "startup")
_numbers = itertools.count(1)


@dataclasses.dataclass
class Description:
    # A module of this package's parent, whose `try_out` compiles the kernel.
    language: str
    kernel: Definition
    # What else that needs.
    facts: Mapping[str, Any]


class Globals(Mapping[str, Any]):
    """Each is loaded only if it is used, so a trial need not import PyTorch."""

    def __init__(self) -> None:
        # A module's name, a pickle, a Definition, a Namespace, or None.
        self.stored: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if (value := self.stored[name]) is None:
            raise Refusal(f"an edit cannot be tried out with the global {name}")
        if isinstance(value, str):
            return import_module(value)
        return pickle.loads(value) if isinstance(value, bytes) else value

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


def describe(
    language: str,
    symbol: str,
    parts: list[Part],
    facts: dict[str, Any],
    definition_of: Callable[[Any], Any],
) -> int:
    """Returns its number. The first part is the kernel."""
    copier, number = _Copier(definition_of), next(_numbers)
    kernel = copier.definition(parts[0].definition)
    description = Description(language, kernel, copier.globals(facts))
    head = {
        "name": parts[0].node.name,
        "symbol": symbol,
        "paths": sorted({each.definition.path for each in parts}),
        "python": sys.executable,
        "sys_path": [*map(os.path.abspath, sys.path), _STARTUP],
        "trial": f"{__package__}.trial",
    }
    os.makedirs(FOLDER, exist_ok=True)
    with open(os.path.join(FOLDER, f"{os.getpid()}-{number}.kernel"), "wb") as file:
        file.write(json.dumps(head).encode() + b"\n" + pickle.dumps(description))
    return number


class _Copier:
    def __init__(self, definition_of: Callable[[Any], Definition | None]) -> None:
        self._definition_of = definition_of
        self._made: dict[object, Any] = {}

    def definition(self, given: Definition) -> Definition:
        if given not in self._made:
            self._made[given] = made = dataclasses.replace(given, original=None)
            made.scope, made.options = self.globals(given.scope), self.globals(given.options)
        return self._made[given]  # type: ignore[no-any-return]

    def globals(self, values: Mapping[str, Any]) -> Globals:
        made = Globals()
        made.stored = dict.fromkeys(each for each in list(values) if not each.startswith("__"))
        for name in made.stored:
            with contextlib.suppress(Exception):
                made.stored[name] = self._stored(values[name])
        return made

    def _stored(self, value: Any) -> Any:
        if definition := self._definition_of(value):
            return self.definition(definition)
        if type(value) is Namespace:
            return Namespace(value.name, self.globals(value.members))
        if is_users_module(value):
            if value not in self._made:
                self._made[value] = made = Namespace(value.__name__, {})
                made.members = self.globals(vars(value))
            return self._made[value]
        if issubclass(type(value), ModuleType):
            return vars(value)["__name__"]
        return pickle.dumps(value) if _is_plain(value) else None


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, list, dict):
        items = [*value, *value.values()] if kind is dict else value
        return len(value) < 256 and all(map(_is_plain, items))
    module = kind.__module__
    if module.partition(".")[0] not in _PACKAGES or "cudadrv" in module:
        return False
    if hasattr(kind, "nbytes"):
        return bool(value.nbytes <= _LARGEST_ARRAY and not value.dtype.hasobject)
    if callable(value):
        return str(getattr(value, "__module__", module)).partition(".")[0] in _PACKAGES
    return module != "builtins" or value is None or kind in (bool, int, float, complex, str)

"""Launches a second build of a Numba kernel that has conditions, records or edits."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from .. import link
from . import driver, numba_building
from .numba_building import Built
from .numba_definitions import definition_of, definition_of_kernel
from .rebuilds import changes
from .rebuilds.describing import describe
from .rebuilds.parts import Definition, Edits, Part, Parts
from .rebuilds.trial import first_words

_DEFAULT_SHARED_BYTES = 48 << 10
_MOST_DYNAMIC_SHARED = 8
_PARAMETERS = ["args", "griddim", "blockdim", "stream", "sharedmem"]


@dataclass
class _Choice:
    """For one compiled kernel."""

    definition: Definition
    changes: int = 0
    description: int = 0
    parts: list[Part] = field(default_factory=list)
    chosen: Built = field(default_factory=Built)
    builds: dict[str, Built] = field(default_factory=dict)


_choices: WeakKeyDictionary[Any, _Choice] = WeakKeyDictionary()


def is_twin(function: Any) -> bool:
    return str(getattr(getattr(function, "__code__", None), "co_filename", "")).startswith(
        changes.FOLDER
    )


def offer(kernel: Any, options: dict[str, Any]) -> None:
    if definition := definition_of_kernel(kernel.py_func, options):
        _choices[kernel] = _Choice(definition)


def install(kernel_type: Any) -> None:
    plain = kernel_type.launch
    if list(inspect.signature(plain).parameters)[1:] != _PARAMETERS:
        raise TypeError("launch has other parameters")
    numba_building.install()

    @functools.wraps(plain)
    def launch(
        first: Any, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Any:
        if (choice := _choices.get(first)) is None:
            return plain(first, args, griddim, blockdim, stream, sharedmem)
        built = _choose(first, choice)
        with changes.launching(choice.description, functools.partial(_rebuild, first, choice)):
            kernel = _ready(built, sharedmem) or first
            return plain(kernel, args, griddim, blockdim, stream, sharedmem)

    kernel_type.launch = launch


def _rebuild(first: Any, choice: _Choice, shape: Any) -> int:
    kernel = _ready(_choose(first, choice), shape[6]) or first
    return int(kernel.library.get_cufunc().handle)


def _ready(built: Built, shared_bytes: int) -> Any:
    """The program has allowed only the first build so much shared memory."""
    if built.kernel and shared_bytes > _DEFAULT_SHARED_BYTES:
        handle = ctypes.c_void_p(int(built.kernel.library.get_cufunc().handle))
        driver.call("cuCtxGetDevice", ctypes.byref(device := ctypes.c_int()))
        driver.call("cuKernelSetAttribute", _MOST_DYNAMIC_SHARED, shared_bytes, handle, device)
    return built.kernel


def _choose(first: Any, choice: _Choice) -> Built:
    if choice.changes != changes.count():
        with changes.lock:
            count = changes.count()
            try:
                _update(first, choice)
            except Exception as error:
                choice.chosen = Built()
                _tell_failure(first, error)
            choice.changes = count
    return choice.chosen


def _update(first: Any, choice: _Choice) -> None:
    own = choice.parts = _parts_of(choice, {})
    breakpoints = _breakpoints_in(own)
    if any(each.definition.path in changes.edits for each in own):
        choice.parts = _parts_of(choice, changes.edits)
        breakpoints = _breakpoints_in(choice.parts)
    if breakpoints is not None and not choice.description:
        # Without it, an edit is refused.
        with contextlib.suppress(Exception):
            facts = {"types": first.argtypes, "capability": first.library._ensure_cc(None)[:2]}
            choice.description = describe(
                "numba_definitions", first.entry_name, own, facts, definition_of
            )
    choice.chosen = _built(first, choice, breakpoints or [])


def _parts_of(choice: _Choice, edits: Edits) -> list[Part]:
    parts = Parts(edits, definition_of)
    parts.of_kernel(choice.definition)
    return parts.all


def _breakpoints_in(parts: list[Part]) -> list[dict[str, Any]] | None:
    return changes.ask("guards", [(each.file, each.node.lineno, each.node.name) for each in parts])


def _built(first: Any, choice: _Choice, breakpoints: list[dict[str, Any]]) -> Built:
    key = repr((breakpoints, [each.file for each in choice.parts]))
    if key not in choice.builds:
        choice.builds[key] = Built()
        try:
            built = numba_building.build(first, choice.parts, breakpoints)
            # Before it is loaded, so that its breakpoints wait for it.
            if built.copies or built.refused:
                link.ask("copied", copies=built.copies, refused=built.refused)
            if built.kernel:
                _load(built.kernel, first)
            choice.builds[key] = built
        except Exception as error:
            _tell_failure(first, error)
    return choice.builds[key]


def _load(kernel: Any, first: Any) -> None:
    with driver.outside_capture():
        kernel.bind()
        if kernel.max_threads_per_block < first.max_threads_per_block:
            raise RuntimeError("the new build needs too many registers")


def _tell_failure(first: Any, error: Exception) -> None:
    reason = first_words(str(error)) or repr(error)
    link.ask("not_rebuilt", name=first.py_func.__name__, reason=reason)

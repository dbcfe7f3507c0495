"""Numba's part of `rebuilding.py`."""

from __future__ import annotations

import sys
from typing import Any

from ..libraries.numba import choose_options, place_in_order


def reset(dispatchers: list[Any]) -> list[Any]:
    """Returns the builds that they had."""
    # What `specialize` makes has its parent's options, and is made again when it is needed.
    firsts: dict[int, Any] = {}
    for dispatcher in sorted(dispatchers, key=place_in_order):
        firsts.setdefault(id(dispatcher.targetoptions), dispatcher)
    chosen = list(firsts.values())
    earlier = [(dict(each.overloads), dict(each.specializations)) for each in chosen]
    for dispatcher in chosen:
        dispatcher._reset_overloads()
        dispatcher.specializations.clear()
        # Its key leaves out the options.
        dispatcher._cache = sys.modules["numba.cuda.dispatcher"].NullCache()
        choose_options(dispatcher, dispatcher.py_func, dispatcher.targetoptions)
    # One that was given its signatures compiles at no call. It may use those that came before it.
    for dispatcher, (builds, _) in zip(chosen, earlier):
        if not dispatcher._can_compile:
            _compile_again(dispatcher, builds)
    return earlier


def _compile_again(dispatcher: Any, builds: dict[Any, Any]) -> None:
    is_specialized = dispatcher._specialized
    dispatcher._can_compile, dispatcher._specialized = True, False
    try:
        for types, build in builds.items():
            if dispatcher.targetoptions.get("device"):
                dispatcher.compile_device(types, build.signature.return_type)
            else:
                dispatcher.compile(types)
    finally:
        dispatcher._can_compile, dispatcher._specialized = False, is_specialized

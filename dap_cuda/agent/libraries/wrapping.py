"""Wraps a library's function."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, Dict

Arguments = Dict[str, Any]
# Calls the original, with the arguments as they are by then.
Call = Callable[[], Any]
Wrapper = Callable[[Arguments, Call], Any]


def around(owner: Any, name: str, *needed: str) -> Callable[[Wrapper], None]:
    """Wraps a function. The wrapper gets its arguments by name, to change, and a way to call it."""
    original = getattr(owner, name)
    signature = inspect.signature(original)
    if missing := set(needed) - set(signature.parameters):
        raise TypeError(f"{name} has no parameter {min(missing)}")

    def install(wrapper: Wrapper) -> None:
        @functools.wraps(original)
        def wrapped(*args: Any, **keywords: Any) -> Any:
            try:
                call = signature.bind(*args, **keywords)
            except TypeError:
                return original(*args, **keywords)
            call.apply_defaults()
            return wrapper(call.arguments, lambda: original(*call.args, **call.kwargs))

        setattr(owner, name, wrapped)

    return install

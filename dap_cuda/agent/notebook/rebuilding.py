"""Has the user's kernels compiled again when the debugger is turned on, and when it is turned off.

A library keeps what it has compiled, and a cell may have launched a kernel long before.
"""

from __future__ import annotations

import functools
import gc
import re
import sys
from typing import Any, Callable

from .. import is_installed, watch

# CuPy's functions that compile a text once for each process.
_CUPY_MEMOS = {
    "cupy._core.raw": "_get_raw_module",
    "cupy._core._kernel": "_get_elementwise_kernel",
    "cupy._core._reduction": "_ReductionKernel_get_cached_function",
}
# A second build would have its own, without the values that the program has put there.
_HAS_VARIABLES = re.compile(
    r"\b__(?:constant|managed)__\b|\b(?:__device__|static)\b(?![^;(){}=\[]*\b(?:const|__shared__))"
    r"[^;(){}=\[]*[;=\[]"
)
_DEFAULT_SHARED_BYTES = 48 << 10
# For each debug session, and None for no debugger: the builds that CuPy has been given.
_cupy_builds: list[dict[Any, Any] | None] = [None]
# A CUDA graph may still launch one, and a library unloads what nothing refers to.
_earlier_builds: list[Any] = []


def start() -> None:
    for module, name in _CUPY_MEMOS.items():
        watch.listeners[module] = functools.partial(_keep_builds_apart, name)


def switch(is_debugging: bool) -> None:
    from ..libraries import builds
    from ..libraries.versions import tolerating

    builds._level_in.cache_clear()
    _cupy_builds.append({} if is_debugging else None)
    resets: dict[tuple[str, str], Callable[[list[Any]], None]] = {
        ("cupy", "RawKernel"): _reset_raw_kernels,
        ("cupy", "ElementwiseKernel"): _reset_elementwise_kernels,
        ("triton", "JITFunction"): _reset_triton,
        ("numba.cuda.dispatcher", "CUDADispatcher"): _reset_numba,
    }
    for (module, name), reset in resets.items():
        if kind := getattr(sys.modules.get(module), name, None):
            # `isinstance` would ask each object for its class, which can run a lazy import.
            with tolerating(module):
                reset([each for each in gc.get_objects() if kind in type(each).__mro__])


def _keep_builds_apart(name: str, module: Any) -> None:
    plain: Any = getattr(module, name, None)
    if not hasattr(plain, "__wrapped__"):
        return

    @functools.wraps(plain)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        builds, texts = _cupy_builds[-1], [each for each in arguments if isinstance(each, str)]
        is_binary = name == "_get_raw_module" and arguments[0] is None
        if builds is None or is_binary or any(map(_has_variables, texts)):
            return plain(*arguments, **keywords)
        device = sys.modules["cupy"].cuda.runtime.getDevice()
        if (key := (name, device, arguments, frozenset(keywords.items()))) not in builds:
            builds[key] = plain.__wrapped__(*arguments, **keywords)
        return builds[key]

    setattr(module, name, compiled)


@functools.lru_cache(maxsize=256)
def _has_variables(text: str) -> bool:
    return _HAS_VARIABLES.search(text) is not None


def _reset_raw_kernels(kernels: list[Any]) -> None:
    # Its list of builds is private, and reading an attribute would compile it.
    for kernel in kernels:
        if any(isinstance(each, list) and any(each) for each in gc.get_referents(kernel)):
            shared_bytes = kernel.max_dynamic_shared_size_bytes
            kernel.__setstate__(kernel.__getstate__())
            if shared_bytes > _DEFAULT_SHARED_BYTES:
                kernel.max_dynamic_shared_size_bytes = shared_bytes


def _reset_elementwise_kernels(kernels: list[Any]) -> None:
    for kernel in kernels:
        kernel._elementwise_kernel_memo.clear()


def _reset_triton(functions: list[Any]) -> None:
    for function in functions:
        if _is_users(function.fn) and not str(function.fn.__module__).startswith("torch._inductor"):
            _earlier_builds.append(dict(function.device_caches))
            function.device_caches.clear()


def _reset_numba(dispatchers: list[Any]) -> None:
    from .rebuilding_numba import reset

    _earlier_builds.append(reset([each for each in dispatchers if _is_users(each.py_func)]))


def _is_users(function: Any) -> bool:
    return not is_installed(function.__code__.co_filename)

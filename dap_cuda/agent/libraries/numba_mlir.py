"""numba-cuda-mlir's kernels get debug information, and behave as they do without it."""

from __future__ import annotations

from typing import Any

from .. import MAX_REGISTERS
from .builds import level_of
from .wrapping import Arguments, Call, around

_debugged: set[Any] = set()


def numba_mlir_dispatcher(module: Any) -> None:
    dispatcher, launcher = module.MLIRDispatcher, module._cext.KernelDispatcher

    @around(dispatcher, "__init__", "py_func", "targetoptions")
    def _(arguments: Arguments, call: Call) -> Any:
        function, options = arguments["py_func"], arguments["targetoptions"] or {}
        level = None if options.get("debug") else level_of(function)
        # A copy, as one decorator's options are shared by all the functions that it is put on.
        if level == "full" and not options.get("lto"):
            options = {**options, "debug": True, "opt": False, "opt_level": 0, "lineinfo": False}
            if not (options.get("link") or options.get("launch_bounds")):
                asked = options.get("max_registers") or MAX_REGISTERS
                options["max_registers"] = min(asked, MAX_REGISTERS)
            arguments["targetoptions"] = options
            _debugged.add(function)
        elif level:
            arguments["targetoptions"] = {**options, "lineinfo": True}
        return call()

    # With `debug`, each launch would wait for its kernel, and raise what a thread has raised.
    def launcher_without_debug(*args: Any, **keywords: Any) -> Any:
        owners = (getattr(each, "__self__", None) for each in args)
        if keywords.get("debug") and any(getattr(o, "py_func", None) in _debugged for o in owners):
            keywords["debug"] = False
        return launcher(*args, **keywords)

    module._cext.KernelDispatcher = launcher_without_debug

    # Its key leaves out the options, and the files of the functions that a kernel calls.
    @around(dispatcher, "enable_caching", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        return None if level_of(arguments["self"].py_func) else call()

"""Numba's kernels get debug information, and behave as they do without it."""

from __future__ import annotations

import itertools
from typing import Any

from .. import MAX_REGISTERS
from . import checks, numba_definitions, numba_launching, parameters
from .builds import level_of
from .numba_definitions import debugged
from .versions import tolerating
from .wrapping import Arguments, Call, around

_GIVEN, _NUMBER = "_dap_cuda_given_options", "_dap_cuda_number"
_NOT_OPTIONS = ("self", "py_func", "argtypes")
_ARRAYS = "_dap_cuda_arrays"
_numbers = itertools.count()


def choose_options(dispatcher: Any, function: Any, options: dict[str, Any]) -> None:
    """Changes `options`. A notebook has them chosen again as the debugger comes and goes."""
    if _GIVEN in vars(dispatcher):
        options.clear()
        debugged.discard(function)
    options.update(vars(dispatcher).setdefault(_GIVEN, dict(options)))
    vars(dispatcher).setdefault(_NUMBER, next(_numbers))
    level = _level_of(function)
    if level == "full" and not options.get("debug"):
        options.update(debug=True, opt=False, lineinfo=False)
        if options.get("lto") and not options.get("link"):
            options["lto"] = False
        if not (options.get("link") or options.get("launch_bounds")):
            asked = options.get("max_registers") or MAX_REGISTERS
            options["max_registers"] = min(asked, MAX_REGISTERS)
        debugged.add(function)
    elif level == "lines" and not options.get("debug"):
        options["lineinfo"] = True


def _level_of(function: Any) -> str | None:
    """Each question stops the program."""
    return "full" if numba_launching.is_twin(function) else level_of(function)


def place_in_order(dispatcher: Any) -> int:
    """Of their definitions."""
    return int(vars(dispatcher)[_NUMBER])


def numba_dispatcher(module: Any) -> None:
    dispatcher = module.CUDADispatcher

    @around(dispatcher, "__init__", "self", "py_func", "targetoptions")
    def _(arguments: Arguments, call: Call) -> Any:
        choose_options(arguments["self"], arguments["py_func"], arguments["targetoptions"])
        function = arguments["py_func"]
        if not numba_launching.is_twin(function) and level_of(function) == "full":
            numba_definitions.note_defined(function)
        return call()

    # With `debug`, each launch would wait for its kernel, and raise what a thread has raised.
    @around(module._Kernel, "__init__", "self", "py_func", "argtypes")
    def _(arguments: Arguments, call: Call) -> Any:
        call()
        options = {name: each for name, each in arguments.items() if name not in _NOT_OPTIONS}
        with tolerating("numba"):
            arrays = parameters.of_numba(arguments["py_func"], arguments["argtypes"])
            setattr(arguments["self"]._codelibrary, _ARRAYS, arrays)
            numba_launching.offer(arguments["self"], options)
        if arguments["py_func"] in debugged:
            arguments["self"].debug = False

    # Its key leaves out the options, and the files of the functions that a kernel calls.
    @around(dispatcher, "enable_caching", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        return None if level_of(arguments["self"].py_func) else call()

    numba_launching.install(module._Kernel)


def numba_compiler(module: Any) -> None:
    if not hasattr(module, "compile_extra"):
        return

    # With `debug`, Numba would raise on a division by zero where the program expects infinity.
    @around(module, "compile_extra", "func", "flags")
    def _(arguments: Arguments, call: Call) -> Any:
        with tolerating("numba"):
            numba_definitions.note_compiled(arguments["func"])
        if arguments["func"] in debugged:
            arguments["flags"].error_model = "numpy"
        return call()


def numba_codegen(module: Any) -> None:
    @around(module.CUDACodeLibrary, "get_cubin", "self", "cc")
    def _(arguments: Arguments, call: Call) -> Any:
        cubin, library = call(), arguments["self"]
        with tolerating("numba"):
            texts = library.get_asm_strs(arguments["cc"]) if debugged or checks.needs_ptx() else []
            if len(texts) == 1:
                text = getattr(library, _ARRAYS, "") + texts[0]
                checks.offer(bytes(cubin.code if hasattr(cubin, "code") else cubin), text.encode())
        return cubin


def numba_lowering(module: Any) -> None:
    # Numba fills a variable with zeros after its last use, which only reference counts need.
    @around(module.CUDALower, "delvar", "self", "name")
    def _(arguments: Arguments, call: Call) -> Any:
        lower, name = arguments["self"], arguments["name"]
        context = lower.context
        # One that is assigned again goes on as `name.1`, and what `name` holds is out of date.
        is_final = name.isidentifier() and not any(
            each.startswith(f"{name}.") for each in lower.fndesc.typemap
        )
        return None if context.enable_debuginfo and is_final and not context.enable_nrt else call()

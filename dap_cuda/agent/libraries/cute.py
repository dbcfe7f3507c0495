"""The CuTe DSL's kernels get line tables. Its key has their files and lines already."""

from __future__ import annotations

import threading
from importlib import import_module
from typing import Any

from .. import link
from .builds import level_of
from .python_lines import report_lines
from .versions import tolerating
from .wrapping import Arguments, Call, around


def cute_compiler(module: Any) -> None:
    switch = import_module("cutlass.base_dsl.compiler").GenerateLineInfo
    operations = import_module("cutlass._mlir_helpers.op")
    traced = threading.local()

    # This is the host function, whose kernels are all compiled together.
    @around(module.BaseDSL, "_prepare_compilation", "self", "funcBody")
    def _(arguments: Arguments, call: Call) -> Any:
        link.restore_cache_variables()
        with tolerating("cutlass.cute"):
            if level_of(arguments["funcBody"]):
                arguments["self"].compile_options.options[switch].value = True
        return call()

    # A kernel may call any Python function.
    @around(operations, "_get_location_from_frame_info", "frameInfo")
    def _(arguments: Arguments, call: Call) -> Any:
        with tolerating("cutlass.cute"):
            frame = arguments["frameInfo"]
            vars(traced).setdefault("lines", set()).add((frame.filename, frame.lineno))
        return call()

    @around(module.BaseDSL, "build_module")
    def _(arguments: Arguments, call: Call) -> Any:
        report_lines(vars(traced).pop("lines", ()))
        return call()

"""cuTile's kernels get its debug build, in a cache of ours."""

from __future__ import annotations

import contextlib
import dis
import inspect
from types import CodeType
from typing import Any, Iterator

from .. import link
from .builds import level_of
from .python_lines import report_lines
from .versions import tolerating
from .wrapping import Arguments, Call, around


def cutile_compiler(module: Any) -> None:
    @around(module, "compile_tile", "ann_func", "context", "debug_info")
    def _(arguments: Arguments, call: Call) -> Any:
        level, function, asked = None, arguments["ann_func"], arguments["debug_info"]
        with tolerating("cuda.tile"):
            # Its key is made from the bytecode, which has every file and line.
            config = arguments["context"].config
            config.cache_dir = config.cache_dir and link.cache_folder("CUDA_TILE_CACHE_DIR")
            level = level_of(function if hasattr(function, "__code__") else function.pyfunc)
        if level == "full" and asked != "full":
            arguments["debug_info"] = "full"
            # An error of the user's is raised again below. One of our making is not.
            with contextlib.suppress(Exception):
                return call()
        arguments["debug_info"] = "line" if level and asked == "none" else asked
        return call()


def cutile_functions(module: Any) -> None:
    # A kernel may call any Python function.
    @around(module, "get_function_hir", "pyfunc")
    def _(arguments: Arguments, call: Call) -> Any:
        with tolerating("cuda.tile"):
            for function in {arguments["pyfunc"], inspect.unwrap(arguments["pyfunc"])}:
                report_lines(_lines_of(function.__code__))
        return call()


def _lines_of(code: CodeType) -> Iterator[tuple[str, int]]:
    for _, line in dis.findlinestarts(code):
        # The first has the decorator or the `def`, which is Python's.
        if line and line != code.co_firstlineno:
            yield code.co_filename, line
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _lines_of(inner)

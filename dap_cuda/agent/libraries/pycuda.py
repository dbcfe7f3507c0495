"""PyCUDA compiles with nvcc, behind a cache."""

from __future__ import annotations

from typing import Any

from .. import link
from .builds import ask_build, reporting_errors, with_fallback
from .wrapping import Arguments, Call, around


def pycuda_compiler(module: Any) -> None:
    @around(module, "compile_plain", "source", "options", "cache_dir")
    def _(arguments: Arguments, call: Call) -> Any:
        text, given = str(arguments["source"]), arguments["options"]

        def prepare(attempt: int) -> str:
            (source,), arguments["options"] = ask_build([text], given, "nvcc", [], attempt)
            arguments["source"] = source
            return source

        arguments["cache_dir"] = arguments["cache_dir"] and link.cache_folder("PYCUDA_CACHE_DIR")
        return reporting_errors(lambda: with_fallback(prepare, call))

    link.keep_cache("PYCUDA_CACHE_DIR")

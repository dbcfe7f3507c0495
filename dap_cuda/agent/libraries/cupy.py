"""CuPy's kernels are prepared before its cache is looked in."""

from __future__ import annotations

import functools
from typing import Any

from .. import link
from . import checks
from .builds import ask_build, reporting_errors, with_fallback
from .versions import tolerating
from .wrapping import Arguments, Call, around


def cupy_compiler(module: Any) -> None:
    @around(module, "_compile_with_cache_cuda", "source", "options", "backend")
    def _(arguments: Arguments, call: Call) -> Any:
        backend, text, given = arguments["backend"], arguments["source"], arguments["options"]
        # Jitify must see the text as it is. The adapter names it when it reaches NVRTC.
        uses_jitify = arguments.get("jitify") or "-DCUPY_USE_JITIFY" in given

        def prepare(attempt: int) -> str:
            (source,), options = ask_build([text], given, backend, [], attempt * (not uses_jitify))
            arguments.update(source=text if uses_jitify else source, options=tuple(options))
            # The cache has no PTX.
            if checks.needs_ptx() and link.ask("is_users", text=text):
                arguments["cache_in_memory"] = True
            return source

        compiled = functools.partial(with_fallback, prepare, call)
        return compiled() if backend == "nvrtc" else reporting_errors(compiled)

    @around(module._NVRTCProgram, "compile", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        result, program = call(), arguments["self"]
        with tolerating("cupy"):
            if checks.needs_ptx() and program.method == "cubin":
                checks.offer(result[0], module.nvrtc.getPTX(program.ptr))
        return result

    link.keep_cache("CUPY_CACHE_DIR")

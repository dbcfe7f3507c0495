"""JAX's Pallas: Mosaic GPU keeps the user's lines, and XLA's Triton compiler cannot."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any, Iterator

from .. import link
from .python_lines import report_lines
from .versions import tolerating
from .wrapping import Arguments, Call, around

_CACHE = "DAP_CUDA_JAX_CACHE_DIR"
_NO_LINES = (
    "XLA drops the lines of a kernel for Pallas's Triton back end, so this stops only while JAX "
    "traces it. To stop on the GPU, use the Mosaic GPU back end, or a function breakpoint."
)


def jax_cache(module: Any) -> None:
    """Its key has each Pallas kernel whole, with its files and lines."""

    @around(module, "get_file_cache", "path")
    def _(arguments: Arguments, call: Call) -> Any:
        arguments["path"] = link.cache_folder(_CACHE)
        return call()


def xla_caches(module: Any) -> None:
    @around(module, "get_compile_options")
    def _(arguments: Arguments, call: Call) -> Any:
        options = call()
        with tolerating("jax"):
            flags = options.executable_build_options.debug_options
            for name in ("xla_gpu_kernel_cache_file", "xla_gpu_per_fusion_autotune_cache_dir"):
                if getattr(flags, name):
                    setattr(flags, name, os.path.join(link.cache_folder(_CACHE), name))
        return options


def mosaic_lowering(module: Any) -> None:
    _hide_our_frames()
    shortening = import_module("jax._src.config").hlo_source_file_canonicalization_regex

    @around(module, "lower_jaxpr_to_module", "jaxpr")
    def _(arguments: Arguments, call: Call) -> Any:
        if not _report(arguments["jaxpr"]):
            return call()
        # It takes parts out of each file's path.
        with shortening(None):
            return call()


def triton_lowering(module: Any) -> None:
    _hide_our_frames()

    @around(module, "lower_jaxpr_to_triton_module", "jaxpr")
    def _(arguments: Arguments, call: Call) -> Any:
        _report(arguments["jaxpr"], _NO_LINES)
        return call()


def _hide_our_frames() -> None:
    """JAX gives an operation the line of the nearest frame that is not its own."""
    import_module("jax._src.source_info_util").register_exclusion(os.path.dirname(__file__))


def _report(kernel: Any, problem: str = "") -> bool:
    with tolerating("jax.experimental.pallas"):
        return report_lines(_lines_in(kernel), problem)
    return False


def _lines_in(jaxpr: Any) -> Iterator[tuple[str, int]]:
    core, sources = import_module("jax._src.core"), import_module("jax._src.source_info_util")
    for equation in jaxpr.eqns:
        if frame := sources.user_frame(equation.source_info.traceback):
            lines = range(frame.start_line, frame.end_line + 1)
            yield from ((frame.file_name, line) for line in lines)
        for inner in core.jaxprs_in_params(equation.params):
            yield from _lines_in(inner)

"""PyTorch's extensions are compiled with nvcc, in a build folder of ours."""

from __future__ import annotations

import os
from typing import Any

from .. import link
from . import checks
from .builds import ask_build, digest, reporting_errors
from .wrapping import Arguments, Call, around


def torch_extensions(module: Any) -> None:
    shared = ("extra_cflags", "extra_cuda_cflags", "extra_include_paths", "build_directory")

    def build(arguments: Arguments, texts: list[str], files: list[str]) -> list[str]:
        options = arguments["extra_cuda_cflags"] or []
        texts, arguments["extra_cuda_cflags"] = ask_build(texts, options, "nvcc", files)
        if "-g" in arguments["extra_cuda_cflags"]:
            arguments["extra_cflags"] = [*(arguments["extra_cflags"] or []), "-g", "-O0"]
        link.restore_cache_variables()
        if own := arguments["build_directory"]:
            own = os.path.abspath(own)
            folder = os.path.join(link.cache_folder("TORCH_EXTENSIONS_DIR"), "moved", digest(own))
            os.makedirs(folder, exist_ok=True)
            arguments["build_directory"] = folder
            arguments["extra_include_paths"] = [own, *(arguments["extra_include_paths"] or [])]
        return texts

    @around(module, "load_inline", "cpp_sources", "cuda_sources", *shared)
    def _(arguments: Arguments, call: Call) -> Any:
        host, device = _listed(arguments["cpp_sources"]), _listed(arguments["cuda_sources"])
        texts = build(arguments, host + device, [])
        # The bindings that PyTorch adds are no part of the last text.
        arguments["cpp_sources"] = [*texts[: len(host)], '#line 1 "torch_bindings"']
        arguments["cuda_sources"] = texts[len(host) :]
        return reporting_errors(call)

    # Checks are added to PTX, which a list of architectures may leave out.
    @around(module, "_get_cuda_arch_flags")
    def _(arguments: Arguments, call: Call) -> Any:
        flags = call()
        with_ptx = [each.replace("code=sm_", "code=compute_") for each in flags]
        return list(dict.fromkeys([*flags, *with_ptx])) if checks.needs_ptx() else flags

    @around(module, "load", "sources", *shared)
    def _(arguments: Arguments, call: Call) -> Any:
        build(arguments, [], [os.path.abspath(each) for each in _listed(arguments["sources"])])
        return call()


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [os.fspath(each) for each in value or []]

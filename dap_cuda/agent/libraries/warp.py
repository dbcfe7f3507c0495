"""Warp's modules are built for the GPU in debug mode, in a cache of ours."""

from __future__ import annotations

import contextlib
import os
from importlib import import_module
from typing import Any

from .. import MAX_REGISTERS, link
from .builds import level_of
from .keys import key_with_files
from .versions import tolerating
from .wrapping import Arguments, Call, around

_CACHE = "WARP_CACHE_PATH"
# Starts a text that is to get a debug build. That alone would turn on `assert` and bounds checks.
# NVRTC has defined its `assert` before it reads the text.
_DEBUG_BUILD = "#define NDEBUG // dap-cuda\n#undef assert\n#define assert(...) ((void)0)\n"
# A block of no more threads can be launched with any number of registers.
_SMALL_BLOCK = 256


def warp_modules(module: Any) -> None:
    @around(module.Module, "register_kernel", "self", "kernel")
    def _(arguments: Arguments, call: Call) -> Any:
        with tolerating("warp"):
            options, function = arguments["self"].options, arguments["kernel"].func
            if level := level_of(function):
                # Every option is in Warp's key.
                key = key_with_files(level, function.__code__.co_filename)
                options.update(dap_cuda_level=level, dap_cuda_key=key)
        return call()

    # The program may set options, and the cache's folder, after it has defined its kernels.
    @around(module.Module, "resolve_options", "config")
    def _(arguments: Arguments, call: Call) -> Any:
        options = call()
        with tolerating("warp"):
            if "dap_cuda_level" in options:
                options.update(lineinfo=True, line_directives=True)
            folder, ours = arguments["config"].kernel_cache_dir, link.cache_folder(_CACHE)
            if folder and not os.fspath(folder).startswith(os.path.realpath(ours)):
                import_module("warp._src.build").init_kernel_cache()
        return options

    @around(module.ModuleBuilder, "codegen", "self", "device")
    def _(arguments: Arguments, call: Call) -> Any:
        is_ours = _gets_debug_build(arguments["device"], getattr(arguments["self"], "options", {}))
        return _DEBUG_BUILD + call() if is_ours else call()

    link.keep_cache(_CACHE)


def warp_kernels(module: Any) -> None:
    @around(module, "codegen_kernel", "kernel", "device", "options")
    def _(arguments: Arguments, call: Call) -> Any:
        with tolerating("warp"):
            options = {**arguments["options"], **arguments["kernel"].options}
            is_large = options["block_dim"] > _SMALL_BLOCK and "launch_bounds" not in options
            if is_large and _gets_debug_build(arguments["device"], options):
                arguments["options"] = {"cuda_max_registers": MAX_REGISTERS, **arguments["options"]}
        return call()


def warp_builds(module: Any) -> None:
    @around(module, "init_kernel_cache", "path")
    def _(arguments: Arguments, call: Call) -> Any:
        arguments["path"] = link.cache_folder(_CACHE)
        return call()

    @around(module, "build_cuda", "cu_path", "config")
    def _(arguments: Arguments, call: Call) -> Any:
        with open(arguments["cu_path"], "rb") as text:
            is_ours = _DEBUG_BUILD.encode() in text.read()
        if is_ours:
            asked, arguments["config"] = arguments["config"], "debug"
            # An error of the user's is raised again below. One of our making is not.
            with contextlib.suppress(Exception):
                return call()
            arguments["config"] = asked
        return call()


def _gets_debug_build(device: str, options: dict[str, Any]) -> bool:
    is_full = options.get("dap_cuda_level") == "full"
    return is_full and device == "cuda" and options.get("mode") != "debug"

"""Warp's modules are built in debug mode, in a cache of ours."""

from __future__ import annotations

from typing import Any

from .. import link, modified_ns, watch
from .builds import digest, level_of
from .wrapping import Arguments, Call, around


def warp_modules(module: Any) -> None:
    @around(module.Module, "register_kernel", "self", "kernel")
    def _(arguments: Arguments, call: Call) -> Any:
        options, function = arguments["self"].options, arguments["kernel"].func
        if level := level_of(function):
            options.update({"mode": "debug"} if level == "full" else {"lineinfo": True})
            # Warp's key has each function's text, but not its file or line.
            path = function.__code__.co_filename
            options["dap_cuda"] = digest((sorted(watch.loaded.items()), path, modified_ns(path)))
        return call()

    link.keep_cache("WARP_CACHE_PATH")


def warp_cache(module: Any) -> None:
    @around(module, "init_kernel_cache", "path")
    def _(arguments: Arguments, call: Call) -> Any:
        arguments["path"] = link.cache_folder("WARP_CACHE_PATH")
        return call()

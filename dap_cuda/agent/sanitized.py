"""The agent under compute-sanitizer, where no debugger listens and none catches a compile."""

from __future__ import annotations

import os
from importlib import import_module

from . import OWN_ALLOCATIONS_FILE, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start() -> None:
    for module, patch in (("cuda.bindings.nvrtc", "bindings"), ("cuda.core._program", "cuda_core")):
        watch.listeners[module] = _patcher(patch)
    if os.path.exists(os.path.join(watch.RUN_FOLDER, OWN_ALLOCATIONS_FILE)):
        watch.listeners["cupy"] = _bypass_pool


def wait_for_findings() -> None:
    """Returns once all that the sanitizer has reported has been shown."""
    from . import link

    link.ask("findings")


def _patcher(name: str) -> Any:
    def patch(module: Any) -> None:
        try:
            getattr(import_module(".libraries.nvrtc", __package__), name)(module)
        except Exception as error:
            from . import link

            link.ask("unsupported", module=module.__name__, error=repr(error))

    return patch


def _bypass_pool(cupy: Any) -> None:
    cupy.cuda.set_allocator(cupy.cuda.malloc_async)

"""The agent under compute-sanitizer, where no debugger listens and none catches a compile."""

from __future__ import annotations

import os
from functools import partial
from importlib import import_module

from . import OWN_ALLOCATIONS_FILE, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# The file in `libraries`, and its function, that each module is given to.
_COMPILERS = {"cuda.bindings.nvrtc": "nvrtc.bindings", "cuda.core._program": "nvrtc.cuda_core"}
_POOLS = {"cupy": "own_allocations.cupy_allocator", "torch.cuda": "own_allocations.torch_allocator"}


def start() -> None:
    avoids_pools = os.path.exists(os.path.join(watch.RUN_FOLDER, OWN_ALLOCATIONS_FILE))
    for module, patch in {**_COMPILERS, **(_POOLS if avoids_pools else {})}.items():
        watch.listeners[module] = partial(_patch, patch)


def wait_for_findings() -> None:
    """Returns once all that the sanitizer has reported has been shown."""
    from . import link

    link.ask("findings")


def _patch(patch: str, module: ModuleType) -> None:
    from .libraries.versions import tolerating

    file, function = patch.split(".")
    with tolerating(module.__name__):
        getattr(import_module(f".libraries.{file}", __package__), function)(module)

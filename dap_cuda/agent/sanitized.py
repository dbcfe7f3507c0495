"""The agent under compute-sanitizer, where no debugger listens and none catches a compile."""

from __future__ import annotations

import os

from . import OWN_ALLOCATIONS_FILE, QUESTION_SOCKET, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# The file in `libraries`, and its function, that each module is given to.
_COMPILERS = {"cuda.bindings.nvrtc": "nvrtc.bindings", "cuda.core._program": "nvrtc.cuda_core"}
_POOLS = {"cupy": "own_allocations.cupy_allocator", "torch.cuda": "own_allocations.torch_allocator"}


def start() -> bool:
    """Returns whether this is such a run, whose workers need the agent too."""
    if not _has(QUESTION_SOCKET):
        return False
    from functools import partial

    avoids_pools = _has(OWN_ALLOCATIONS_FILE)
    for module, patch in {**_COMPILERS, **(_POOLS if avoids_pools else {})}.items():
        watch.listeners[module] = partial(_patch, patch)
    return True


def wait_for_findings() -> None:
    """Returns once all that the sanitizer has reported has been shown."""
    from . import link

    if _has(QUESTION_SOCKET):
        link.ask("findings")


def _has(name: str) -> bool:
    return os.path.exists(os.path.join(watch.RUN_FOLDER, name))


def _patch(patch: str, module: ModuleType) -> None:
    from importlib import import_module

    from .libraries.versions import tolerating

    file, function = patch.split(".")
    with tolerating(module.__name__):
        getattr(import_module(f".libraries.{file}", __package__), function)(module)

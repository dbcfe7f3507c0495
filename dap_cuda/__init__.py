"""A Debug Adapter Protocol server for CUDA."""

import importlib
import os

__version__ = "0.1.0"


def watch(
    out: str | os.PathLike[str] | None = None,
    *,
    timeout: float | None = None,
    stall: float | None = None,
    rank: int | None = None,
    size: int | None = None,
) -> None:
    """Watches this process as `dap-cuda watch` would. Call it before the first use of the GPU.

    `rank` and `size` are for a process that neither its launcher nor PyTorch gives a rank.
    """
    # Every other module imports this one, which must stay light.
    inside = importlib.import_module("dap_cuda.cli.watching.inside")
    inside.watch(out, timeout, stall, rank, size)

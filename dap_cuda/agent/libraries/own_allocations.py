"""Makes each array an allocation of its own, since memory that a pool reuses counts as set.

A CUDA graph needs the pool. `cudaMallocAsync` would serve for both, but Triton refuses what it
gives during a capture.
"""

from __future__ import annotations

import os
from typing import Any

from .. import link
from .wrapping import Arguments, Call, around


def cupy_allocator(cupy: Any) -> None:
    pooled = cupy.cuda.get_allocator()

    def allocate(size: int) -> Any:
        stream = cupy.cuda.get_current_stream()
        if stream.ptr and stream.is_capturing():
            return pooled(size)
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)

    cupy.cuda.set_allocator(allocate)


def torch_allocator(cuda: Any) -> None:
    if "PYTORCH_NO_CUDA_MEMORY_CACHING" in os.environ:
        return
    enable = cuda.memory.caching_allocator_enable

    def use_pool(arguments: Arguments, call: Call) -> Any:
        cuda.init()
        enable(True)
        link.ask("pooled")
        # An earlier tensor may be freed during the capture, which only this mode allows.
        if "capture_error_mode" in arguments:
            arguments["capture_error_mode"] = "relaxed"
        return call()

    around(cuda.CUDAGraph, "capture_begin")(use_pool)
    around(cuda.MemPool, "__init__")(use_pool)
    # Not `enable`, which does nothing until PyTorch has finished starting CUDA.
    switch = cuda.torch._C.__dict__.get("_cuda_cudaCachingAllocator_enable", bool)
    cuda._lazy_call(lambda: switch(False))

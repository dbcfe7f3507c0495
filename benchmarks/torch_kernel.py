"""PyTorch's start-up and one Triton kernel, for speed.py."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, tl.load(x + offsets) * 2)  # @store


double[(4,)](torch.ones(1024, device="cuda"), 256)
torch.cuda.synchronize()
print("done", flush=True)

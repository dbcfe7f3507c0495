"""The first program takes a lock and keeps it, so the second never gets it."""

import torch
import triton
import triton.language as tl


@triton.jit
def accumulate(lock, out):
    while tl.atomic_cas(lock, 0, 1) == 1:  # @lock
        pass
    tl.store(out + tl.arange(0, 128), 1)


lock, out = torch.zeros(2, 128, dtype=torch.int32, device="cuda")
accumulate[(2,)](lock, out)
print("launched", flush=True)
torch.cuda.synchronize()

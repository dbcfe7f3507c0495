"""Prints the seconds that a Triton launch takes among 20,000 small tensors, and the GPU memory."""

import time

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))


arrays = [torch.empty(64, device="cuda") for _ in range(20_000)]
times = []
for _ in range(8):
    began = time.perf_counter()
    double[(1,)](torch.ones(64, device="cuda"), arrays[-1], 64)
    torch.cuda.synchronize()
    times.append(time.perf_counter() - began)
free, total = torch.cuda.mem_get_info()
print("step", min(times), total - free)

"""Prints the seconds that 2,000 tiny kernels take, where the launches are all the cost."""

import time

import torch

x = torch.zeros(8, device="cuda")
times = []
for _ in range(8):
    began = time.perf_counter()
    for _ in range(2000):
        x.add_(1)
    torch.cuda.synchronize()
    times.append(time.perf_counter() - began)
print("step", min(times), torch.cuda.memory_reserved())

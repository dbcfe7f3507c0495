"""The last rank, or the only process, goes wrong on the GPU. All share one card, over Gloo."""

import os
import sys

import cupy
import torch
import torch.distributed as dist

SOURCE = r"""
extern "C" __global__ void overrun(float* x) {
  x[(1L << 36) + threadIdx.x] = 1;  // @overruns
}
extern "C" __global__ void hang(volatile int* flag) {
  while (!*flag) {}  // @spins
}
"""
MODE = sys.argv[1]
if "RANK" in os.environ:
    dist.init_process_group("gloo")
table, tokens = torch.ones(8, 4, device="cuda"), torch.tensor([9], device="cuda")
print("ready", flush=True)
if not dist.is_initialized() or dist.get_rank() == dist.get_world_size() - 1:
    if MODE == "assert":
        rows = torch.nn.functional.embedding(tokens, table)  # @embeds
    elif MODE == "slow":
        flag = torch.zeros(1, dtype=torch.int32, pin_memory=True)
        cupy.RawKernel(SOURCE, "hang")((1,), (32,), (flag.data_ptr(),))
        print("launched", flush=True)
        token = int(input())
        flag[0] = 1
        print(table[tokens.fill_(token)].sum().item())  # @indexes
    else:
        cupy.RawKernel(SOURCE, MODE)((1,), (32,), (cupy.zeros(32, "f"),))
    torch.cuda.synchronize()
if dist.is_initialized():
    dist.barrier()  # @meets

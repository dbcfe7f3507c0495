"""A PyTorch job whose ranks each run a kernel string. Arguments: [spawn] [fault]."""

import os
import sys

import cupy
import torch
import torch.distributed

KERNEL = r"""
extern "C" __global__ void mark(int* y, int rank, int is_broken) {
  int v = 100 * rank + threadIdx.x;
  int* target = is_broken && threadIdx.x == 9 ? (int*)16 : y + threadIdx.x;
  *target = v;  // @store
  __syncthreads();
}
"""


def work(rank):
    y = torch.zeros(32, dtype=torch.int32, device="cuda")
    is_broken = "fault" in sys.argv and rank == 1
    arguments = y.data_ptr(), cupy.int32(rank), cupy.int32(is_broken)
    cupy.RawKernel(KERNEL, "mark")((1,), (32,), arguments)  # @launch
    total = y.cpu().sum()
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(total)
    os.write(1, f"rank {rank} total {int(total)}\n".encode())


if __name__ == "__main__":
    if "spawn" in sys.argv:
        torch.multiprocessing.spawn(work, nprocs=2)
    else:
        torch.distributed.init_process_group("gloo")
        work(torch.distributed.get_rank())
        torch.distributed.destroy_process_group()

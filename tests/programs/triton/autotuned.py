"""Prints which configuration wins, for a kernel whose best one is clearly the fastest."""

import torch
import triton
import triton.language as tl

SHAPES = [(32, 32, 2), (128, 128, 4), (64, 64, 4)]
CONFIGS = [triton.Config({"BM": m, "BN": n}, num_warps=warps) for m, n, warps in SHAPES]


@triton.autotune(configs=CONFIGS, key=["M"])
@triton.jit
def mm_relu(a, b, c, M, BM: tl.constexpr, BN: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    rk = tl.arange(0, 64)
    acc = tl.zeros((BM, BN), tl.float32)  # @zeros
    for k in range(0, M, 64):
        left = tl.load(a + rm[:, None] * M + (k + rk)[None, :])
        acc += tl.dot(left, tl.load(b + (k + rk)[:, None] * M + rn[None, :]))
    tl.store(c + rm[:, None] * M + rn[None, :], tl.maximum(acc, 0).to(tl.float16))


M = 2048
a = (torch.arange(M * M).reshape(M, M) % 3 - 1).half().cuda()
c = torch.empty_like(a)
mm_relu[lambda k: (M // k["BM"], M // k["BN"])](a, a, c, M)
print("winner", mm_relu.best_config.kwargs["BM"], float(c.float().sum()))
print({each.kwargs["BM"]: times[0] for each, times in mm_relu.configs_timings.items()})

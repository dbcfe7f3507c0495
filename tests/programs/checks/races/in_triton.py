"""Reads of unset memory in Triton's kernels, and correct uses of PyTorch's own.

Usage: in_triton.py [fixed] CASE...
"""

import sys

import torch
import triton
import triton.language as tl

FIXED = "fixed" in sys.argv


@triton.jit
def row_sums(x, sums, n, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * BLOCK + columns, mask=columns < n, other=0)  # @load
    tl.store(sums + row, tl.sum(values))


@triton.jit
def split_sum(x, total, BLOCK: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(total, tl.sum(values))  # @atomic


@triton.jit
def product(a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    scores = tl.dot(tl.load(a + at), tl.load(b + at))
    tl.store(c + at, tl.trans(scores - tl.max(scores, 1)[:, None]).to(tl.float16))


def sum_rows(x, n):
    sums = torch.empty(len(x), device="cuda")
    row_sums[(len(x),)](x, sums, n, x.shape[1])
    return sums


def padding():
    torch.ones(2, 256, device="cuda")  # The pool hands this memory out again.
    x = torch.empty(2, 256, device="cuda")
    x[:, :200] = 1
    return sum_rows(x, 200 if FIXED else 256)


def atomic():
    total = (torch.zeros if FIXED else torch.empty)(1, device="cuda")
    split_sum[(4,)](torch.ones(1024, device="cuda"), total, 256)
    return total


def dot():
    a = torch.ones(64, 64, device="cuda", dtype=torch.float16)
    c = torch.empty_like(a)
    product[(1,)](a, a, c, 64)
    return c


def after_cublas():
    """On Hopper, cuBLAS stores its result with bulk copies."""
    a = torch.ones(512, 512, device="cuda", dtype=torch.bfloat16)
    return sum_rows((a @ a)[-2:], 512)


def after_batches():
    a = torch.ones(3, 256, 256, device="cuda", dtype=torch.bfloat16)
    return sum_rows((a @ a)[-1, -2:], 256)


def training():
    layer = torch.nn.TransformerEncoderLayer(64, 2, 128, batch_first=True).cuda()
    optimizer = torch.optim.AdamW(layer.parameters())
    with torch.autocast("cuda", torch.bfloat16):
        loss = layer(torch.randn(2, 16, 64, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def graph():
    x = torch.ones(2, 256, device="cuda")
    # It is freed during the capture.
    sums = sum_rows(x, 256)
    with torch.cuda.graph(recorded := torch.cuda.CUDAGraph()):
        sums = sum_rows(x * 2, 256)
    recorded.replay()
    assert sums.tolist() == [512, 512]
    return sums


for case in sys.argv[1 + FIXED :]:
    print(case, globals()[case]().flatten()[0].item(), flush=True)

import torch
import triton
import triton.language as tl


@triton.jit
def twice(values):
    return tl.maximum(values, 0) * 2  # @twice


@triton.jit
def shift(x, n, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    start = pid * BLOCK + 100  # @start
    offsets = start + tl.arange(0, BLOCK)  # @offsets
    values = tl.load(x + offsets, mask=offsets < n)  # @load
    doubled = twice(values)
    tl.store(x + offsets, doubled + start, mask=offsets < n)  # @store


@triton.jit
def product(a, b, c, SIZE: tl.constexpr):
    cells = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(c + cells, tl.dot(tl.load(a + cells), tl.load(b + cells)))


if __name__ == "__main__":
    x = torch.arange(1000.0, device="cuda")
    shift[(2,)](x, 1000, 32)
    ones = torch.ones(64, 64, device="cuda", dtype=torch.float16)
    product[(1,)](ones, ones, out := torch.zeros(64, 64, device="cuda"), 64)
    print("result", int(x[101]), int(out.min()))

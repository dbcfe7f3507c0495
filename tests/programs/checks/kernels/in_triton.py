"""Each kernel runs first as it should be used, and then so that it has a bug."""

import hashlib

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, limit, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, mask=at < n, other=7.0)
    tl.store(y + at, value * 2, mask=at < limit)  # @scale


@triton.jit
def difference(x, y, first, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    left = tl.load(x + at - 1, mask=at >= first, other=0.0)  # @difference
    tl.store(y + at, tl.load(x + at) - left)


@triton.jit
def matmul(a, b, c, K, M: tl.constexpr, BK: tl.constexpr):
    rows, inner = tl.arange(0, M), tl.arange(0, BK)
    total = tl.zeros((M, M), tl.float32)
    for k in range(0, K, BK):
        left = tl.load(a + rows[:, None] * 128 + (k + inner)[None, :] % 128)
        right = tl.load(b + (k + inner)[:, None] * M + rows[None, :])  # @matmul
        total += tl.dot(left, right)
    tl.store(c + rows[:, None] * M + rows[None, :], total.to(tl.float16))


@triton.jit
def log_sum_exp(x, out, N: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    top = float("-inf")
    total = 0.0
    for start in range(0, N, BLOCK):
        scores = tl.load(x + row * N + start + tl.arange(0, BLOCK))
        new_top = tl.maximum(top, tl.max(scores))
        shifted = scores - new_top  # @softmax
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(shifted))
        top = new_top
    tl.store(out + row, top + tl.log(total))


@triton.jit
def normalise(x, y, epsilon, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at).to(tl.float32)
    wasted = tl.where(value > 5, tl.sqrt(value - 5), 0.0)
    unit = value / (tl.sum(value * value) + epsilon)  # @normalise
    tl.store(y + at, (unit + wasted).to(tl.bfloat16))


@triton.jit
def twice(x, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    value = tl.load(x + at)  # @twice
    tl.store(y + at, value + value)


def numbers(*shape, dtype=torch.float32):
    return torch.rand(shape).to(dtype).cuda()


def main(is_wrong):
    torch.manual_seed(0)
    data, ramp = numbers(600), numbers(256)
    out = torch.empty(600, device="cuda")  # @made
    scale[(3,)](data, out, 600, 601 if is_wrong else 600, 256)
    steps = numbers(256)
    difference[(1,)](ramp, steps, 0 if is_wrong else 1, 256)
    a, b, c = (numbers(*each, dtype=torch.half) for each in ((64, 128), (128, 64), (64, 64)))
    matmul[(1,)](a, b, c, 160 if is_wrong else 128, 64, 32)
    scores, sums = torch.rand(8, 512), numbers(8)
    scores[5, 0 if is_wrong else 1 : 128] = scores[2, 200:300] = float("-inf")
    log_sum_exp[(8,)](scores.cuda(), sums, 512, 128)
    rows, units = torch.rand(4, 256).bfloat16(), numbers(4, 256, dtype=torch.bfloat16)
    rows[2] = 0
    normalise[(4,)](rows.cuda(), units, 0.0 if is_wrong else 1e-6, 256)
    halves, doubled = torch.rand(256).half(), numbers(256, dtype=torch.half)
    halves[77] = float("nan" if is_wrong else "inf")
    twice[(1,)](given := halves.cuda(), doubled, 256)
    results = out, steps, c, sums, units, doubled, given
    return hashlib.sha256(b"".join(each.cpu().float().numpy().tobytes() for each in results))


print("twins done", main(False).hexdigest(), flush=True)
main(True)

"""Correct code, in which no check may find anything. Most cases are PyTorch's own samples."""

import math

import cupy as cp
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

# The others are compiled at their first use, or need a library of their own.
OPS = [
    each
    for each in op_db
    if each.supports_autograd
    and torch.float32 in each.supported_backward_dtypes("cuda")
    and not each.name.startswith(("special", "linalg", "fft", "sparse", "jiterator", "torch."))
][::2]
SIZES = pytest.mark.parametrize("size", [1, 127, 128, 1000])


@pytest.mark.parametrize("op", OPS, ids=lambda each: each.formatted_name)
def test_op(op):
    sample = next(iter(op.sample_inputs("cuda", torch.float32, requires_grad=True)))
    given = tree_leaves([sample.input, sample.args])
    inputs = [each for each in given if getattr(each, "requires_grad", False)]
    results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
    results = [each for each in results if getattr(each, "requires_grad", False)]
    total = sum(each.to_dense().real.nan_to_num(0, 0, 0).sum() for each in results)
    if results:
        torch.autograd.grad(total, inputs, allow_unused=True)
    assert math.isfinite(total)


@triton.jit
def add(x, y, out, n, step, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at * step, at < n) + tl.load(y + n - 1 - at, at < n)
    tl.store(out + at, total, at < n)


@SIZES
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("step", [1, 3])
def test_views(size, dtype, step):
    x, y = torch.rand(2, size * step, device="cuda", dtype=dtype)
    x, y, out = x[step - 1 :: step], y[-size:], torch.empty(size, device="cuda", dtype=dtype)
    add[(triton.cdiv(size, 256),)](x, y, out, size, step, 256)
    assert_close(out, x + y.flip(0))


@triton.jit(do_not_specialize=["n"])
def softmax(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < n
    scores = tl.load(x + at, inside, other=float("-inf"))
    top = tl.max(scores)
    weights = tl.exp(scores - top)
    tl.store(out + at, tl.where(top == float("-inf"), 0.0, weights / tl.sum(weights)), inside)


@SIZES
def test_a_softmax_that_masks_its_empty_rows(size):
    x, out = torch.rand(2, 4, size, device="cuda")
    x[1], x[2, 1:] = -torch.inf, -torch.inf
    softmax[(4,)](x, out, size, 1024)
    assert_close(out, x.softmax(1).nan_to_num())


@triton.jit(do_not_specialize=["n"])
def square(a, out, n, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    left = tl.make_block_ptr(a, (n, n), (n, 1), (row, 0), (BLOCK, BLOCK), (1, 0))
    right = tl.make_block_ptr(a, (n, n), (n, 1), (0, column), (BLOCK, BLOCK), (1, 0))
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for _ in range(0, n, BLOCK):
        one = tl.load(left, boundary_check=(0, 1), padding_option="zero")
        total += tl.dot(one, tl.load(right, boundary_check=(0, 1), padding_option="zero"))
        left, right = tl.advance(left, (0, BLOCK)), tl.advance(right, (BLOCK, 0))
    place = tl.make_block_ptr(out, (n, n), (n, 1), (row, column), (BLOCK, BLOCK), (1, 0))
    tl.store(place, total, boundary_check=(0, 1))


@pytest.mark.parametrize("size", [1, 31, 32, 70])
def test_a_product_with_ragged_edges(size):
    a, out = torch.randint(-3, 4, (size, size)).half(), torch.empty(size, size, device="cuda")
    square[(triton.cdiv(size, 32),) * 2](a.cuda(), out, size, 32)
    assert_close(out.cpu(), a.float() @ a.float())


@triton.jit(do_not_specialize=["n"])
def entropy(p, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    share = tl.load(p + at, at < n, other=0.0)
    tl.atomic_add(out, tl.sum(tl.where(share > 0, -share * tl.log(share), 0.0)))


@SIZES
def test_a_nan_that_is_selected_away(size):
    p, out = torch.rand(size, device="cuda").round(decimals=1), torch.zeros((), device="cuda")
    entropy[(triton.cdiv(size, 128),)](p, out, size, 128)
    assert_close(out, torch.where(p > 0, -p * p.log(), 0).sum(), rtol=1e-4, atol=1e-4)


SCALE = cp.ElementwiseKernel("T x, raw T y", "T z", "z = x * y[_ind.size() - 1 - i]", "mirrored")
NORM = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")
VIEWS = [np.s_[:], np.s_[::-1], np.s_[1::2], np.s_[-1:]]


@SIZES
@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_cupys_kernels_on_views(size, view):
    host = np.random.default_rng(0).random(size + 1, np.float32)
    x, host = cp.asarray(host)[view], host[view]
    np.testing.assert_allclose(SCALE(x, x).get(), host * host[::-1], rtol=1e-6)
    np.testing.assert_allclose(NORM(x).get(), np.linalg.norm(host), rtol=1e-5)


SMOOTH = cp.RawKernel(
    r"""
extern "C" __global__ void smooth(const float* begin, float* y, int n) {
    __shared__ float tile[130];
    const float* end = begin + n;
    const float* own = begin + blockIdx.x * 128 + threadIdx.x;
    tile[threadIdx.x + 1] = own < end ? *own : 0;
    if (threadIdx.x == 0) tile[0] = own > begin ? own[-1] : 0;
    if (threadIdx.x == 127) tile[129] = own + 1 < end ? own[1] : 0;
    __syncthreads();
    float sum = tile[threadIdx.x] + tile[threadIdx.x + 1] + tile[threadIdx.x + 2];
    if (own < end) y[own - begin] = fmaxf(sqrtf(sum), 0);
}
""",
    "smooth",
)


@SIZES
def test_a_stencil_with_a_halo(size):
    host = np.random.default_rng(0).integers(-4, 5, size).astype(np.float32)
    out = cp.empty(size, np.float32)
    SMOOTH(((size + 127) // 128,), (128,), (cp.asarray(host), out, size))
    sums = np.convolve(np.pad(host, 1), np.ones(3), "valid")
    np.testing.assert_allclose(out.get(), np.sqrt(sums.clip(0)), rtol=1e-6)

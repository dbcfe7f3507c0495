"""Triton kernels with loops, branches, helpers, `tl.dot`, masks and block pointers."""

import triton
import triton.language as tl


@triton.jit
def shifted(values, mask):
    """By their largest."""
    top = tl.max(tl.where(mask, values, float("-inf")), axis=0)  # @top
    return values - top  # @shifted


@triton.jit
def softmax(x_ptr, y_ptr, rows, N, scale, BLOCK: tl.constexpr):  # @softmax
    row = tl.program_id(0)  # @row
    if row >= rows:
        return  # @early
    # @comment
    cols = tl.arange(0, BLOCK)  # @cols
    mask = cols < N
    x_ptr += row * N
    x = tl.load(  # @load
        x_ptr + cols,
        mask=mask,  # @within
        other=float("-inf"),
    )
    z = shifted(x * scale, mask)  # @call
    e = tl.exp(z)  # @exp
    total = tl.sum(e, axis=0)  # @total
    out = y_ptr + row * N + cols
    tl.store(out, e / total, mask=mask)  # @store


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, M, RELU: tl.constexpr, BM: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BM + tl.arange(0, BM)
    rk = tl.arange(0, BK)
    a_ptrs = a_ptr + rm[:, None] * M + rk[None, :]
    b_ptrs = b_ptr + rk[:, None] * M + rn[None, :]
    acc = tl.zeros((BM, BM), tl.float32)
    for k in range(0, M, BK):  # @loop
        a = tl.load(a_ptrs, mask=rk[None, :] < M - k, other=0.0)  # @load_a
        b = tl.load(b_ptrs, mask=rk[:, None] < M - k, other=0.0)
        acc += tl.dot(a, b)  # @dot
        a_ptrs += BK
        b_ptrs += BK * M
    if RELU:
        acc = tl.maximum(acc, 0)  # @relu
    c = acc.to(tl.float16)
    tl.store(c_ptr + rm[:, None] * M + rn[None, :], c)  # @product


@triton.jit
def attend(q, keys, values, N, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    top = tl.full([BM], float("-inf"), tl.float32)
    total = tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, D], tl.float32)
    for start in tl.range(0, N, BN, num_stages=2):  # noqa: B007
        k = tl.load(keys)
        scores = tl.dot(q, k) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))  # @new_top
        p = tl.exp(scores - new_top[:, None])
        fade = tl.exp(top - new_top)
        total = total * fade + tl.sum(p, 1)
        v = tl.load(values)
        acc = acc * fade[:, None] + tl.dot(p.to(v.dtype), v)  # @mix
        top = new_top
        keys = tl.advance(keys, (0, BN))
        values = tl.advance(values, (BN, 0))
    return acc, total


@triton.jit
def attention(Q, K, V, Out, N, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    first, head = tl.program_id(0) * BM, tl.program_id(1) * N * D
    queries = tl.make_block_ptr(Q + head, (N, D), (D, 1), (first, 0), (BM, D), (1, 0))
    keys = tl.make_block_ptr(K + head, (D, N), (1, D), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(V + head, (N, D), (D, 1), (0, 0), (BN, D), (1, 0))
    q = tl.load(queries)
    acc, total = attend(q, keys, values, N, scale, BM, BN, D)  # @attend
    result = (acc / total[:, None]).to(q.dtype)
    out = tl.make_block_ptr(Out + head, (N, D), (D, 1), (first, 0), (BM, D), (1, 0))
    tl.store(out, result)  # @result


@triton.jit
def single(out):
    tl.store(out, 1)


@triton.jit
def add(a, b):
    return a + b


@triton.jit(noinline=True)
def next_of(turn):
    return turn + 1


@triton.jit
def ordered(lock, out, SIZE: tl.constexpr):
    """Each program waits for the one after it."""
    me = tl.program_id(0)  # @me
    turn = tl.num_programs(0) - 1 - me
    while tl.atomic_add(lock, 0) != turn:  # @wait
        pass
    small = tl.arange(0, SIZE).to(tl.int8) - 4  # @small
    pair = (small.to(tl.float32).to(tl.float8e5), small < 0)
    total = tl.reduce(small.to(tl.int64), 0, add)
    for step in tl.static_range(2):
        total += step  # @unrolled
    if me % 2:
        total = -total  # @odd
    tl.store(out + me, total + tl.sum(pair[1].to(tl.int64)))  # @ordered
    tl.atomic_xchg(lock, next_of(turn))


@triton.jit
def fetch(pointers):
    return tl.load(pointers)  # @fetch


@triton.jit
def largest(pointers):
    return tl.max(fetch(pointers), 0)  # @largest


@triton.jit
def stray(out, far, SIZE: tl.constexpr):
    top = largest(out + far + tl.arange(0, SIZE))  # @stray
    tl.store(out, top)

"""`in_triton.py ELEMENTS LAUNCHES` prints how many results are wrong. The store has a bug."""

import sys

import torch
import triton
import triton.language as tl

FACTOR = tl.constexpr(2)


@triton.jit
def scaled(values):
    product = values * FACTOR  # @product
    return product  # @returned  # noqa: RET504


@triton.jit
def gather(x_ptr, table_ptr, out_ptr, n, BLOCK: tl.constexpr):
    program = tl.program_id(0)  # @first
    i = program * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x_ptr + i, mask=i < n, other=0.0)  # @load
    rows, columns = tl.arange(0, 2)[:, None], tl.arange(0, 4)[None, :]
    table = tl.load(table_ptr + rows * 4 + columns)
    total = scaled(v) + tl.sum(table.to(tl.float32))  # @sum
    old = tl.load(out_ptr + i, mask=i < n)
    tl.store(out_ptr + i, old + total + 1, mask=i < n)  # @store


# Only logpoints call these.
@triton.jit
def fetched(pointer):
    return tl.load(pointer)


@triton.jit
def cleared(pointer):
    tl.store(pointer, 0)
    return 0


if __name__ == "__main__":
    count, launches = map(int, sys.argv[1:3])
    values = (torch.arange(count) % 1000 / 4).float()
    values[count // 2] = torch.nan
    table = (torch.arange(8) - 2.5).bfloat16()
    arrays = [each.cuda() for each in (values, table, torch.zeros(count))]
    for number in range(1, launches + 1):
        gather[(triton.cdiv(count, 256),)](*arrays, count, 256)
        last = number  # @between
    errors = arrays[2].cpu() - launches * (2 * values + 8)
    print("errors", errors[~values.isnan()].unique().tolist())  # @end

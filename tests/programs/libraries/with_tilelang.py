"""With a path, writes the kernel's library there, with no GPU. `fault` overruns the array."""

import sys

import tilelang
import tilelang.language as T
import torch

UNCHECKED = {tilelang.PassConfigKey.TL_DISABLE_SAFE_MEMORY_ACCESS: True}


@T.macro
def twice(y, i, value):
    y[i] = T.sqrt(value) * 2  # @twice


@T.prim_func
def shift(x: T.Tensor((128,), "float32"), y: T.Tensor((128,), "float32"), stride: T.int32):
    with T.Kernel(1, threads=128):
        i = T.get_thread_binding()
        value = x[i * stride]  # @load
        twice(y, i, value + 100)
        x[i] = -value  # @store


@tilelang.jit(out_idx=-1)
def product(size, stages=2):
    # Arguments that share one annotation would be one tensor.
    A, B, C = (T.Tensor((size, size), "float16") for _ in range(3))

    @T.prim_func
    def multiply(a: A, b: B, c: C):
        with T.Kernel(size // 64, size // 64, threads=128) as (column, row):
            left, right = T.alloc_shared((64, 64), "float16"), T.alloc_shared((64, 64), "float16")
            total = T.alloc_fragment((64, 64), "float32")
            T.clear(total)
            for k in T.Pipelined(size // 64, num_stages=stages):
                T.copy(a[row * 64, k * 64], left)
                T.copy(b[k * 64, column * 64], right)
                T.gemm(left, right, total)
            T.copy(total, c[row * 64, column * 64])  # @result

    return multiply


if sys.argv[-1].endswith(".cubin"):
    target = {"kind": "cuda", "arch": "sm_90"}
    kernel = tilelang.compile(shift, target=target, pass_configs=UNCHECKED)
    kernel.export_library(sys.argv[-1])
elif "product" in sys.argv:
    a, b = torch.randint(-3, 4, (2, 256, 256), device="cuda").half()
    if "tuned" in sys.argv:
        product = tilelang.autotune(configs=[{"stages": 1}, {"stages": 2}], warmup=1, rep=1)(
            product
        )
    kernel = product(256)
    print("equal", torch.equal(kernel(a, b), a @ b))
else:
    x, y = torch.arange(128.0, device="cuda"), torch.zeros(128, device="cuda")
    kernel = tilelang.compile(shift, pass_configs=UNCHECKED)
    kernel(x, y, 1 << 24 if "fault" in sys.argv else 1)
    print("result", round(float(y[21])))

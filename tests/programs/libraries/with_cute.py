"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import sys
from pathlib import Path

import cutlass
from cutlass import cute


def twice(value):
    return cute.math.sqrt(value) * 2  # @twice


@cute.kernel
def shift(x: cute.Tensor, y: cute.Tensor, stride: cutlass.Int32):
    i, _, _ = cute.arch.thread_idx()
    value = x[i * stride]  # @load
    doubled = twice(value + 100)
    y[i] = doubled  # @store


@cute.jit
def launch(x: cute.Tensor, y: cute.Tensor, stride: cutlass.Int32):
    shift(x, y, stride).launch(grid=(1, 1, 1), block=(128, 1, 1))


if sys.argv[-1].endswith(".cubin"):
    row = cute.runtime.make_fake_compact_tensor(cutlass.Float32, (128,))
    options = f"--gpu-arch sm_90 --keep-cubin --dump-dir {Path(sys.argv[-1]).parent}"
    Path(sys.argv[-1]).write_bytes(cute.compile(launch, row, row, 1, options=options).__cubin__)
else:
    import cupy

    x, y = cupy.arange(128, dtype="float32"), cupy.zeros(128, dtype="float32")
    launch(*map(cute.runtime.from_dlpack, (x, y)), 1 << 24 if "fault" in sys.argv else 1)
    print("result", round(float(y[21])))

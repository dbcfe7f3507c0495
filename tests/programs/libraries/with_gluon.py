"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import sys
from pathlib import Path

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def twice(values):
    return gl.sqrt(values) * 2  # @twice


@gluon.jit
def shift(x, y, stride):
    offsets = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    values = gl.load(x + offsets * stride)  # @load
    doubled = twice(values + 100)
    gl.store(y + offsets, doubled)  # @store


if sys.argv[-1].endswith(".cubin"):
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    source = GluonASTSource(shift, {"x": "*fp32", "y": "*fp32", "stride": "i32"})
    Path(sys.argv[-1]).write_bytes(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"])
else:
    x = torch.arange(128.0, device="cuda")
    shift[(1,)](x, y := torch.zeros_like(x), 1 << 24 if "fault" in sys.argv else 1)
    print("result", round(float(y[21])))

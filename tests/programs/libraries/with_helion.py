"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import sys
from pathlib import Path

import helion
import helion.language as hl
import torch


@helion.kernel(config=helion.Config(block_sizes=[128]), output_origin_lines="bare" not in sys.argv)
def shift(x, index):
    y = torch.empty_like(x)  # @host
    for tile in hl.tile(x.size(0)):  # @loop
        values = x[index[tile]]  # @load
        doubled = torch.sqrt(values + 100) * 2  # @twice
        y[tile] = doubled  # @store
    return y


if sys.argv[-1].endswith(".cubin"):
    import triton
    from triton.backends.compiler import GPUTarget

    def build(kernel, grid, *arguments, **options):
        types = dict(
            zip(kernel.arg_names, map(triton.runtime.jit.mangle_type, arguments), strict=False)
        )
        compiled = triton.compile(
            triton.compiler.ASTSource(kernel, types), GPUTarget("cuda", 90, 32)
        )
        Path(sys.argv[-1]).write_bytes(compiled.asm["cubin"])

    arguments = torch.arange(128.0), torch.arange(128)
    shift.bind(arguments).compile_config()(*arguments, _launcher=build)
else:
    index = torch.arange(128, device="cuda") << (30 if "fault" in sys.argv else 0)
    print("result", round(float(shift(torch.arange(128.0, device="cuda"), index)[21])))

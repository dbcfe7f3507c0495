"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import shutil
import sys

import warp as wp


@wp.func
def twice(value: float):
    return wp.sqrt(value) * 2.0  # @twice


@wp.kernel
def shift(x: wp.array(dtype=float), y: wp.array(dtype=float), stride: int):
    i = wp.tid()
    value = x[i * stride]  # @load
    assert value < 0.0, "ignored in a normal run"
    doubled = twice(value + 100.0)
    y[i] = doubled  # @store


wp.set_module_options({"mode": "release", "enable_backward": False, "block_dim": 1024})
if sys.argv[-1].endswith(".cubin"):
    (built,) = wp.compile_aot_module(__name__, arch=90, use_ptx=False)
    shutil.copy(built, sys.argv[-1])
else:
    x, y = wp.array(list(range(128)), dtype=float), wp.zeros(128, dtype=float)
    wp.launch(shift, 128, [x, y, 1 << 22 if "fault" in sys.argv else 1], block_dim=1024)
    print("result", round(y.numpy()[21]))

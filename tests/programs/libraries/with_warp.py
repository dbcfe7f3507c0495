"""Runs on the GPU if there is one. Otherwise Warp compiles the same kernel for the CPU."""

import warp as wp


@wp.func
def twice(value: float):
    return value * 2.0  # @twice


@wp.kernel
def shift(x: wp.array(dtype=float)):
    v = x[wp.tid()] + 100.0
    x[wp.tid()] = twice(v)  # @call


x = wp.array([5.0], dtype=float)
wp.launch(shift, dim=1, inputs=[x])
print("result", int(x.numpy()[0]))

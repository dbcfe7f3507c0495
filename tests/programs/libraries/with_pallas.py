"""`compile` needs no GPU, `triton` picks that back end, and `fault` overruns the array."""

import functools
import sys

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu, triton

H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100"
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 threads_per_warp: 32
  device_memory_size: 80000000000
  threads_per_block_limit: 1024 threads_per_core_limit: 2048 shared_memory_per_block_optin: 232448
  block_dim_limit_x: 65535 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}"""


def twice(values):
    return jnp.sqrt(values) * 2  # @twice


def shift(x, start, y, offset):
    values = x[pl.ds(start[0], 128)]  # @load
    doubled = twice(values + offset)
    y[...] = doubled  # @store


ARRAY = jax.ShapeDtypeStruct((128,), jnp.float32)
body = functools.partial(shift, offset=100)
if "triton" in sys.argv:
    run = jax.jit(pl.pallas_call(body, ARRAY, compiler_params=triton.CompilerParams()))
else:
    run = jax.jit(mosaic_gpu.kernel(body, out_type=ARRAY))

if "compile" in sys.argv:
    from jax.experimental import topologies

    jax.devices()
    devices = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices
    mesh = jax.sharding.Mesh(devices, "device")
    shaped = functools.partial(jax.ShapeDtypeStruct, sharding=jax.NamedSharding(mesh, jax.P()))
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        run.lower(shaped((128,), jnp.float32), shaped((1,), jnp.int32)).compile()
else:
    start = jnp.array([1 << 30 if "fault" in sys.argv else 0])
    print("result", round(run(jnp.arange(128.0), start).tolist()[21]))

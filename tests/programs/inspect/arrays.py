"""A strided 3 x 4 view of 0, 1, 2... in a kernel of argv[1]. With argv[2] it faults, for a dump."""

import sys

import numpy

DUMP = len(sys.argv) > 2
WILD = -(1 << 30) if DUMP else 0
values = numpy.arange(48, dtype=numpy.float32).reshape(6, 8)

if sys.argv[1] == "cupy":
    import cupy

    poke = cupy.ElementwiseKernel(
        "raw float32 view, int64 wild",
        "raw float32 out",
        """
        float first = view[i];
        (&out[0])[i == 5 ? wild : i] = first;  // @cupy
        """,
        "poke",
        options=("-G",) if DUMP else (),
        reduce_dims=False,
    )
    poke(cupy.asarray(values)[::2, 1::2], WILD, cupy.zeros(12, "float32"), size=12)
    cupy.cuda.Device().synchronize()
else:
    # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    @cuda.jit(debug=DUMP, opt=not DUMP)
    def poke(view, wild, out):
        i = cuda.threadIdx.x
        first = view[i // 4, i % 4]
        out[-wild if i == 5 else i] = first  # @numba
        out[i] += view[0, 0]

    poke[1, 12](cuda.to_device(values)[::2, 1::2], WILD, cuda.device_array(12, "float32"))
    cuda.synchronize()

import numpy

# numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
numpy.row_stack = numpy.vstack
from numba import cuda, vectorize  # noqa: E402


@cuda.jit(device=True)
def twice(value):
    doubled = value * 2  # @twice
    return doubled + 1  # @twice_return


@cuda.jit(cache=True)
def shift(x, zero):
    i = cuda.grid(1)
    v = x[i] + 100  # @first
    w = twice(v)  # @call
    x[i] = w + v if i else v / zero  # @last


@vectorize(["float32(float32)"], target="cuda")
def halved(value):
    return value / 2


x = cuda.to_device(numpy.arange(32, dtype=numpy.float32))
shift[1, 32](x, 0.0)
print("result", halved(x).copy_to_host()[:2].tolist())

import in_graph
import numpy

# numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
numpy.row_stack = numpy.vstack
from numba import cuda  # noqa: E402


@cuda.jit
def count(x):
    i = cuda.grid(1)
    x[i] += 1  # @store


values, stream = cuda.to_device(numpy.arange(64, dtype="float32")), cuda.stream()
cuda.synchronize()
in_graph.run(lambda: count[2, 32, stream](values), stream.__cuda_stream__()[1])
print(float(values.copy_to_host().sum()))

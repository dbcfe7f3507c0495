import numpy
import pycuda.autoinit
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule
from pycuda.elementwise import ElementwiseKernel

SOURCE = """
__global__ void shift(float* x) {
  float v = x[threadIdx.x] + %(offset)d;
  x[threadIdx.x] = v;  // @source_module
  x[threadIdx.x] += v;
}
"""
x = numpy.arange(32, dtype=numpy.float32)
SourceModule(SOURCE % {"offset": 100}).get_function("shift")(driver.InOut(x), block=(32, 1, 1))
halved = ElementwiseKernel("float* z", "z[i] = z[i] / 2", "halved")  # @elementwise
halved(on_gpu := gpuarray.to_gpu(x))
print("result", int((on_gpu + 1).get()[1]), pycuda.VERSION_TEXT)

// A value of each type that has a formatter. With nvcc the values are made on the GPU too, and
// argv[1] makes the kernel fault, for a core dump. A plain C++ compiler builds the host's half.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <thrust/device_vector.h>
#include <unistd.h>

#include <cuda/atomic>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <string>
#include <vector>
#if __has_include(<cuda/stream>)
#include <cuda/stream>
#define HAS_STREAM
#else
#include <cuda/stream_ref>
#endif

namespace cs = cuda::std;

struct Particle { float3 position; __half mass; };
struct Empty {};

// `data` holds 0, 1, 2 and so on, 24 of them.
__host__ __device__ void portable(float* data, bool dump) {
  float4 colour = {1, 2.5f, -3, 4};
  int2 cell = {7, -8};
  uchar4 pixel = {255, 0, 65, 1};
  dim3 extent(4, 3, 2);
  __half half = __float2half(1.5f);
  __half2 halves = __floats2half2_rn(0.1f, -2);
  __nv_bfloat16 brain = __float2bfloat16(3.25f);
  __nv_bfloat162 brains = __floats2bfloat162_rn(1, 1e20f);
  __nv_fp8_e4m3 e4m3(-0.75f);
  __nv_fp8_e5m2 e5m2(6.0f);
  Particle particle = {{1, 2, 3}, half};
  cs::span<float> span(data + 2, 5);
  cs::span<const float, 3> fixed_span(data, 3);
  cs::span<float> no_span;
  cs::mdspan<float, cs::dextents<int, 2>> matrix(data, 4, 6);
  cs::mdspan<float, cs::extents<size_t, 2, cs::dynamic_extent, 4>> cube(data, 3);
  cs::mdspan<float, cs::extents<int, 4, 6>, cs::layout_left> columns(data);
  using Plane = cs::dextents<int, 2>;
  cs::layout_stride::mapping<Plane> steps(Plane(2, 3), cs::array<int, 2>{12, 2});
  cs::mdspan<float, Plane, cs::layout_stride> strided(data, steps);
  cs::array<int, 3> array = {10, 20, 30};
  cs::array<float2, 2> points = {{{1, 2}, {3, 4}}};
  cs::array<int, 0> no_array;
  cs::tuple<int, float, __half> tuple(1, 2.5f, half);
  cs::tuple<Empty, cs::tuple<int, int>> nested(Empty(), cs::tuple<int, int>(5, 6));
  cs::optional<int> some = 42, none;
  cs::complex<float> complex(1.5f, -2);
  cuda::atomic<int, cuda::thread_scope_block> atomic(9);
  cs::atomic<short> small_atomic(-3);
  cuda::stream_ref reference((cudaStream_t)0x1234);
  cudaStream_t null_stream = 0, legacy = cudaStreamLegacy, per_thread = cudaStreamPerThread;
  *(volatile float*)((char*)&data[23] + dump) = 23;       // @portable
  data[0] = (null_stream == legacy) + (legacy == per_thread);
}

#ifdef __CUDACC__
__global__ void on_gpu(float* data, bool dump) { portable(data, dump); }
#endif

int main(int argc, char** argv) {
  std::vector<float> vector(24);
  for (int i = 0; i < 24; i++) vector[i] = i;
  std::vector<int> no_vector, long_vector(100000, 7);
  std::vector<bool> flags = {true, false, true};
  std::vector<std::string> words = {"short", "a text that is too long to be kept inline"};
  std::string text = std::string("h\xc3\xa9 \"q\"\0end", 11);
  thrust::device_vector<float> on_device(vector.begin(), vector.end());
  const std::vector<float>& alias = vector;
#ifdef HAS_STREAM
  cuda::stream moved_from = cuda::stream::from_native_handle((cudaStream_t)0x5678);
  cuda::stream owner = std::move(moved_from);
  cuda::stream_ref invalid(moved_from.get());
#endif
  portable(vector.data(), false);                         // @host
#ifdef __CUDACC__
  on_gpu<<<1, dim3(3, 2)>>>(thrust::raw_pointer_cast(on_device.data()), argc > 1);
  cudaDeviceSynchronize();
#endif
  _exit(alias.size() != 24);  // The streams are not real, so they must not be destroyed.
}

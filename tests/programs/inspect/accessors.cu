// PyTorch's own types in a kernel. argv[1] makes it fault, for a core dump.
#include <ATen/core/TensorAccessor.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Half.h>
#include <c10/util/complex.h>
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

// `x` is 4 x 64 and holds 0, 0.25, 0.5 and so on. `turned` is its transpose.
template <typename scalar_t, int BLOCK>
__global__ void scale(const scalar_t* __restrict__ gy,
                      at::PackedTensorAccessor32<scalar_t, 2, at::RestrictPtrTraits> x,
                      const at::PackedTensorAccessor64<scalar_t, 2> turned,
                      at::PackedTensorAccessor32<float, 3> cube, at::PackedTensorAccessor64<int64_t, 1> ids,
                      float* out, bool dump) {
  constexpr int WARPS = BLOCK / 32;
  __shared__ float part[2][WARPS];
  auto block = cg::this_thread_block();
  auto warp = cg::tiled_partition<32>(block);
  int row = blockIdx.x, d = threadIdx.x;
  auto line = x[row];
  auto plane = cube[1];
  scalar_t xv = x[row][d];
  c10::Half half = d / 3.f;
  c10::Float8_e4m3fn small = 1.5f;
  c10::complex<float> turn(1.5f, -2.f);
  float xf = static_cast<float>(xv);
  float thrice = half * 3, squared = half * half, mixed = half * xf, brain = xv * 1.01f * xv;
  part[0][d / 32] = part[1][d / 32] = xf;
  block.sync();
  *(volatile float*)((char*)&out[row * BLOCK + d] + dump) = xf;  // @scale
  out[row * BLOCK + d] += xv + gy[d] + line[d] + plane[0][0] + turned[d][row] + ids[0] + half + small + turn.real() +
                          thrice + squared + mixed + brain + part[1][0] + warp.thread_rank() + block.size() + x[0][0];
}

template <typename T>
T* counting(int count, float step) {
  T values[256], *there;
  for (int i = 0; i < count; i++) values[i] = i * step;
  cudaMalloc(&there, sizeof values);
  cudaMemcpy(there, values, sizeof values, cudaMemcpyDefault);
  return there;
}

int main(int argc, char** argv) {
  using T = c10::BFloat16;
  const int64_t sizes[] = {4, 64, 4}, strides[] = {64, 1, 64}, extents[] = {2, 3, 4}, steps[] = {12, 4, 1};
  T* data = counting<T>(256, 0.25f);
  at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits> x(data, sizes, strides);
  scale<T, 64><<<4, 64>>>(counting<T>(64, 0.5f), x, {data, sizes + 1, strides + 1},  // @host
                          {counting<float>(24, 1), extents, steps}, {counting<int64_t>(24, 10), extents + 1, steps + 1},
                          counting<float>(256, 0), argc > 1);
  cudaDeviceSynchronize();
}

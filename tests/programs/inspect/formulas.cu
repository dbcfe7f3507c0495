// Each SEE records what the program itself gets for an expression, in `seen`. With nvcc they are
// worked out on the GPU, and one argument or two make the kernel fault, for a core dump.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <algorithm>
#ifdef __CUDACC__
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
#else
using std::max;
using std::min;
#endif

#include "formulas.h"

#define SEE(...) seen[count++] = (double)(__VA_ARGS__)
#define TILE 16
#define PADDED TILE + 1  // No brackets.
#define SCALED (SCALE * x)
#define SQUARE(v) ((v) * (v))
#define CHANGED 1
#undef CHANGED
#define CHANGED 2
#if TILE > 8 && !defined(NARROW)
#define WIDTH 64
#else
#define WIDTH 32
#endif
#ifdef __CUDA_ARCH__
#define SIDE 1
#else
#define SIDE 0
#endif
#ifndef DEPTH
#define DEPTH 3
#endif
#if __CUDACC_VER_BUILD__ % 2
#define UNSURE 1
#else
#define UNSURE 0
#endif

enum class Mode { Sum, Mean = 4 };
constexpr int LANES = 32;

template <typename T, int N>
struct Ring {
  T items[N];
  template <bool TWICE>
  __host__ __device__ T last(int* out, int fault) {
    *(volatile int*)((char*)out + (fault == 2)) = N;  // @member
    return items[N - 1] * (TWICE ? 2 : 1);
  }
};

template <typename T, int BLOCK, bool EXACT, Mode MODE, long OFFSET = -5>
__host__ __device__ void portable(const T* data, double* seen, int lane, int fault) {
  constexpr int WARPS = BLOCK / 32;
  int count = 0, negative = -7 - lane;
  unsigned mask = 0xf0u << lane % 8;
  long long wide = -(1ll << 40) - lane;
  float x = data[lane], zero = data[0] - 0.25f, minus = -x, nan = zero / zero, inf = 1 / zero;
  float odd = lane == 9 ? nan : x;
  double precise = x / 3.0;
  __half h = __float2half(x / 3), big = __float2half(60000.f);
  __nv_bfloat16 b = __float2bfloat16(x / 3);
  __half2 both = __floats2half2_rn(x, minus);
  __nv_fp8_e4m3 small(x);
  SEE(isnan(x)); SEE(isnan(nan)); SEE(isnan(odd)); SEE(isinf(inf)); SEE(isinf(nan)); SEE(isinf(x));
  SEE(isfinite(x)); SEE(isfinite(-inf)); SEE(isfinite(nan)); SEE(signbit(minus)); SEE(signbit(-zero));
  SEE(fabsf(minus)); SEE(fabs(-precise)); SEE(abs(negative)); SEE(llabs(wide)); SEE(fabsf(nan));
  SEE(sqrtf(x)); SEE(sqrt(precise)); SEE(sqrtf(minus)); SEE(sqrtf(inf)); SEE(sqrtf(precise));
  SEE(expf(x)); SEE(expf(100 + x)); SEE(expf(-inf)); SEE(exp(precise)); SEE(exp2f(x));
  SEE(logf(x)); SEE(logf(zero)); SEE(logf(minus)); SEE(log2f(x)); SEE(log1pf(x));
  SEE(powf(x, 3)); SEE(powf(minus, 0.5f)); SEE(tanhf(x)); SEE(erff(x)); SEE(sinf(x)); SEE(atan2f(x, minus));
  SEE(floorf(minus)); SEE(ceilf(x)); SEE(roundf(x + 0.25f)); SEE(rintf(x + 0.25f)); SEE(truncf(minus));
  SEE(fmodf(minus, 0.75f)); SEE(copysignf(x, -zero)); SEE(fmaf(x, x, minus));
  SEE(fminf(x, nan)); SEE(fmaxf(nan, minus)); SEE(fmax(precise, 1.0)); SEE(min(lane, 3)); SEE(max(negative, -9));
  SEE(min(x, 1.5f)); SEE(max(mask, 300u)); SEE(min(max(lane, 2), 5) * 2);
  SEE(sqrtf(fabsf(minus) + expf(logf(x))) > 1.5f); SEE(x > 1 ? sqrtf(x) : 0);
  SEE(x * 0.1f); SEE(x * 0.1); SEE(x / 3); SEE(x == INFINITY); SEE(inf > FLT_MAX); SEE(INT_MAX - lane);
  SEE(__half2float(h)); SEE(__bfloat162float(b)); SEE(__low2float(both)); SEE(__high2float(both));
  SEE(__half2float(__float2half(x / 7))); SEE(__bfloat162float(__float2bfloat16(x / 7)));
  SEE(__half2float(__float2half(x * 1e6f))); SEE(__hisnan(h));
  SEE((float)(h * h)); SEE((float)(b * b + b)); SEE((float)(big + big)); SEE(h < big); SEE((float)-b);
  SEE((float)h * 3); SEE((float)small * 2); SEE((float)__hmul(h, h)); SEE((float)__hadd(b, b));
  SEE(TILE); SEE(PADDED * 2); SEE(SCALED); SEE(SQUARE(lane + 1)); SEE(CHANGED); SEE(WIDTH); SEE(SIDE);
  SEE(DEPTH); SEE(FROM_HEADER); SEE(data[TILE + lane]);
  SEE(BLOCK); SEE(lane % BLOCK + WARPS); SEE(EXACT); SEE(MODE == Mode::Mean); SEE(OFFSET); SEE(sizeof(T));
  SEE((T)lane / 2); SEE(LANES);
#ifdef __CUDA_ARCH__
  auto block = cg::this_thread_block();
  auto warp = cg::tiled_partition<32>(block);
  auto quad = cg::tiled_partition<4>(warp);
  auto grid = cg::this_grid();
  cg::thread_block_tile<8> eight = cg::tiled_partition<8>(block);
  cg::coalesced_group active = cg::coalesced_threads();
  cg::coalesced_group alike = cg::binary_partition(active, lane % 3 == 0);
  SEE(rsqrtf(x)); SEE(__expf(x)); SEE(__fdividef(x, 3)); SEE(__saturatef(x)); SEE(min(nan, x)); SEE(min(negative, mask));
  SEE(__popc(mask)); SEE(__ffs(mask)); SEE(__clz(mask)); SEE(__float_as_int(x)); SEE(__int_as_float(0x40200000 + lane));
  SEE(block.thread_rank()); SEE(block.size()); SEE(block.group_index().x); SEE(block.thread_index().y);
  SEE(warp.thread_rank()); SEE(warp.size()); SEE(warp.meta_group_rank()); SEE(warp.meta_group_size());
  SEE(quad.thread_rank()); SEE(quad.num_threads()); SEE(quad.meta_group_rank()); SEE(quad.meta_group_size());
  SEE(eight.thread_rank()); SEE(eight.meta_group_rank()); SEE(eight.meta_group_size());
  SEE(grid.thread_rank()); SEE(grid.size()); SEE(grid.block_rank()); SEE(grid.num_blocks());
  SEE(alike.thread_rank()); SEE(alike.size()); SEE(active.thread_rank());
  __syncthreads();
#endif
  Ring<short, 3> ring = {{1, 2, 3}};
  *(volatile int*)((char*)&seen[count] + (fault == 1)) = lane;  // @seen
  seen[count] = ring.template last<true>((int*)&seen[count + 1], fault);
  seen[count] += x + zero + minus + nan + inf + odd + precise + negative + mask + wide + WARPS + lane +
                 (float)h + (float)big + (float)b + (float)both.x + (float)small + data[0];
#ifdef __CUDA_ARCH__
  seen[count] += block.size() + warp.size() + quad.size() + grid.size() + eight.size() + active.size() + alike.size();
#endif
}
#define LATE 1

struct Data { float data[128]; double seen[128][160]; };

#ifdef __CUDACC__
__global__ void on_gpu(Data* all, int fault) {
  int lane = threadIdx.y * 16 + threadIdx.x;
  portable<float, 64, true, Mode::Mean>(all->data, all->seen[blockIdx.x * 64 + lane], lane, fault);
}
#endif

int main(int argc, char** argv) {
  static Data all;
  for (int i = 0; i < 128; i++) all.data[i] = (i + 1) / 4.f;
#ifdef __CUDACC__
  Data* there;
  cudaMalloc(&there, sizeof all);
  cudaMemcpy(there, &all, sizeof all, cudaMemcpyDefault);
  on_gpu<<<2, dim3(16, 4)>>>(there, argc - 1);
  cudaDeviceSynchronize();
#else
  for (int lane = 0; lane < 12; lane++)
    portable<float, 64, true, Mode::Mean>(all.data, all.seen[lane], lane, 0);
#endif
}

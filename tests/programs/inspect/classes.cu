// Bases, narrow floats and locals that are not set yet. With nvcc they are made on the GPU too, and
// argv[1] makes the kernel fault, for a core dump. A plain C++ compiler builds the host's half.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#ifdef __CUDACC__
#include <mma.h>
#endif

// Laid out as PyTorch's.
namespace c10 {
struct alignas(2) BFloat16 { unsigned short x; };
struct alignas(2) Half { unsigned short x; };
struct Float8_e4m3fn { unsigned char x; };
struct Float8_e5m2 { unsigned char x; };
}

struct Base { int n; };
struct Tag { float weight; };
struct Derived : Base, Tag { int m; };
template <typename T> struct Boxed : Derived { T item; };
struct Left : Base {};
struct Twice : Left, Derived {};
struct Metres {
  int millimetres;
  __host__ __device__ operator float() const { return millimetres / 1000.f; }
};
typedef c10::BFloat16 scalar_t;

// `stored` holds a Derived, and `gy` 0, 0.5, 1 and so on.
__host__ __device__ void portable(Derived* stored, const scalar_t* gy, int lane, bool dump) {
  Derived p; p.n = 3 + lane; p.weight = 0.25f; p.m = 4;
  Boxed<short> box; box.n = 5; box.weight = 1.5f; box.m = 6; box.item = 7;
  Twice twice; twice.Left::n = 1; twice.Derived::n = 2;
  Tag* tag = &p;
  const Derived& alias = p;
  Metres length = {2500};
  scalar_t xv = gy[5 + lane];
  c10::Half half = {0xc100}, tiny = {0x0001}, endless = {0x7c00};
  c10::Float8_e4m3fn torch_e4m3 = {0x7e};
  c10::Float8_e5m2 torch_e5m2 = {0x46};
  __half native = __float2half(1.5f);
  __nv_bfloat16 brain = __float2bfloat16(3.25f);
  __nv_fp8_e4m3 big(448.f), pair[2] = {__nv_fp8_e4m3(-256.f), __nv_fp8_e4m3(0.75f)};
  __nv_fp8_e5m2 e5m2(6.f);
#ifdef __CUDA_ARCH__
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> tile;
  nvcuda::wmma::fill_fragment(tile, 2.5f);
#endif
  int pending;
  float sums[2];
  int assigned;
  assigned = 11;
  *(volatile int*)((char*)&stored->m + dump) = 30;  // @portable
  float later = tag->weight + alias.m + length + xv.x;
  pending = sums[0] = sums[1] = later;
  stored->m += pending + assigned + box.m + twice.m + half.x + tiny.x + endless.x + torch_e4m3.x +
               torch_e5m2.x + float(native) + float(brain) + float(big) + float(pair[0]) + float(e5m2);
}

struct Data { Derived stored; scalar_t gy[64]; };

#ifdef __CUDACC__
__global__ void on_gpu(Data* data, bool dump) { portable(&data->stored, data->gy, threadIdx.x, dump); }
#endif

int main(int argc, char** argv) {
  Data data;
  data.stored.n = 10, data.stored.weight = 20, data.stored.m = 30;
  for (int i = 0; i < 64; i++) data.gy[i].x = __nv_bfloat16_raw(__float2bfloat16(i / 2.f)).x;
#ifdef __CUDACC__
  Data* there;
  cudaMalloc(&there, sizeof data);
  cudaMemcpy(there, &data, sizeof data, cudaMemcpyDefault);
  on_gpu<<<1, 32>>>(there, argc > 1);
  cudaDeviceSynchronize();  // @host
#else
  portable(&data.stored, data.gy, 0, false);
#endif
}

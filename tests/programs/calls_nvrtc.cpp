// A C++ program with a kernel string. It loads NVRTC from the path in its argument.
#include <dlfcn.h>

#include <cstdio>
#include <string>
#include <vector>

static const char* kHelper =
    "__device__ int offset(int v) {\n"
    "  return v + 100;\n"  // @adjacent
    "}\n";
static const char* kKernel = R"cuda(
extern "C" __global__ void fill(int* y) {
  int v = offset(threadIdx.x);
  y[threadIdx.x] = v;  // @raw
  y[threadIdx.x] += v;
}
)cuda";

template <typename... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

int main(int, char** argv) {
  void *nvrtc = dlopen(argv[1], RTLD_NOW), *program, *context, *module, *kernel, *memory;
  std::string source = std::string(kHelper) + kKernel;
  call(nvrtc, "nvrtcCreateProgram", &program, source.c_str(), "fill.cu", 0, nullptr, nullptr);
  int status = call(nvrtc, "nvrtcCompileProgram", program, 0, nullptr);  // @host
  size_t size = 0;
  call(nvrtc, "nvrtcGetPTXSize", program, &size);
  std::vector<char> ptx(size + 1);
  call(nvrtc, "nvrtcGetPTX", program, ptx.data());
  std::printf("%s\n", std::string(ptx.data()).find(".debug_info") == std::string::npos ? "plain" : "debug");
  void* cuda = dlopen("libcuda.so.1", RTLD_NOW);
  if (!cuda || call(cuda, "cuInit", 0)) return status;
  call(cuda, "cuDevicePrimaryCtxRetain", &context, 0);
  call(cuda, "cuCtxSetCurrent", context);
  call(cuda, "cuModuleLoadData", &module, ptx.data());
  call(cuda, "cuModuleGetFunction", &kernel, module, "fill");
  call(cuda, "cuMemAlloc_v2", &memory, size_t{128});
  void* arguments[] = {&memory};
  call(cuda, "cuLaunchKernel", kernel, 1, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr);
  return call(cuda, "cuCtxSynchronize");
}

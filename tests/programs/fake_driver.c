// Stands in for libcuda.so.1 on a machine with no GPU. Its functions begin as the real ones do.
// A launch's `kernel` is the address of a counter: each query takes one off, and 0 means finished.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef uintptr_t word;
int state, queries, capturing, refusal, fault;
// The error of a fault at a kernel's end, which only work on a new stream brings out.
int late_fault;
enum { OWN_STREAM = 99 };
// The file that a launch's module was loaded from, if it was.
char launched_file[4096];
word registered, loaded, tables_at_launch[4];
static long* pending;
static word allocated, last_stream;

#define API(name, code)                                                                \
  static int inner_##name(word a, word b, word c, word d, word e, word f, word g,      \
                          word h, word i) { code; return 0; }                          \
  __attribute__((used)) static void* slot_##name = inner_##name;                       \
  __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc;" \
          "cmpl $0x321cba00, guard(%rip); je 1f; jmp *slot_" #name "(%rip);"           \
          "1: ret; .cfi_endproc; .size " #name ", . - " #name);
__attribute__((used)) static int guard;

// How many allocations the checks' tables have, and the first one.
static void look(void) {
  if (!registered) return;
  tables_at_launch[0] = ((unsigned*)registered)[1];
  for (int i = 0; i < 3; i++) tables_at_launch[1 + i] = ((word*)registered)[4 + 4 * 65536 + i];
}

// One that cuModuleGetFunction has made.
typedef struct { long counter; char name[248]; char* file; } Function;
static Function functions[64];
static int function_count;

static void note(word kernel) {
  word offset = kernel - (word)functions;
  if (offset < sizeof functions) strcpy(launched_file, ((Function*)kernel)->file);
}

static word function_in(char* file, char* name) {
  Function* each = functions;
  while (each < functions + function_count && (each->file != file || strcmp(each->name, name))) each++;
  function_count += each == functions + function_count;
  each->file = file, strcpy(each->name, name);
  return (word)each;
}

#define LAUNCH(name, kernel) API(name, pending = (long*)kernel; look(); note(kernel); return refusal) API(name##_ptsz, pending = (long*)kernel)
#define COPY(name, other, size) \
  API(name, return size > allocated) API(name##_ptds, return size > allocated) \
  API(other, return size > allocated) API(other##_ptsz, return size > allocated)

// The dump of a fault at a kernel's end. As on a GPU, only later work waits for it to come.
char* late_dump;
static int is_active;

static void write_late_dump(void) {
  char command[9000];
  if (!late_dump) return;
  snprintf(command, sizeof command, "sleep 1.1; xz -dc '%s' > \"${CUDA_COREDUMP_FILE%%.*}.%d\"", late_dump, getpid());
  late_dump = NULL;
  fault = system(command) ? -1 : 700;
  dprintf(1, "dumped\n");
}

API(cuInit, if (getenv("CUDA_INJECTION64_PATH")) return 1)
API(cuDeviceGetCount, *(int*)a = 1) API(cuCtxSetCurrent, ) API(cuStreamCreate, *(word*)a = OWN_STREAM)
API(cuDevicePrimaryCtxGetState, *(int*)c = is_active)
API(cuDevicePrimaryCtxRetain, *(word*)a = is_active = 1) API(cuDevicePrimaryCtxRelease_v2, )
API(cuDevicePrimaryCtxReset, ) API(cuStreamDestroy_v2, )
API(cuDevicePrimaryCtxReset_v2, while (late_dump) pause(); is_active = 0)
API(cuCtxDestroy_v2, while (late_dump) pause(); is_active = 0)
API(cuStreamQuery, if (fault) return fault; if (a == OWN_STREAM) return late_fault; queries++; last_stream = a; if (pending && *pending) { --*pending; return 600; })
API(cuStreamIsCapturing, *(int*)b = capturing)
API(cuThreadExchangeStreamCaptureMode, )
API(cuPointerGetAttribute, *(word*)a = 1)
API(cuMemAlloc_v2, static word count; *(word*)a = (1L << 40) - (count++ << 23); allocated = b)
API(cuMemAllocManaged, ) API(cuMemAllocAsync, ) API(cuMemAllocAsync_ptsz, )
API(cuMemFree_v2, ) API(cuMemFreeAsync, ) API(cuMemFreeAsync_ptsz, )
API(cuMemHostRegister_v2, registered = a)
API(cuPointerGetAttributes, **(word**)c = d == registered ? d : 0)
API(cuDeviceGetAttribute, *(int*)a = b == 75 ? 9 : 0)
// A kernel's name follows its counter.
API(cuFuncGetName, *(word*)a = b + 8) API(cuKernelGetName, )
API(cuModuleLoad, *(char**)a = strdup((char*)b))
API(cuModuleGetFunction, *(word*)a = function_in((char*)b, (char*)c))
API(cuModuleUnload, ) API(cuLibraryUnload, ) API(cuLibraryGetKernel, ) API(cuLibraryGetModule, )
API(cuKernelGetFunction, ) API(cuFuncGetModule, ) API(cuFuncGetAttribute, ) API(cuFuncSetAttribute, )
API(cuFuncGetParamInfo, return 1) API(cuModuleGetGlobal_v2, *(word*)a = *(word*)b = 0) API(cuMemGetAddressRange_v2, return 1)
API(cuCtxGetCurrent, ) API(cuCtxGetDevice, ) API(cuStreamSynchronize, write_late_dump())
API(cuModuleLoadData, loaded = b; *(char**)a = strdup("")) API(cuModuleLoadDataEx, ) API(cuLibraryLoadData, loaded = b)
API(cuMemAllocPitch_v2, *(word*)b = (c + 511) / 512 * 512; allocated = *(word*)b * d)
LAUNCH(cuLaunchKernel, a)
LAUNCH(cuLaunchCooperativeKernel, a)
LAUNCH(cuLaunchKernelEx, b)
LAUNCH(cuGraphLaunch, a)
COPY(cuMemcpy, cuMemcpyAsync, c)
COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, c)
COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, c)
COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, c)
COPY(cuMemsetD8_v2, cuMemsetD8Async, c)
COPY(cuMemsetD16_v2, cuMemsetD16Async, c * 2)
COPY(cuMemsetD32_v2, cuMemsetD32Async, c * 4)

word allocated_bytes(void) { return allocated; }
word queried_stream(void) { return last_stream; }

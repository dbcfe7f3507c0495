// Wraps a few functions of the CUDA driver. A breakpoint on each would cost a thousand times more.
//
// The adapter copies shim.elf into the program, and points the driver's own table of functions at
// each dapcuda_NAME. It stores the driver's NAME in real_NAME. There is no loader and no C library.
// After a change, run `python -m tests.unit.test_shim` to build shim.elf again.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uintptr_t word;
enum { SUCCESS = 0, NOT_READY = 600, ILLEGAL_ADDRESS = 700, STACK_ERROR = 714, LAUNCH_FAILED = 719 };

// Launches. The host waits for each kernel, as with CUDA_LAUNCH_BLOCKING, but not for ever: the
// kernel may in turn be waiting for the host, or for a later kernel.

#define MILLISECOND 1000000L
#define SHORTEST_WAIT (50 * MILLISECOND)
// A longer gap between two polls is a stop in the debugger, and does not count.
#define LONGEST_GAP (10 * MILLISECOND)
#define FAULT_WAIT (1000 * MILLISECOND)
#define PER_THREAD_STREAM 2
#define RELAXED_CAPTURE 2
#define SLOW_KERNELS 256

// In nanoseconds. With 0, launches are left alone.
long wait_limit;
// The error of a kernel that has faulted with no stop.
CUresult fault;
// The adapter has a breakpoint on this function.
void (*on_time_out)(char *);

CUresult (*real_cuStreamQuery)(word stream);
CUresult (*real_cuStreamIsCapturing)(word stream, int *status);
CUresult (*real_cuThreadExchangeStreamCaptureMode)(int *mode);

static word slow_kernels[SLOW_KERNELS];
static unsigned slow_count;

static long system_call(long number, long first, void *second) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
  return number;
}

static long now(void) {
  long time[2] = {0};
  system_call(228 /* clock_gettime */, 1 /* CLOCK_MONOTONIC */, time);
  return time[0] * 1000 * MILLISECOND + time[1];
}

static void sleep_for(long nanoseconds) {
  long time[2] = {0, nanoseconds};
  system_call(35 /* nanosleep */, (long)time, NULL);
}

static CUresult result_of_wait(word stream, long limit) {
  CUresult result;
  for (long waited = 0, then = now(); (result = real_cuStreamQuery(stream)) == NOT_READY;) {
    if (waited > limit) break;
    if (waited > MILLISECOND) sleep_for(MILLISECOND / 20);
    long gap = now() - then;
    then += gap;
    waited += gap < LONGEST_GAP ? gap : LONGEST_GAP;
  }
  return result;
}

static bool is_fault(CUresult result) {
  return result == ILLEGAL_ADDRESS || (STACK_ERROR <= result && result <= LAUNCH_FAILED);
}

// The host can hear of a fault well before cuda-gdb, and must not go on meanwhile.
__attribute__((always_inline)) static inline void hold_for(CUresult error) {
  for (long left = FAULT_WAIT; left > 0; left -= LONGEST_GAP) sleep_for(LONGEST_GAP);
  fault = error;
}

__attribute__((noinline)) static void dapcuda_wait(word kernel, word stream) {
  for (unsigned i = 0; i < slow_count && i < SLOW_KERNELS; i++)
    if (slow_kernels[i] == kernel) return;
  // A query would spoil the capture of a graph, on this stream or in another thread.
  int is_capturing = 0, mode = RELAXED_CAPTURE;
  CUresult result = real_cuStreamIsCapturing(stream, &is_capturing);
  if (result == SUCCESS && !is_capturing) {
    real_cuThreadExchangeStreamCaptureMode(&mode);
    result = result_of_wait(stream, wait_limit);
    real_cuThreadExchangeStreamCaptureMode(&mode);
  }
  if (is_fault(result)) {
    hold_for(result);
  } else if (result == NOT_READY) {
    // Every kernel that is queued behind this one will time out too.
    wait_limit = wait_limit / 2 > SHORTEST_WAIT ? wait_limit / 2 : SHORTEST_WAIT;
    slow_kernels[__atomic_fetch_add(&slow_count, 1, __ATOMIC_RELAXED) % SLOW_KERNELS] = kernel;
  } else {
    return;
  }
  char nothing = 0;
  on_time_out(&nothing);
}

// Endings. Under a debugger, the wait for a kernel that faults at its end succeeds, and the fault
// comes a tenth of a second later. An exit in between loses it, and a reset of the device hangs.
// Later work on the GPU does not finish before the fault has come, so some is given to it first.

#define NON_BLOCKING 1
// For a GPU that an endless kernel has filled.
#define LONGEST_WORK (2000 * MILLISECOND)
// The error comes a little after that work has finished.
#define AFTER_SLOW_WORK (100 * MILLISECOND)

int (*real___cxa_atexit)(void (*handler)(word), word, word);
CUresult (*real_cuCtxGetCurrent)(word *context);
CUresult (*real_cuCtxSetCurrent)(word context);
CUresult (*real_cuCtxGetDevice)(int *device);
CUresult (*real_cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *is_active);
CUresult (*real_cuDevicePrimaryCtxRetain)(word *context, int device);
CUresult (*real_cuDevicePrimaryCtxRelease_v2)(word device);
CUresult (*real_cuStreamCreate)(word *stream, unsigned flags);
CUresult (*real_cuStreamDestroy_v2)(word stream);
CUresult (*real_cuMemAlloc_v2)(word *address, size_t size);
CUresult (*real_cuMemsetD32Async)(word, word, size_t, word);

// Since the last ending.
static bool has_launched;
static int launched_device;
static long launching_process;

static CUresult result_of_work(void) {
  word stream, memory;
  CUresult result = real_cuStreamCreate(&stream, NON_BLOCKING);
  if (result) return result;
  // The memory is not freed, as that would wait for the program's own kernels.
  result = real_cuMemAlloc_v2(&memory, 4);
  long began = now();
  if (!result) result = real_cuMemsetD32Async(memory, 0, 1, stream);
  if (!result) result = result_of_wait(stream, LONGEST_WORK);
  if (!result && now() - began > LONGEST_GAP) {
    sleep_for(AFTER_SLOW_WORK);
    result = real_cuStreamQuery(stream);
  }
  if (!result) real_cuStreamDestroy_v2(stream);
  return result;
}

// With 0, in the current context, or else in the one that the runtime has for the device.
__attribute__((noinline)) static void dapcuda_await_late_fault(word context) {
  word own = 0;
  unsigned flags;
  int mode = RELAXED_CAPTURE, is_active = 0;
  if (!__atomic_exchange_n(&has_launched, false, __ATOMIC_RELAXED)) return;
  if (launching_process != system_call(39 /* getpid */, 0, NULL) || real_cuCtxGetCurrent(&own)) return;
  if (!context) context = own;
  if (!context) real_cuDevicePrimaryCtxGetState(launched_device, &flags, &is_active);
  if (is_active && !real_cuDevicePrimaryCtxRetain(&context, launched_device))
    real_cuDevicePrimaryCtxRelease_v2(launched_device);
  if (!context || real_cuCtxSetCurrent(context)) return;
  real_cuThreadExchangeStreamCaptureMode(&mode);
  CUresult result = result_of_work();
  real_cuThreadExchangeStreamCaptureMode(&mode);
  real_cuCtxSetCurrent(own);
  if (!is_fault(result)) return;
  hold_for(result);
  char nothing = 0;
  on_time_out(&nothing);
}

__attribute__((noinline)) static void dapcuda_note_launch(void) {
  has_launched = true;
  real_cuCtxGetDevice(&launched_device);
  if (launching_process) return;
  launching_process = system_call(39 /* getpid */, 0, NULL);
  // The latest handler runs first, so this comes before those in which CUDA shuts down.
  real___cxa_atexit(dapcuda_await_late_fault, 0, 0);
}

#define ENDING(name, context)           \
  CUresult (*real_##name)(word);        \
  CUresult dapcuda_##name(word given) { \
    dapcuda_await_late_fault(context);  \
    return real_##name(given);          \
  }
ENDING(cuDevicePrimaryCtxReset, 0)
ENDING(cuDevicePrimaryCtxReset_v2, 0)
ENDING(cuDevicePrimaryCtxRelease_v2, 0)
ENDING(cuCtxDestroy_v2, given)

#define LAUNCH_FORM(name, parameters, arguments, kernel, stream, default_stream) \
  CUresult (*real_##name) parameters;                                            \
  CUresult dapcuda_##name parameters {                                           \
    CUresult result = real_##name arguments;                                     \
    if (result == SUCCESS && !has_launched) dapcuda_note_launch();               \
    if (result == SUCCESS && wait_limit)                                         \
      dapcuda_wait(kernel, (stream) ? (stream) : default_stream);                \
    return result;                                                               \
  }
#define LAUNCH(name, ...)           \
  LAUNCH_FORM(name, __VA_ARGS__, 0) \
  LAUNCH_FORM(name##_ptsz, __VA_ARGS__, PER_THREAD_STREAM)
#define SHAPE unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z, unsigned shared

typedef struct { unsigned shape[7]; word stream; } CUlaunchConfig;

LAUNCH(cuLaunchKernel, (word kernel, SHAPE, word stream, word values, word extra),
       (kernel, a, b, c, x, y, z, shared, stream, values, extra), kernel, stream)
LAUNCH(cuLaunchCooperativeKernel, (word kernel, SHAPE, word stream, word values),
       (kernel, a, b, c, x, y, z, shared, stream, values), kernel, stream)
LAUNCH(cuLaunchKernelEx, (CUlaunchConfig * config, word kernel, word values, word extra),
       (config, kernel, values, extra), kernel, config->stream)
LAUNCH(cuGraphLaunch, (word graph, word stream), (graph, stream), graph, stream)

// Allocations. If one of over 2 MiB ends within a page, the driver lets no debugger read that page,
// and fails to write a core dump. So it is rounded up.

#define PAGE 4096
#define LARGE (2 << 20)
#define PITCH_ALIGNMENT 512
#define BUFFER_ID 7
#define ROUNDED_ALLOCATIONS 1024

CUresult (*real_cuMemAllocPitch_v2)(word *address, size_t *pitch, size_t width, size_t height,
                                    unsigned element_size);
CUresult (*real_cuPointerGetAttribute)(void *value, int attribute, word address);

// The latest ones. A buffer's id is never used again, so a free need not be seen.
static struct { word start, end; uint64_t id; } rounded[ROUNDED_ALLOCATIONS];
static unsigned rounded_count;

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

static uint64_t buffer_id(word address) {
  uint64_t id = 0;
  real_cuPointerGetAttribute(&id, BUFFER_ID, address);
  return id;
}

CUresult dapcuda_cuMemAlloc_v2(word *address, size_t size) {
  if (size <= LARGE || round_up(size, PAGE) <= size) return real_cuMemAlloc_v2(address, size);
  CUresult result = real_cuMemAlloc_v2(address, round_up(size, PAGE));
  if (result == SUCCESS) {
    unsigned i = __atomic_fetch_add(&rounded_count, 1, __ATOMIC_RELAXED) % ROUNDED_ALLOCATIONS;
    rounded[i].id = 0;
    rounded[i].start = *address, rounded[i].end = *address + size;
    __atomic_store_n(&rounded[i].id, buffer_id(*address), __ATOMIC_RELEASE);
  }
  return result;
}

CUresult dapcuda_cuMemAllocPitch_v2(word *address, size_t *pitch, size_t width, size_t height,
                                    unsigned element_size) {
  size_t row = round_up(width, PITCH_ALIGNMENT), rows = height;
  // It takes up to 7 more rows, which is too much to add to only a few.
  if (row * rows > LARGE && rows >= PAGE / PITCH_ALIGNMENT)
    while (row * rows % PAGE) rows++;
  return real_cuMemAllocPitch_v2(address, pitch, width, rows, element_size);
}

// A copy that overruns the size that was asked for must still fail.
static bool overruns(word address, size_t size) {
  for (unsigned i = 0; i < rounded_count && i < ROUNDED_ALLOCATIONS; i++) {
    word end = rounded[i].end;
    bool is_inside = rounded[i].start <= address && address < round_up(end, PAGE);
    if (is_inside && size && address + size > end && rounded[i].id &&
        rounded[i].id == buffer_id(address))
      return true;
  }
  return false;
}

#define COPY_FORM(name, width, reads)                                              \
  CUresult (*real_##name)(word, word, size_t, word);                               \
  CUresult dapcuda_##name(word to, word from, size_t count, word stream) {         \
    bool is_bad = overruns(to, count * width) || (reads && overruns(from, count)); \
    return real_##name(to, from, is_bad ? count + PAGE : count, stream);           \
  }
#define COPY(name, asynchronous_name, ...)   \
  COPY_FORM(name, __VA_ARGS__)               \
  COPY_FORM(name##_ptds, __VA_ARGS__)        \
  COPY_FORM(asynchronous_name, __VA_ARGS__)  \
  COPY_FORM(asynchronous_name##_ptsz, __VA_ARGS__)

COPY(cuMemcpy, cuMemcpyAsync, 1, true)
COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 1, true)
COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, 1, true)
COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 1, true)
COPY(cuMemsetD8_v2, cuMemsetD8Async, 1, false)
COPY(cuMemsetD16_v2, cuMemsetD16Async, 2, false)
COPY(cuMemsetD32_v2, cuMemsetD32Async, 4, false)

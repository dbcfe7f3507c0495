// Under `dap-cuda watch`, keeps a process from ending before the driver has noticed a GPU fault.
//
// With dumps on, the wait for a kernel that faults at its end succeeds, and the driver hears of the
// fault tenths of a second later. An exit in between loses it, and a reset of the device hangs.
// Later work on that GPU does not finish before the dump has begun, so some is given to it first.
//
// This is a shared library, for LD_PRELOAD: with CUDA_INJECTION64_PATH the driver writes no dumps.
// Any program of the job gets it, so it is linked with no C library, and does nothing without CUDA.
// After a change, run `python -m tests.unit.test_shim` to build endings.elf again.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
typedef uintptr_t word;
typedef int (*Function)(word, word, word, word);
enum { NON_BLOCKING = 1, RELAXED_CAPTURE = 2, NOT_FOUND = 500 };
// In milliseconds. The first is for a GPU that an endless kernel has filled.
enum { LONGEST_WORK = 10000, BLIND_WAIT = 500, LONGEST_DUMP = 60000 };

int __cxa_atexit(void (*)(void *), void *, void *);
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
// Not every C library has these, or not in every program.
#pragma weak __cxa_thread_atexit_impl
#pragma weak dlopen
#pragma weak dlsym

static void *driver;
static pid_t owner;
static char folder[4000];
static bool has_given_up;

#define CALL(...) CALL_WITH(__VA_ARGS__, 0, 0, 0)
#define CALL_WITH(name, a, b, c, d, ...) call(#name, (word)(a), (word)(b), (word)(c), (word)(d))

static int call(const char *name, word a, word b, word c, word d) {
  Function function = (Function)dlsym(driver, name);
  return function ? function(a, b, c, d) : NOT_FOUND;
}

// agent/watch_format.py has these files.
static bool exists(const char *name) {
  char path[sizeof folder + 64];
  snprintf(path, sizeof path, "%s/processes/%s.%d", folder, name, owner);
  return access(path, F_OK) == 0;
}

static bool has_faulted(void) { return exists("dump") || exists("fault"); }

typedef struct { word context; bool is_done; } Work;

static void *do_work(void *given) {
  Work *work = given;
  word stream, memory;
  int mode = RELAXED_CAPTURE;
  // The memory is not freed, as that would wait for the program's own kernels.
  if (CALL(cuThreadExchangeStreamCaptureMode, &mode) || CALL(cuCtxSetCurrent, work->context) ||
      CALL(cuStreamCreate, &stream, NON_BLOCKING) || CALL(cuMemAlloc_v2, &memory, 4) ||
      CALL(cuMemsetD32Async, memory, 0, 1, stream) || CALL(cuStreamSynchronize, stream) ||
      CALL(cuStreamDestroy_v2, stream))
    usleep(BLIND_WAIT * 1000);
  __atomic_store_n(&work->is_done, true, __ATOMIC_RELEASE);
  return NULL;
}

// In a thread of its own, since any call of the driver's may block.
static void await_context(word context) {
  __typeof__(pthread_create) *create = dlsym(driver, "pthread_create");
  pthread_t thread;
  if (!context || !create || has_given_up || has_faulted()) return;
  Work *work = calloc(1, sizeof *work);
  if (!work) return;
  work->context = context;
  if (create(&thread, NULL, do_work, work)) return;
  for (int waited = 0; waited < LONGEST_WORK; waited++, usleep(1000))
    if (__atomic_load_n(&work->is_done, __ATOMIC_ACQUIRE)) {
      CALL(pthread_detach, thread);
      free(work);
      return;
    }
  has_given_up = true;
}

static Function real_cuDevicePrimaryCtxRelease_v2;

static void await_device(int device) {
  unsigned flags;
  int is_active = 0;
  word context;
  if (CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active) || !is_active) return;
  if (CALL(cuDevicePrimaryCtxRetain, &context, device)) return;
  await_context(context);
  if (real_cuDevicePrimaryCtxRelease_v2) real_cuDevicePrimaryCtxRelease_v2(device, 0, 0, 0);
  else CALL(cuDevicePrimaryCtxRelease_v2, device);
}

static void await_gpus(void) {
  int count = 0;
  word current = 0;
  if (CALL(cuDeviceGetCount, &count)) return;
  for (int device = 0; device < count; device++) await_device(device);
  if (!CALL(cuCtxGetCurrent, &current)) await_context(current);
}

static void fail_if_faulted(void) {
  if (!has_faulted()) return;
  for (int waited = 0; waited < LONGEST_DUMP && !exists("fault"); waited += 10) usleep(10000);
  fflush(NULL);
  _exit(1);
}

static void at_exit(void *unused __attribute__((unused))) {
  if (getpid() != owner) return;
  await_gpus();
  fail_if_faulted();
}

// Each takes a device or a context first.
#define WRAPPER(name, await)                                  \
  static Function real_##name;                                \
  static int dapcuda_##name(word a, word b, word c, word d) { \
    await(a);                                                 \
    fail_if_faulted();                                        \
    return real_##name(a, b, c, d);                           \
  }
WRAPPER(cuDevicePrimaryCtxReset, await_device)
WRAPPER(cuDevicePrimaryCtxReset_v2, await_device)
WRAPPER(cuDevicePrimaryCtxRelease_v2, await_device)
WRAPPER(cuCtxDestroy_v2, await_context)

// As `slot_of` in loader.py, which says how a function of the driver's begins.
static Function *slot_of(const unsigned char *entry) {
  const unsigned char *guard = entry ? memmem(entry, 96, "\x00\xba\x1c\x32", 4) : NULL;
  for (int at = 6; guard && at <= 52; at++)
    if (guard[at] == 0xff && (guard[at + 1] == 0x15 || guard[at + 1] == 0x25)) {
      int32_t offset;
      __builtin_memcpy(&offset, guard + at + 2, 4);
      return (Function *)(guard + at + 6 + offset);
    }
  return NULL;
}

// Through a file, so that a table that cannot be written is an error, and no crash.
static void wrap(int memory, const char *name, Function *real, Function wrapper) {
  off_t slot = (off_t)slot_of(dlsym(driver, name));
  if (slot && pread(memory, real, 8, slot) == 8 && pwrite(memory, &wrapper, 8, slot) != 8) *real = 0;
}
#define WRAP(name) wrap(memory, #name, &real_##name, dapcuda_##name)

// Returns whether this process has the driver.
static bool join_driver(void) {
  if (!(*folder && dlopen && dlsym)) return false;
  if (!driver && (driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))) {
    int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    WRAP(cuDevicePrimaryCtxReset);
    WRAP(cuDevicePrimaryCtxReset_v2);
    WRAP(cuDevicePrimaryCtxRelease_v2);
    WRAP(cuCtxDestroy_v2);
    close(memory);
    // For an exit from a thread other than the main one.
    __cxa_atexit(at_exit, NULL, NULL);
  }
  if (driver) owner = getpid();
  return driver;
}

// Afterwards, any fault so far has its dump begun. This is for the agent.
EXPORTED int dapcuda_await_gpus(void) {
  if (!join_driver()) return false;
  await_gpus();
  return true;
}

static char *value_of(const char *name) {
  size_t length = strlen(name);
  for (char **each = environ; length && each && *each; each++)
    if (**each == *name && !strncmp(*each, name, length) && (*each)[length] == '=')
      return *each + length + 1;
  return NULL;
}

#define PROFILER "CUDA_INJECTION64_PATH"

EXPORTED char *getenv(const char *name) {
  // Only this tells of the driver's start, as cuInit is not called by name.
  if (!strcmp(name, PROFILER)) {
    int error = errno;
    join_driver();
    errno = error;
  }
  // Under a profiler no dump would come, and a late fault would still be kept from the program.
  if (*folder && !strcmp(name, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION") && value_of(PROFILER)) return NULL;
  return value_of(name);
}

__attribute__((constructor)) static void start(void) {
  const char *watched = value_of("DAP_CUDA_WATCHED");
  if (!watched) return;
  snprintf(folder, sizeof folder, "%s", watched);
  // The main thread's destructors come before the handlers in which CUDA shuts down.
  if (__cxa_thread_atexit_impl) __cxa_thread_atexit_impl(at_exit, NULL, &owner);
}

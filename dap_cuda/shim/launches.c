// Logs each launch for `dap-cuda watch`, with no lock, no system call and no GIL.
//
// A site is a kernel and the Python stack that launches it. The first launch from a site writes its
// name and stack to a file. The agent loads this (agent/watched/launches.py) as shim.c is loaded.
// After a change, run `python -m tests.unit.test_shim` to build launches.elf again.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uintptr_t word;

#define KEPT 4096
#define SITES 16384
#define MOST_PROBES 16
#define MOST_FRAMES 100

// In a file that the watcher reads. A site is its index plus 1, or 0 if it is not known.
struct { uint64_t count; uint32_t sites[KEPT]; } *launches;
long sites_file, stack_signal;
// How to walk this Python's frames. A thread may read its own without the GIL.
char *(*thread_state)(void);
long c_frame_at, frame_at, previous_at, position_at;

CUresult (*real_cuFuncGetName)(const char **name, word function);
CUresult (*real_cuKernelGetName)(const char **name, word kernel);

static uint64_t hashes[SITES];
static bool is_writing;

static long system_call(long number, long first, long second, long third) {
  // The size of a set of signals.
  register long fourth __asm__("r10") = 8;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(fourth)
                   : "rcx", "r11", "memory");
  return number;
}

static void put(const char *text) {
  long length = 0;
  while (((const volatile char *)text)[length]) length++;
  system_call(1 /* write */, sites_file, (long)text, length);
}

static char *pointer_at(char *base, long offset) { return base ? *(char **)(base + offset) : NULL; }

static char *current_frame(void) {
  char *holder = thread_state ? thread_state() : NULL;
  return pointer_at(c_frame_at < 0 ? holder : pointer_at(holder, c_frame_at), frame_at);
}

// faulthandler's handler writes this thread's stack. Python removes it as it shuts down.
static void write_stack(void) {
  word action[4] = {0}, blocked = 0;
  system_call(13 /* rt_sigaction */, stack_signal, 0, (long)action);
  system_call(14 /* rt_sigprocmask */, 0, 0, (long)&blocked);
  if (action[0] <= 1 /* SIG_IGN */ || blocked >> (stack_signal - 1) & 1) return;
  long process = system_call(39 /* getpid */, 0, 0, 0);
  long thread = system_call(186 /* gettid */, 0, 0, 0);
  system_call(234 /* tgkill */, process, thread, stack_signal);
}

static void describe(unsigned site, word kernel) {
  const char *name = kernel ? "" : "<graph>";
  // The runtime passes a CUkernel in place of a CUfunction.
  if (kernel && real_cuFuncGetName && real_cuFuncGetName(&name, kernel) && real_cuKernelGetName)
    real_cuKernelGetName(&name, kernel);
  char number[] = "\n#00000 ";
  for (int at = 6; at > 1; at--, site /= 10) number[at] += site % 10;
  put(number);
  put(name ? name : "");
  put("\n");
  if (current_frame()) write_stack();
}

static unsigned site_of(word kernel) {
  uint64_t hash = kernel;
  char *frame = current_frame();
  for (int depth = 0; frame && depth < MOST_FRAMES; depth++) {
    word position = (word)pointer_at(frame, position_at);
    hash = (hash ^ hash >> 29 ^ position) * 0x9E3779B97F4A7C15;
    frame = pointer_at(frame, previous_at);
  }
  hash = (hash ^ hash >> 29) * 0x9E3779B97F4A7C15 | 1;
  for (unsigned probe = 0; probe < MOST_PROBES; probe++) {
    unsigned index = ((hash >> 32) + probe) % SITES;
    if (hashes[index] == hash) return index + 1;
    if (hashes[index]) continue;
    if (__atomic_test_and_set(&is_writing, __ATOMIC_ACQUIRE)) return 0;
    bool is_free = !hashes[index];
    if (is_free) describe(index + 1, kernel), hashes[index] = hash;
    __atomic_clear(&is_writing, __ATOMIC_RELEASE);
    if (is_free) return index + 1;
  }
  return 0;
}

static void note(word kernel) {
  if (!launches) return;
  unsigned site = site_of(kernel);
  launches->sites[__atomic_fetch_add(&launches->count, 1, __ATOMIC_RELAXED) % KEPT] = site;
}

#define LAUNCH_FORM(name, parameters, arguments, kernel) \
  CUresult (*real_##name) parameters;                    \
  CUresult dapcuda_##name parameters {                   \
    CUresult result = real_##name arguments;             \
    if (!result) note(kernel);                           \
    return result;                                       \
  }
#define LAUNCH(name, ...) LAUNCH_FORM(name, __VA_ARGS__) LAUNCH_FORM(name##_ptsz, __VA_ARGS__)
#define SHAPE unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z, unsigned shared

LAUNCH(cuLaunchKernel, (word kernel, SHAPE, word stream, word values, word extra),
       (kernel, a, b, c, x, y, z, shared, stream, values, extra), kernel)
LAUNCH(cuLaunchCooperativeKernel, (word kernel, SHAPE, word stream, word values),
       (kernel, a, b, c, x, y, z, shared, stream, values), kernel)
LAUNCH(cuLaunchKernelEx, (word config, word kernel, word values, word extra),
       (config, kernel, values, extra), kernel)
LAUNCH(cuGraphLaunch, (word graph, word stream), (graph, stream), 0)

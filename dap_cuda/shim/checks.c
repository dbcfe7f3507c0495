// What the checks need of the driver's calls. It is loaded like shim.c, and only if one is on.
//
// The adapter may replace each module by one that has checks. While a kernel of such a module runs,
// the GPU can read where each array begins and ends. agent/checks_format.py describes that memory.
// After a change, run `python -m tests.unit.test_shim` to build checks.elf again.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uintptr_t word;
enum { SUCCESS = 0, NOT_READY = 600 };

#define MOST_ARRAYS 65536

typedef struct { word start, end, limit; uint32_t made, freed; } Array;
typedef struct { word count; Array arrays[]; } Pools;
typedef struct { uint32_t counts[8]; Array pooled[MOST_ARRAYS], whole[MOST_ARRAYS]; } Tables;
enum { MODULE = 1, KERNEL, STILL_RUNNING, NO_TABLES, PLACE, FAILED };
typedef struct { word kind, subject, detail, answer; } Question;

// The adapter sets these. `tables` is null unless bounds are checked.
Tables *tables;
// It has a breakpoint on this function.
void (*on_question)(Question *);
Pools *(*list_pools)(void);
// How many more times it may be asked where the host is, which takes it milliseconds.
long places_left;
word has_kernel_checks, is_suspended;

CUresult (*real_cuStreamQuery)(word stream);
CUresult (*real_cuStreamIsCapturing)(word stream, int *status);
CUresult (*real_cuThreadExchangeStreamCaptureMode)(int *mode);
CUresult (*real_cuPointerGetAttributes)(unsigned count, int *names, void **values, word address);
CUresult (*real_cuMemHostRegister_v2)(void *start, size_t size, unsigned flags);
CUresult (*real_cuDeviceGetAttribute)(int *value, int name, int device);
CUresult (*real_cuFuncGetName)(word *name, word kernel);
CUresult (*real_cuKernelGetName)(word *name, word kernel);

static word ask(word kind, word subject, word detail) {
  Question question = {kind, subject, detail, 0};
  on_question(&question);
  return question.answer;
}

static void sleep_briefly(void) {
  long number = 35 /* nanosleep */, time[2] = {0, 20000};
  __asm__ volatile("syscall" : "+a"(number) : "D"(time), "S"(0) : "rcx", "r11", "memory");
}

static void lock(bool *is_held) {
  while (__atomic_test_and_set(is_held, __ATOMIC_ACQUIRE)) sleep_briefly();
}

static void unlock(bool *is_held) { __atomic_clear(is_held, __ATOMIC_RELEASE); }

static void copy(void *to, const void *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

#define MEMORY_TYPE 2
#define DEVICE_POINTER 3

// It is 0 for an address that the driver does not know.
static word attribute_of(word address, int name) {
  word value = 0;
  void *values[] = {&value};
  real_cuPointerGetAttributes(1, &name, values, address);
  return value;
}

// The driver's allocations, in the order of their addresses. A few freed ones stay.

#define ALIGNMENT 512
// The addresses of a larger one may come back as anything, and until then an access faults anyway.
#define SMALL (1 << 20)
#define MOST_FREED 64

static Array allocations[MOST_ARRAYS];
static word allocation_count, freed_starts[MOST_FREED], freed_count;
static bool is_changing;

static uint32_t note_place(void) {
  bool may_ask = __atomic_sub_fetch(&places_left, 1, __ATOMIC_RELAXED) >= 0;
  return may_ask ? ask(PLACE, 0, 0) : UINT32_MAX;
}

// The first that begins at this address or after it.
static word position_of(word address) {
  word low = 0, high = allocation_count;
  while (low < high) {
    word middle = (low + high) / 2;
    if (allocations[middle].start < address) low = middle + 1; else high = middle;
  }
  return low;
}

static void drop(word at) {
  copy(&allocations[at], &allocations[at + 1], (--allocation_count - at) * sizeof(Array));
}

static Array *starting_at(word address) {
  word at = position_of(address);
  return at < allocation_count && allocations[at].start == address ? &allocations[at] : NULL;
}

static CUresult noted(CUresult result, word *address, size_t size) {
  if (result != SUCCESS || !tables || !size) return result;
  word start = *address, limit = start + (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  Array new = {start, start + size, limit, note_place(), 0};
  lock(&is_changing);
  word at = position_of(start);
  if (at && allocations[at - 1].end > start) drop(--at);
  while (at < allocation_count && allocations[at].start < new.end) drop(at);
  if (allocation_count < MOST_ARRAYS) {
    for (word i = allocation_count++; i > at; i--) allocations[i] = allocations[i - 1];
    allocations[at] = new;
  }
  unlock(&is_changing);
  return result;
}

// Before the free, as another thread may get the address at once. `place` is 0 to forget it.
static void note_free(word address, uint32_t place) {
  lock(&is_changing);
  Array *array = starting_at(address);
  if (array && !place) drop(array - allocations);
  if (array && place && !array->freed) {
    array->freed = place;
    if (array->end - array->start > SMALL) array->limit = array->start;
    word *oldest = &freed_starts[freed_count++ % MOST_FREED];
    if (*oldest != address && (array = starting_at(*oldest)) && array->freed)
      drop(array - allocations);
    *oldest = address;
  }
  unlock(&is_changing);
}

CUresult (*real_cuMemAlloc_v2)(word *address, size_t size);
CUresult dapcuda_cuMemAlloc_v2(word *address, size_t size) {
  return noted(real_cuMemAlloc_v2(address, size), address, size);
}

#define ALLOCATE(name)                                             \
  CUresult (*real_##name)(word *, size_t, word);                   \
  CUresult dapcuda_##name(word *address, size_t size, word more) { \
    return noted(real_##name(address, size, more), address, size); \
  }
ALLOCATE(cuMemAllocManaged)
ALLOCATE(cuMemAllocAsync)
ALLOCATE(cuMemAllocAsync_ptsz)

CUresult (*real_cuMemFree_v2)(word address);
CUresult dapcuda_cuMemFree_v2(word address) {
  if (tables && address) note_free(address, note_place());
  return real_cuMemFree_v2(address);
}

// Work on other streams, or a graph, may rightly use the memory after this call.
#define FREE_LATER(name)                               \
  CUresult (*real_##name)(word, word);                 \
  CUresult dapcuda_##name(word address, word stream) { \
    note_free(address, 0);                             \
    return real_##name(address, stream);               \
  }
FREE_LATER(cuMemFreeAsync)
FREE_LATER(cuMemFreeAsync_ptsz)

// Modules and their kernels.

#define MAJOR 75
#define MINOR 76
#define KNOWN_KERNELS 4096

// The address of a kernel that the adapter has been asked about, plus 1 if it has checks.
static word known[KNOWN_KERNELS];
static bool has_checked_module;

static word replacement_for(word image) {
  if (!has_kernel_checks) return 0;
  int major = 0, minor = 0;
  real_cuDeviceGetAttribute(&major, MAJOR, 0);
  real_cuDeviceGetAttribute(&minor, MINOR, 0);
  word new = ask(MODULE, image, 10 * major + minor);
  if (new) {
    has_checked_module = true;
    // One of its kernels may get the address of one that has been unloaded.
    for (unsigned i = 0; i < KNOWN_KERNELS; i++) __atomic_store_n(&known[i], 0, __ATOMIC_RELAXED);
  }
  return new;
}

#define LOAD(name, parameters, ...)                                               \
  CUresult (*real_##name) parameters;                                             \
  CUresult dapcuda_##name parameters {                                            \
    word new = replacement_for(image);                                            \
    if (new && real_##name(module, new, ##__VA_ARGS__) == SUCCESS) return SUCCESS; \
    if (new) ask(MODULE, 0, 0);                                                   \
    return real_##name(module, image, ##__VA_ARGS__);                             \
  }
LOAD(cuModuleLoadData, (word module, word image))
LOAD(cuModuleLoadDataEx, (word module, word image, word a, word b, word c), a, b, c)
LOAD(cuLibraryLoadData, (word module, word image, word a, word b, word c, word d, word e, word f),
     a, b, c, d, e, f)

static bool has_checks(word kernel) {
  word *entry = &known[(kernel * 0x9E3779B97F4A7C15 >> 32) % KNOWN_KERNELS], name = 0;
  word seen = __atomic_load_n(entry, __ATOMIC_RELAXED);
  if ((seen & ~1) == kernel) return seen & 1;
  // A launch takes either kind of handle.
  if (real_cuFuncGetName(&name, kernel) != SUCCESS) real_cuKernelGetName(&name, kernel);
  bool answer = name && ask(KERNEL, name, 0);
  __atomic_store_n(entry, kernel | answer, __ATOMIC_RELAXED);
  return answer;
}

// Launches. The tables are filled for one at a time, and are empty in between.

#define PER_THREAD_STREAM 2
#define RELAXED_CAPTURE 2
#define PORTABLE_AND_MAPPED 3
// About five seconds, not counting stops in the debugger.
#define MOST_POLLS 60000

static bool is_launching, has_given_up;

static void fill_tables(Pools *pools) {
  lock(&is_changing);
  for (unsigned i = 0; i < MOST_FREED; i++) {
    Array *array = starting_at(freed_starts[i]);
    if (array && array->freed && attribute_of(array->start, MEMORY_TYPE))
      drop(array - allocations);
  }
  copy(tables->whole, allocations, allocation_count * sizeof(Array));
  tables->counts[1] = allocation_count;
  unlock(&is_changing);
  if (pools) copy(tables->pooled, pools->arrays, pools->count * sizeof(Array));
  tables->counts[0] = pools ? pools->count : 0;
}

// `kernel` is 0 for a graph. Returns whether `end_launch` must follow.
static bool begin_launch(word kernel, word stream) {
  // An autotuner is timing builds that have no checks.
  if (is_suspended || !has_kernel_checks) return false;
  bool is_checked = kernel ? has_checks(kernel) : true;
  if (!tables || !(is_checked || has_checked_module)) return false;
  int is_capturing = 0, mode = RELAXED_CAPTURE;
  real_cuThreadExchangeStreamCaptureMode(&mode);
  // Each context must be able to read them, even while they are empty.
  if (attribute_of((word)tables, DEVICE_POINTER) != (word)tables) {
    real_cuMemHostRegister_v2(tables, sizeof(Tables), PORTABLE_AND_MAPPED);
    if (attribute_of((word)tables, DEVICE_POINTER) != (word)tables) ask(NO_TABLES, 0, 0);
  }
  real_cuThreadExchangeStreamCaptureMode(&mode);
  if (!is_checked || has_given_up) return false;
  if (real_cuStreamIsCapturing(stream, &is_capturing) != SUCCESS || is_capturing) return false;
  // Not under the lock, as it needs Python's.
  Pools *pools = list_pools ? list_pools() : NULL;
  lock(&is_launching);
  if (has_given_up) unlock(&is_launching); else fill_tables(pools);
  return !has_given_up;
}

static void end_launch(CUresult result, word stream) {
  int mode = RELAXED_CAPTURE;
  real_cuThreadExchangeStreamCaptureMode(&mode);
  unsigned polls = 0;
  for (; result == SUCCESS && polls < MOST_POLLS && real_cuStreamQuery(stream) == NOT_READY; polls++)
    sleep_briefly();
  real_cuThreadExchangeStreamCaptureMode(&mode);
  // It may be waiting for the host, and must never see tables that are being filled.
  if ((has_given_up = polls == MOST_POLLS)) ask(STILL_RUNNING, 0, 0);
  tables->counts[0] = tables->counts[1] = 0;
  unlock(&is_launching);
}

#define LAUNCH_FORM(name, parameters, arguments, kernel, sizes, stream, default_stream) \
  CUresult (*real_##name) parameters;                                            \
  CUresult dapcuda_##name parameters {                                           \
    word queue = (stream) ? (stream) : default_stream;                           \
    bool is_checked = begin_launch(kernel, queue);                               \
    CUresult result = real_##name arguments;                                     \
    if (is_checked) end_launch(result, queue);                                   \
    if (result != SUCCESS && kernel && !is_suspended) ask(FAILED, (word)sizes, result); \
    return result;                                                               \
  }
#define LAUNCH(name, ...)           \
  LAUNCH_FORM(name, __VA_ARGS__, 0) \
  LAUNCH_FORM(name##_ptsz, __VA_ARGS__, PER_THREAD_STREAM)
#define SHAPE unsigned a, unsigned b, unsigned c, unsigned x, unsigned y, unsigned z, unsigned shared
#define SIZES ((unsigned[]){a, b, c, x, y, z, shared})

typedef struct { unsigned shape[7]; word stream; } CUlaunchConfig;

LAUNCH(cuLaunchKernel, (word kernel, SHAPE, word stream, word values, word extra),
       (kernel, a, b, c, x, y, z, shared, stream, values, extra), kernel, SIZES, stream)
LAUNCH(cuLaunchCooperativeKernel, (word kernel, SHAPE, word stream, word values),
       (kernel, a, b, c, x, y, z, shared, stream, values), kernel, SIZES, stream)
LAUNCH(cuLaunchKernelEx, (CUlaunchConfig * config, word kernel, word values, word extra),
       (config, kernel, values, extra), kernel, config->shape, config->stream)
LAUNCH(cuGraphLaunch, (word graph, word stream), (graph, stream), 0, 0, stream)

// What following.c shares with the adapter. launches/shim_format.py has the same layouts.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef uintptr_t word;
enum { SUCCESS = 0, NOT_READY = 600 };

#define MOST_PARAMETERS 1024
#define PARAMETER_BYTES 32768
#define MOST_BUFFERS 1024
#define MOST_WATCHES 4
#define COMPARED_BYTES 32
#define MOST_RUNNING 32
#define MOST_RANGES 65536

// How far down this list the adapter wants to hear of kernels.
enum Reach { COMPILED = 1, PREBUILT, FOREIGN };
enum Order { HOLD = 1, KEEP = 2, RECORD = 4, ASK_READY = 16, ASK_ENDED = 32 };
enum Kind { BEFORE = 1, READY, ENDED, GRAPH, NOT_SWAPPED, CHANGED, NOT_RECORDED, STILL_RUNNING,
            GRAPH_RECORDS };
// Why a launch's inputs are not kept.
enum Refusal { NOT_ASKED = 1, BUSY, TOO_LARGE, TOO_MANY, ON_HOST, UNREADABLE };

typedef struct {
  // Where the program had the image, and our copy. A fat binary is not copied.
  word origin, image, size, reach;
  // From the adapter: the file of a build to run in its place, and the names of its variables.
  // Each name follows a letter: `v` or `c` if that build gets its value, `V` or `C` if not.
  const char *build, *variables;
  const char *loaded_build;
  word loaded, context;
} Module;

// Kernels of one name count together.
typedef struct Name { struct Name *next; word launches; char text[]; } Name;

typedef struct Handle {
  struct Handle *next;
  word value;
  Module *module;
  Name *name;
  // From the adapter: the next launch to ask about, or 0 for a kernel that it has not met.
  word ask_at, orders;
  // `parameters` is one more than their count, once that is known.
  word time_outs, is_kernel, parameters;
  // The function that was last found to have no `LAUNCH_VARIABLE`.
  word untold;
  // For one that a graph has: where its `LAUNCH_VARIABLE` is, and the next such kernel.
  word variable;
  struct Handle *next_in_graph;
} Handle;

typedef struct { unsigned shape[7]; word stream, attributes; unsigned attribute_count; } Config;

// An array ends at `end`, and its padding at `limit`. `variable` is its name, if it is a module's.
typedef struct { word start, end, limit; char *copy; const char *variable; } Buffer;

// The one that is being followed.
typedef struct {
  Handle *kernel;
  word number, orders, is_cooperative, is_swapped, refusal, refused_at, has_ended;
  // The adapter sets it to have the launch run again.
  word again;
  Config config;
  word parameter_count, parameter_bytes, buffer_count;
  struct { uint32_t offset, size; } layout[MOST_PARAMETERS];
  word parameters[PARAMETER_BYTES / 8];
  Buffer buffers[MOST_BUFFERS];
} Launch;

// With a name, it is for that kernel alone, and `start` counts from the pointer at `parameter`.
typedef struct {
  Name *name;
  word parameter, start, size, is_read;
  unsigned char old[COMPARED_BYTES], new[COMPARED_BYTES];
} Watch;

// A module that has a variable of this name and type gets it filled in before each launch.
#define LAUNCH_VARIABLE "dapcuda_launch"
typedef struct { word start, end; } Range;
typedef struct { word number, records; Range watched[MOST_WATCHES]; } InKernel;
// `records` points to this, with the rows after it. `used` counts those that did not fit too.
typedef struct { word used, capacity; } Records;
// This comes just before it.
typedef struct { word count, unused; Range ranges[MOST_RANGES]; } Readable;

typedef struct { word kind, subject, detail, device; } Question;
typedef struct { Handle *kernel; word number; } Running;
typedef struct { word start, end, limit; uint32_t made, freed; } Array;
typedef struct { word count; Array arrays[]; } Pools;

static word system_call(word number, word a, word b, word c, word d) {
  register word r10 __asm__("r10") = d, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

static void *map(word size) {
  word start = system_call(9 /* mmap */, 0, size, 3, 0x4022 /* private, anonymous, no reserve */);
  return start > -4096UL ? NULL : (void *)start;
}

static void unmap(void *start, word size) { system_call(11 /* munmap */, (word)start, size, 0, 0); }

static void sleep_briefly(void) {
  long time[2] = {0, 20000};
  system_call(35 /* nanosleep */, (word)time, 0, 0, 0);
}

static void copy(void *to, const void *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static size_t length_of(const volatile char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

static bool is_same(const void *first, const void *second, size_t size) {
  const volatile char *a = first, *b = second;
  while (size && a[size - 1] == b[size - 1]) size--;
  return !size;
}

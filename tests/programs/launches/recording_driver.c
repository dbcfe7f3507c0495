// The stand-in for the driver, with memory. Each launch prints what it has been told it may read,
// and writes `rows` if it is to record. Every module has the launch's variable.
#include <stdio.h>
#include <sys/mman.h>

#include "../fake_driver.c"

#define BASE 0x600000000000UL
#define READABLE_BYTES (16 * (1 + 65536))

char rows[4096];
word row_bytes;
static word sizes[16], count, told[10];

static int allocate(word* address, word size) {
  *address = BASE + (count << 32), sizes[count++] = size;
  return mmap((void*)*address, size, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED;
}

static int release(word address) { return sizes[(address - BASE) >> 32] = 0; }

static int range(word* start, word* size, word address) {
  word index = (address - BASE) >> 32;
  *start = BASE + (index << 32), *size = index < count ? sizes[index] : 0;
  return address - *start >= *size;
}

static int attributes(word number, int* names, word** values, word address) {
  word start, size;
  *values[0] = range(&start, &size, address) ? 0 : names[0] == 3 ? address : 2;
  return 0;
}

static int global(word* address, word* size, word module, char* name) {
  *address = (word)told, *size = sizeof told;
  return strcmp(name, "dapcuda_launch");
}

static int parameter(word function, word index, word* offset, word* size) {
  *offset = 0, *size = 8;
  return index > 0;
}

static int move(void* to, void* from, word size) { return !memcpy(to, from, size); }

static int launch(void) {
  word *records = (word*)told[1], *readable = (word*)(told[1] - READABLE_BYTES);
  if (capturing) return 0;
  printf("launch %lu:", told[0]);
  for (word i = 1; records && i <= readable[0]; i++)
    printf(" %lx+%lu", readable[2 * i] - BASE, readable[2 * i + 1] - readable[2 * i]);
  puts(records ? "" : " off"), fflush(stdout);
  if (records) memcpy((char*)(records + 2) + records[0], rows, row_bytes), records[0] += row_bytes;
  return 0;
}

__attribute__((constructor)) static void take_over(void) {
  slot_cuMemAlloc_v2 = slot_cuMemAllocAsync = allocate, slot_cuMemFree_v2 = release;
  slot_cuMemGetAddressRange_v2 = range, slot_cuPointerGetAttributes = attributes;
  slot_cuModuleGetGlobal_v2 = global, slot_cuFuncGetParamInfo = parameter;
  slot_cuMemcpyHtoDAsync_v2 = slot_cuMemcpyDtoHAsync_v2 = move;
  slot_cuLaunchKernel = slot_cuGraphLaunch = launch;
}

// NVRTC asks for one, for its cache.
API(cuGetExportTable, return 1)

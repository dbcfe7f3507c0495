// The stand-in for the driver, with memory. Every launch does what the kernel of scale.py does.
// With NO_HINTS in the environment, no address that is asked for is free.
#include <elf.h>
#include <sys/mman.h>

#include "../fake_driver.c"

#define BASE 0x600000000000UL
#define PAGE (2 << 20)

static word sizes[16], count, variable;

static word reserve(word at, word size) {
  return (word)mmap((void*)at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static int allocate(word* address, word size) {
  mprotect((void*)(*address = reserve(BASE + count * PAGE, PAGE)), PAGE, PROT_READ | PROT_WRITE);
  sizes[count++] = size;
  return 0;
}

static int range(word* start, word* size, word address) {
  word index = (address - BASE) / PAGE;
  if (index >= count) return 1;
  *start = BASE + index * PAGE, *size = sizes[index];
  return 0;
}

static int attributes(word number, int* names, word** values, word address) {
  if (names[0] == 2) *values[0] = (address - BASE) / PAGE < count ? 2 : 0;
  else *values[0] = address == registered ? address : 0;
  return 0;
}

static int is_in_module(char* name) {
  char* image = (char*)loaded;
  for (word at = 0; at < ((Elf64_Ehdr*)image)->e_shoff; at++)
    if (!image[at] && !strcmp(image + at + 1, name)) return 1;
  return 0;
}

static int global(word* address, word* size, word module, char* name) {
  if (strcmp(name, "factor") && !(strstr(name, "6factorE") && is_in_module(name))) return 500;
  *address = (word)&variable, *size = 4;
  return 0;
}

static int parameter(word function, word index, word* offset, word* size) {
  *offset = 8 * index, *size = index < 2 ? 8 : 4;
  return index > 2;
}

static int move(void* to, void* from, word size) { return !memcpy(to, from, size); }
static int fill(void* to, int value, word size) { return !memset(to, value, size); }

static int launch(word kernel, word a, word b, word c, word x, word y, word z, word shared,
                  word stream, void** values) {
  float **rows = *(float***)values[0], *out = *(float**)values[1], factor;
  memcpy(&factor, &variable, 4);
  for (int i = 0; i < *(int*)values[2]; i++) out[i] = (rows ? rows[0][i] : out[i]) * factor;
  return 0;
}

__attribute__((constructor)) static void take_over(void) {
  slot_cuMemAlloc_v2 = allocate, slot_cuMemGetAddressRange_v2 = range;
  slot_cuPointerGetAttributes = attributes, slot_cuModuleGetGlobal_v2 = global;
  slot_cuFuncGetParamInfo = parameter, slot_cuLaunchKernel = launch;
  slot_cuMemcpyHtoD_v2 = slot_cuMemcpyDtoH_v2 = move, slot_cuMemsetD8_v2 = fill;
  slot_cuMemcpyHtoDAsync_v2 = slot_cuMemcpyDtoHAsync_v2 = slot_cuMemcpyDtoDAsync_v2 = move;
}

API(cuDeviceGet, ) API(cuCtxSynchronize, )
// NVRTC asks for one, for its cache.
API(cuGetExportTable, return 1)
API(cuGetErrorName, ) API(cuDriverGetVersion, *(int*)a = atoi(getenv("DRIVER_VERSION") ?: "13000"))
API(cuMemGetAllocationGranularity, *(word*)a = PAGE)
API(cuMemAddressReserve, *(word*)a = reserve(getenv("NO_HINTS") || d % (32 << 20) ? 0 : d, b))
API(cuMemAddressFree, munmap((void*)a, b))
API(cuMemCreate, ) API(cuMemMap, )
API(cuMemSetAccess, return mprotect((void*)a, b, PROT_READ | PROT_WRITE))

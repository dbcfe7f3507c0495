#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int total;
struct { int first, second; char rest[64]; } record;

void add(int amount) {
  int scratch = 0;
  scratch += amount;                                 // @scratch
  total += scratch;                                  // @add
}

void reuse_the_stack(void) {
  volatile char filler[256];
  memset((char *)filler, 1, sizeof filler);
}

void at_exit(void) { reuse_the_stack(); }

int main(void) {
  atexit(at_exit);
  // As the CUDA driver does, reserve address space that the host can read only as zeros.
  unsigned char *page = mmap(0, 8 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  unsigned char *reserved = page + 4096, *far = page + (4 << 20);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
  mprotect(far, 4096, PROT_READ | PROT_WRITE);
  for (int i = 0; i < 4096; i++) page[i] = i;
  for (int i = 1; i <= 4; i++) add(i);               // @ready
  reuse_the_stack();
  *(long *)&record = 0x200000001;
  printf("%d %d %d\n", total, page[1], page[4095]);  // @report
  return reserved == far;
}

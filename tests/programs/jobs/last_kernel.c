// As last_kernel.cu, on the stand-in for the driver. argv[2] is the dump of its fault, if it has one.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

int cuInit(int), cuDevicePrimaryCtxRetain(void**, long), cuDevicePrimaryCtxReset_v2(long);
int cuCtxDestroy_v2(void*);
extern char* late_dump;
static void* context;

static void* work(void* dump) {
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  late_dump = dump;
  printf("launched\n");
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t thread;
  if (strcmp(argv[1], "thread")) work(argv[2]);
  else pthread_create(&thread, NULL, work, argv[2]), pthread_join(thread, NULL);
  if (!strcmp(argv[1], "reset")) return cuDevicePrimaryCtxReset_v2(0);
  if (!strcmp(argv[1], "destroy")) return cuCtxDestroy_v2(context);
}

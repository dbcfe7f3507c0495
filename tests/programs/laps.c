// Runs the same sums for argv[1] laps, in two threads. Tests find lines by their "@" markers.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

long laps;

long square(long value) {
  long result = value * value;         // @square
  return result;
}

void *run(void *name) {
  for (long lap = 0; lap < laps; lap++) {
    long squared = square(lap);        // @call
    printf("%s\n", (char *)name);      // @known
    usleep(squared < 0 ? 0 : 2000);    // @nap
  }
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t second;
  laps = atol(argv[1]);
  pthread_create(&second, NULL, run, "second");
  run("first");
  return pthread_join(second, NULL);   // @end
}

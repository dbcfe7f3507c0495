// One scenario for each argv[1]. Tests find lines by their "@" markers.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct point { int x; double y; };
struct shape { struct point corners[2]; struct shape *next; char label[16]; };

int big[100000];
volatile int keep_going = 1;
pthread_barrier_t barrier;

int square(int value) {
  int result = value * value;                        // @square
  return result;
}

int forever(void) {
  while (keep_going) usleep(1000);
  return 0;
}

int descend(int depth) {
  int mine = depth * 10;
  if (depth == 0) return 0;                          // @descend
  return descend(depth - 1) + mine;
}

int loop(void) {
  int total = 0;                                     // @loop_start
  // @comment
  for (int i = 0; i < 10; i++) {
    total += square(i);                              // @loop
  }
  printf("total %d\n", total);                       // @loop_done
  return total == 285 ? 0 : 9;
}

int data(void) {
  struct shape tail = {{{5, 0.5}, {6, 1.5}}, NULL, "tail"};
  struct shape head = {{{1, 2.5}, {3, 4.5}}, &tail, "h\xc3\xa9 \"q\""};
  int *wild = (int *)16;
  int shadow = 1;
  for (int i = 0; i < 100000; i++) big[i] = i * 2;
  {
    int shadow = 2;
    printf("%d %d %p\n", shadow, head.corners[1].x, (void *)wild);  // @data
  }
  return shadow - 1;
}

void *worker(void *argument) {
  long id = (long)argument;
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);                    // @parked
  return (void *)(long)square(id);                   // @worker_end
}

int threads(void) {
  pthread_t workers[3];
  pthread_barrier_init(&barrier, NULL, 4);
  for (long id = 0; id < 3; id++) pthread_create(&workers[id], NULL, worker, (void *)(id + 100));
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);                    // @threads_ready
  for (int id = 0; id < 3; id++) pthread_join(workers[id], NULL);  // @join
  return 0;                                          // @joined
}

int echo(int argc, char **argv) {
  for (int i = 2; i < argc; i++) printf("[%s]", argv[i]);
  fputs("to stderr\r\n", stderr);
  for (int c; (c = getchar()) != EOF;) putchar(c);
  return 0;
}

int spin(void) {
  long turns = 0;
  puts("spinning");
  fflush(stdout);
  while (keep_going) {
    turns++;                                         // @spin
    usleep(1000);
  }
  return 0;
}

int waits_for_sigint(int is_waiting) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGINT);
  sigprocmask(SIG_BLOCK, &only, NULL);
  int taken;
  if (is_waiting) return sigwait(&only, &taken) + 1;
  spin();
  sigpending(&only);
  return sigismember(&only, SIGINT);
}

void wake(int number) { keep_going = 0; }

int wakes(void) {
  signal(SIGUSR1, wake);
  spin();
  return square(0) + !dlopen("libm.so.6", RTLD_NOW);
}

int floods(long megabytes) {
  static char line[1000];
  memset(line, 'x', sizeof line - 1);
  for (long i = 0; i < megabytes * 1000; i++) puts(line);
  puts("the end");
  return 0;                                          // @flooded
}

int forks(void) {
  int status, failures = 0;
  for (int i = 0; i < 3; i++) {
    if (fork() == 0) _exit(square(i) != i * i || !dlopen("libm.so.6", RTLD_NOW));  // @fork
    failures += wait(&status) < 0 || status;           // @reap
  }
  return failures + square(0);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "loop";    // @main
  if (!strcmp(mode, "data")) return data();
  if (!strcmp(mode, "threads")) return threads();
  if (!strcmp(mode, "echo")) return echo(argc, argv);
  if (!strcmp(mode, "spin")) return spin();
  if (!strcmp(mode, "masked")) return waits_for_sigint(0);
  if (!strcmp(mode, "sigwait")) return waits_for_sigint(1);
  if (!strcmp(mode, "wakes")) return wakes();
  if (!strcmp(mode, "floods")) return floods(atol(argv[2]));
  if (!strcmp(mode, "forks")) return forks();
  if (!strcmp(mode, "naps")) sleep(600);             // @nap
  if (!strcmp(mode, "deep")) return descend(atoi(argv[2])) < 0;
  if (!strcmp(mode, "exit")) return atoi(argv[2]);
  if (!strcmp(mode, "crash")) *(volatile int *)0 = 1;  // @crash
  if (!strcmp(mode, "family")) return fork() ? spin() : forever();
  return loop();
}
// @past_the_end

// Launches through the stand-in for the driver, and is refused.
extern "C" {
extern int refusal;
int cuInit(int);
int cuLaunchKernel(long*, int, int, int, int, int, int, int, long, long, long);
}

void fill() {
  long polls = 0;
  cuLaunchKernel(&polls, 1, 1, 1, 32, 32, 2, 0, 0, 0, 0);
}

// Does what nvcc does with a launch.
#define LAUNCH(...) fill()

int main(int count, char**) {
  cuInit(0);
  refusal = 1;
  for (int turn = 0; turn < 2 && count == 1; turn++) {
    LAUNCH(fill<<<1, dim3(32, 32, 2)>>>());  // @here
  }
  fill();
}

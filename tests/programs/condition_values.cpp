// For the host and the GPU, with the same variables at the same statement.
#define LIMIT (1 << 2)
#define HALF 0.5f
enum Mode { OFF, ON };
struct Values { double d; float v, w; int i, j; unsigned u; short s; };

#ifndef __CUDACC__
#define __global__
#endif

extern "C" __global__ void run(const Values* given, float* x, int* order) {
  double d = given->d;
  float v = given->v, w = given->w;
  int i = given->i, j = given->j;
  unsigned u = given->u;
  short s = given->s;
  Mode mode = s ? ON : OFF;
  float table[3][4];
  for (int k = 0; k < 12; k++) table[k / 4][k % 4] = k - 2.5f;
  order[3] = 1;
  if (i >= 0 && i < 4) x[4] = x[order[i]] + d + v + w + j + u + s + mode;  // @statement
}

#ifndef __CUDACC__
#include <cstdio>
int main(int, char** arguments) {
  FILE* file = fopen(arguments[1], "rb");
  Values values;
  float x[5];
  int order[4];
  while (fread(&values, sizeof values, 1, file) && fread(x, sizeof x, 1, file) &&
         fread(order, sizeof order, 1, file))
    run(&values, x, order);
}
#endif

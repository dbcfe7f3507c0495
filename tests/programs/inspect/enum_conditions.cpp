#include "enums.h"

template <class T> int visit(T limit, int n) {
  return n + limit;  // @visit
}

int main() {
  int sum = 0;
  for (int n = -2; n < 3; n++) sum += visit(COUNT, n) + visit(U1, n) + visit(L1, n);
  Hidden hidden = Hidden1;
  Plain plain = COUNT;
  for (int n = 3; n > -3; n--)
    sum += hidden + plain;  // @loop
  return 0;
}

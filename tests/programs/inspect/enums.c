// In C, an enumerator is an int, and a variable of its type is unsigned.
enum Plain { FIRST, COUNT };

int main(void) {
  enum Plain plain = COUNT;
  double seen[] = {COUNT - 2, plain - 2, -1 < COUNT, -1 < plain};
  return 0;  // @seen
}

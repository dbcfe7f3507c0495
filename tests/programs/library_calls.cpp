#include <string>
#include <vector>

int twice(int value) {
  return 2 * value;                                       // @twice
}

int main() {
  std::vector<int> counts = {3, 4};
  int total = twice(counts.front());                      // @mixed
  counts.push_back(total);                                // @library
  return counts.size() - 3;                               // @last
}

#include <cstdint>
#include <vector>

namespace mine {
struct Half { int left, right; };
template <class T> struct vector { std::vector<T> cache, items; };
}
struct Shape { int x = 1; virtual int area() { return 0; } };
struct Named { int id = 4; };
struct Circle : Named, Shape { int x = 2, radius = 3; };
struct Point { int x, y; unsigned flag : 3; };
using Points = std::vector<Point>;

int look(const Points& points, int*& numbers, Shape& shape, Shape* pointer) {
  mine::Half half = {15360, 7};
  mine::vector<int> lists = {{9}, {1, 2, 3}};
  uint8_t bytes[4] = {1, 2, 200, 0};
  int rows[2][3] = {{1, 2, 3}, {4, 5, 6}};
  Circle own;
  return own.id + half.left + lists.items[0] + bytes[0] + rows[0][0];  // @look
}

int main() {
  int numbers[] = {5, 6, 7}, *first = numbers;
  Circle circle;
  return look({{1, 2}, {3, 4}}, first, circle, &circle) == 0;
}

// The standard library's containers and owners.
#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

struct Point { int x; float y; };
struct Link { int n; std::unique_ptr<Link> next; };
struct alignas(32) Wide { int n; };
struct Closer { int handle; void operator()(int* p) const { delete p; } };

int main() {
  std::map<int, float> map = {{3, 1.5f}, {-1, 2}, {7, 0}}, no_map, long_map;
  std::map<std::string, std::vector<int>> named = {{"b", {1, 2}}, {"a", {}}};
  std::multimap<char, int> repeated = {{'k', 1}, {'k', 2}};
  std::unordered_map<long, Point> points = {{5, {1, 2.5f}}};
  std::set<int> set = {9, 4, 6};
  std::unordered_set<std::string> words = {"one"};
  std::list<double> list = {0.5, 1.5};
  std::list<Wide> aligned = {{1}, {2}};
  std::deque<int> deque;
  for (int i = 0; i < 1200; i++) long_map[i] = i / 2.f;
  for (int i = 0; i < 150; i++) deque.push_back(i), deque.push_front(-i);
  auto unique = std::make_unique<Point>(Point{3, 4});
  std::unique_ptr<int> null;
  std::unique_ptr<int, Closer> closed(new int(8), Closer{2});
  std::unique_ptr<short[]> shorts(new short[3]{5, 6, 7});
  auto chain = std::make_unique<Link>(Link{1, std::make_unique<Link>(Link{2, nullptr})});
  auto shared = std::make_shared<std::vector<int>>(3, 7), sharer = shared;
  std::weak_ptr<int> expired = std::make_shared<int>(1);
  std::optional<Point> some = Point{5, 6};
  std::optional<std::string> none;
  std::pair<int, std::string> pair = {1, "two"};
  std::tuple<int, std::tuple<bool, double>, std::string> tuple = {1, {true, 2.5}, "three"};
  std::string_view view = std::string_view("a longer text").substr(2, 6);
  std::vector<int> numbers = {10, 20, 30, 40};
  std::span<int> span(numbers.data() + 1, 2);
  std::atomic<int> atomic = 4;
  for (int turn = 0; turn < 4; turn++)
    atomic += turn;  // @turn
  return 0;
}

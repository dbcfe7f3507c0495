// Everyday C++ that must not be mistaken for a class's conversion, or for an unset local.
#define EACH(i, n) for (int i = 0; i < n; i++)

enum class Colour : char { red, green = 5 };
struct Base { int n = 3; };
struct Tag { int weight = 4; };
struct Derived : Base, Tag {
  bool operator<(const Derived& other) const { return n < other.n; }
};

void fill(int value, int* out) {
  *out = value;
}  // @filled

template <typename F> int apply(F function) { return function(21); }

int main() {
  Colour colour = Colour::green;
  Derived whole;
  Tag tag = {9};
  int out;
  fill(whole < whole ? 0 : 7,
       &out);
  EACH(late, 1) {
    out += late;  // @in_macro
  }
  int late = apply([](int late) { return late * 2; });  // @in_lambda
  return late + out + tag.weight + int(colour);
}

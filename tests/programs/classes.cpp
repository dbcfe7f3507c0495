struct Base { protected: int hidden = 1; public: int shared = 2; };
struct Derived : Base {
  int shared = 3;
  union { int whole = 65; char letter; };
  int operator[](int index) const { return index * 7; }
};

int main() {
  Derived object;
  Derived& alias = object;
  return alias[0];  // @classes
}

// Enums that the debug information does not tell apart. Each has an enumerator that is 1.
#include <stdint.h>

typedef unsigned word;
using Tag = word;
#define DECLARE(name, ...) enum name __VA_ARGS__ { name##0, name##1 }
#define LISTED(X) X(M0) X(M1)
#define ITEM(name) name,

enum Plain { FIRST, COUNT };
enum Unsigned : unsigned { U0, U1 };
enum Word  // enum Word {
    : uint32_t { W0, W1 };
enum Aliased : Tag { A0, A1 };
enum Int : int { I0, I1 };
enum Long : long { L0, L1 };
enum Size : unsigned long { S0, S1, ALL = ~0ul };
enum Byte : uint8_t { B0, B1, B200 = 200 };
enum Tiny : int8_t { Y0, Y1 };
enum Big { G0, G1, TOP = 0x80000000 };
enum Huge { H0, H1, BEYOND = 0x100000000 };
enum Wide : uint64_t { D0, D1, FAR = 0x100000000 };
enum Negative { MINUS = -1, N1 = 1 };
enum Listed : unsigned { LISTED(ITEM) };
typedef enum : unsigned { T0, T1 } Typed;
typedef enum { P0, P1 } PlainTyped;
enum class Scoped { zero, one };
namespace a { enum Same { OFF, ON }; }
namespace b { enum Same : unsigned { OFF, ON }; }
template <class T, int N> struct Holder { enum Kind : T { K0, K1 }; };
DECLARE(Hidden, : unsigned);

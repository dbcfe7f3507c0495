"""Compiles a `record:` logpoint into a kernel, as code that writes a row before its statement.

`agent/record_format.py` has the rows' layout. A step passes over the code as it does over a guard.
`ptx/reads.py` then keeps its expressions from faulting.
"""

import re
from dataclasses import dataclass

from dap_cuda.agent.record_format import (
    HEADER,
    LAUNCH_BYTES,
    LAUNCH_VARIABLE,
    ROW,
    TYPES,
    UNREAD_SHIFT,
)
from dap_cuda.gdb.varobjs import HIDDEN_PREFIX
from dap_cuda.jit.guards import before_statement, device_statement_at
from dap_cuda.ptx.reads import BEGIN, END
from dap_cuda.sources.compiled_lines import TEST
from dap_cuda.sources.naming import NAME_PREFIX
from dap_cuda.sources.statements import Statement

_WORD = "unsigned long long"
_KIND = f"{HIDDEN_PREFIX}_kind"
_NO_STATEMENT = re.compile(r"(\s*)(?:for\b|\}\s*(?://.*)?$)")
# For a logpoint's expressions, in the place of `$launch`.
LAUNCH_NUMBER = f"{HIDDEN_PREFIX}_number"
_HOLDS = f"{HIDDEN_PREFIX}_holds"


def _code(dtype: str) -> int:
    return TYPES.index(dtype)


# A value is cast to `Number`, whose `Bits` are moved up by `shift`. A class has no `code`, unless
# it is as small as the libraries' narrow floats are.
PREAMBLE = f"""\
#line 1 "{NAME_PREFIX}preamble"
__device__ {_WORD} {LAUNCH_VARIABLE}[{LAUNCH_BYTES // 8}];
struct __half;
struct __nv_bfloat16;
template <class T> __device__ T {_KIND}_copy(T);
template <int size> struct {_KIND}_bits {{ typedef {_WORD} Bits; enum {{ rank = 3 }}; }};
template <> struct {_KIND}_bits<4> {{ typedef unsigned Bits; enum {{ rank = 2 }}; }};
template <> struct {_KIND}_bits<2> {{ typedef unsigned short Bits; enum {{ rank = 1 }}; }};
template <> struct {_KIND}_bits<1> {{ typedef unsigned char Bits; enum {{ rank = 0 }}; }};
template <class T, int size, int type, int by = 0> struct {_KIND}_of : {_KIND}_bits<size> {{
  typedef T Number;
  enum {{ code = size <= 8 ? type : 0, shift = by }};
}};
template <class T, bool = __is_enum(T), bool = __is_class(T) || __is_union(T)>
struct {_KIND} : {_KIND}_of<T, sizeof(T), {_KIND}_bits<sizeof(T)>::rank + (
  (T)0.5 == 0.5 ? {_code("float16") - 1} : (T)-1 < (T)1 ? {_code("int8")} : {_code("uint8")})> {{}};
template <class T> struct {_KIND}<T, true, false> : {_KIND}<__underlying_type(T)> {{}};
template <class T> struct {_KIND}<T, false, true>
  : {_KIND}_of<float, 4, sizeof(T) <= 2 ? {_code("float32")} : 0> {{}};
template <class T> struct {_KIND}<T*, false, false> : {_KIND}<{_WORD}> {{}};
template <> struct {_KIND}<bool, false, false> : {_KIND}_of<bool, 1, {_code("bool")}> {{}};
template <> struct {_KIND}<__half, false, true> : {_KIND}_of<__half, 2, {_code("float16")}> {{}};
template <> struct {_KIND}<__nv_bfloat16, false, true>
  : {_KIND}_of<__nv_bfloat16, 2, {_code("float32")}, 16> {{}};
"""


@dataclass(frozen=True)
class Logpoint:
    """As it applies to one compiled line. Its texts are C++."""

    site: int
    line: int
    condition: str
    expressions: tuple[str, ...]


@dataclass(frozen=True)
class Recorder:
    logpoint: Logpoint
    # The name of the text that it is in.
    program: str
    statement: Statement

    def insertion(self, most_values: int) -> tuple[int, str]:
        """`most_values` is that of any recorder in the build, as its rows have one size."""
        logpoint, line = self.logpoint, self.statement.line
        names = [f"{HIDDEN_PREFIX}_r{at}" for at in range(len(logpoint.expressions))]
        lines = [
            f"if ({LAUNCH_VARIABLE}[1]) {{ const long long {LAUNCH_NUMBER} = {LAUNCH_VARIABLE}[0]; "
            f"(void){LAUNCH_NUMBER}; bool {_HOLDS} = false;",
            _if_readable(_HOLDS, f"if ({logpoint.condition}) {_HOLDS} = true;"),
            f"if ({_HOLDS}) {{",
            *map(_bits_of, names, logpoint.expressions),
            _writing(logpoint.site, names, ROW.size + 8 * most_values) + " } }",
        ]
        code = "".join(f"#line {TEST + line}\n{each}\n" for each in lines)
        code = before_statement(self.statement, code, f"{logpoint.site}_{logpoint.line}")
        return self.statement.start, f"\n{code}#line {line}\n"


def place_for(text: str, line: int) -> Statement | None:
    """As for a guard, but also before a `for`, and at the end of a block."""
    lines = text.split("\n")
    if found := _NO_STATEMENT.match(lines[line - 1] if 0 < line <= len(lines) else ""):
        lines[line - 1] = f"{found[1]}f();{lines[line - 1]}"
    return device_statement_at("\n".join(lines), line)


def _if_readable(name: str, code: str) -> str:
    """`NAME_read` is 0 afterwards if the code was given up."""
    return (
        f'unsigned {name}_read; asm volatile("mov.u32 %0, {BEGIN};" : "=r"({name}_read)); '
        f"if ({name}_read) {{ {code} }} "
        f'asm volatile("{{ .reg .b32 dapcuda_end; mov.u32 dapcuda_end, {END}; }}" ::: "memory");'
    )


def _bits_of(name: str, expression: str) -> str:
    kind = f"{name}_kind"
    reading = (
        f"auto {name}_value = ({expression}); "
        f"auto {name}_number = (typename {kind}::Number){name}_value; "
        f"{name} = ({_WORD})*(typename {kind}::Bits*)&{name}_number << (int){kind}::shift;"
    )
    return (
        f"typedef {_KIND}<decltype({_KIND}_copy(({expression})))> {kind}; "
        f'static_assert({kind}::code != 0, "it is no number of up to 8 bytes, bool or pointer"); '
        f"{_WORD} {name} = 0; {_if_readable(name, reading)}"
    )


def _writing(site: int, names: list[str], size: int) -> str:
    """The launch's number goes last, so that a stop in between shows no row that is half made."""
    at, end, room, word, fits = (f"dapcuda_{each}" for each in ("row", "end", "room", "w", "fits"))

    def store(type: str, offset: int, value: object) -> str:
        return f"@{fits} st.global.{type} [{at}+{HEADER.size + offset}], {value};"

    indices = [f"%%{index}.{axis}" for index in ("ctaid", "tid") for axis in "xyz"]
    code = [
        f".reg .pred {fits}; .reg .b64 {at}, {end}, {room}; .reg .b32 {word};",
        f"atom.global.add.u64 {at}, [%0], {size}; add.u64 {end}, {at}, {size};",
        f"ld.global.u64 {room}, [%0+8]; setp.le.u64 {fits}, {end}, {room};",
        f"add.u64 {at}, {at}, %0;",
        *(store("u64", ROW.size + 8 * n, f"%{4 + n}") for n in range(len(names))),
        *(
            f"mov.u32 {word}, {each}; {store('u32', 16 + 4 * n, word)}"
            for n, each in enumerate(indices)
        ),
        *(store("u32", offset, each) for offset, each in [(0, site), (4, "%3"), (12, "%2")]),
        store("u32", 8, "%1"),
    ]
    types = " | ".join(f"(unsigned){each}_kind::code << {4 * n}" for n, each in enumerate(names))
    given = [f'"l"({LAUNCH_VARIABLE}[1])', f'"r"((unsigned){LAUNCH_VARIABLE}[0])', f'"r"({types})']
    unread = (f"(unsigned)!{each}_read << {UNREAD_SHIFT + n}" for n, each in enumerate(names))
    given += [f'"r"({size} | {" | ".join(unread)})', *(f'"l"({each})' for each in names)]
    return f'asm volatile("{{ {" ".join(code)} }}" :: {", ".join(given)});'

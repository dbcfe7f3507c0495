"""One kernel in each form of string. At each marked line, `v` is `threadIdx.x` plus its number."""

import string
import sys
import textwrap
from pathlib import Path

import jinja2
from launcher import run
from parts import HELPER

RAW = r"""
extern "C" __global__ void raw(int* y) {
  int v = threadIdx.x + 100;
  y[threadIdx.x] = v;  // @raw
  y[threadIdx.x] += v + '\n';
}
"""
ESCAPED = """extern "C" __global__ void escaped(int* y) {\n  int v = threadIdx.x + 200;
  y[threadIdx.x] = v;  // @escaped\n  y[threadIdx.x] += v + '\\n';
}"""
CONTINUED = """\
extern "C" __global__ void continued(int* y) {
  int v = threadIdx.x + \
300;
  y[threadIdx.x] = v;  // @continued
  y[threadIdx.x] += v;
}"""
ADJACENT = (
    'extern "C" __global__ void adjacent(int* y) {\n'
    "  int v = threadIdx.x + 400;\n"
    "  y[threadIdx.x] = v;\n"  # @adjacent
    "  y[threadIdx.x] += v;\n"
    "}"
)
IMPORTING = """
extern "C" __global__ void importing(int* y) {
  y[threadIdx.x] = helper(threadIdx.x + 600);
}
"""
PERCENT = """
extern "C" __global__ void percent(int* y) {
  %s v = threadIdx.x %% 32 + %d;
  y[threadIdx.x] = v;  // @percent
  y[threadIdx.x] += v;
}
"""
FORMAT = """
extern "C" __global__ void formatted(int* y) {{
  {kind} v = threadIdx.x + {0};
  y[threadIdx.x] = v;  // @format
  y[threadIdx.x] += v;
}}
"""
TEMPLATE = string.Template("""
extern "C" __global__ void templated(int* y) {
  int v = threadIdx.x + $offset;
  ${steps}
  y[threadIdx.x] = v;  // @template
  y[threadIdx.x] += v;
}
""")
STEPS = """
y[threadIdx.x + 32] = 1;
y[threadIdx.x + 64] = v;  // @substituted
v += 100;
"""
JINJA = jinja2.Template("""
extern "C" __global__ void rendered(int* y) {
  int v = threadIdx.x;
  {% for step in steps %}
  v += {{ step }};
  {% endfor %}
  {% if not steps %}
  v = -v;
  {% endif %}
  y[threadIdx.x] = v;  // @jinja
  y[threadIdx.x] += v;
}
""")
REPLACED = """
extern "C" __global__ void replaced(int* y) {
  KIND v = threadIdx.x + offset;
  y[threadIdx.x] = v;  // @replace
  y[threadIdx.x] += v;
}
"""
HEADER = """
#pragma once
__device__ int included(int v) {
  int doubled = v * 2;
  return doubled - v;  // @header
}
"""
INCLUDING = """
#include "included.h"
extern "C" __global__ void including(int* y) {
  y[threadIdx.x] = included(threadIdx.x + 1700);
}
"""
FAULTY = """
extern "C" __global__ void faulty(int* y) {
  y[(threadIdx.x + 1) * (1L << %d)] = helper(y[0]);  // @fault
  __syncthreads();
  for (int k = 0; k < 1000000; k++) atomicAdd(y, k);
}
"""
MACRO = """
#define SQUARE(T) __device__ T square(T a) { return a * a; }
SQUARE(float)
__device__ float cube(float a) { return a * a * a; }  // @one_line
extern "C" __global__ void powers(int* y) {
  y[0] = square(threadIdx.x + 100);  // @square
  y[1] = cube(threadIdx.x + 200);
}
"""


def added(offset):
    return (
        'extern "C" __global__ void added(int* y) {\n  int v = threadIdx.x + '
        + str(offset)
        + ";\n  y[threadIdx.x] = v;"  # @added
        + "\n  y[threadIdx.x] += v;\n}"
    )


def with_fields(kind, offset):
    return f"""
    extern "C" __global__ void fields(int* y) {{
      {kind} v = threadIdx.x + {offset};
      y[threadIdx.x] = v;  // @f_string
      y[threadIdx.x] += v;
    }}
    """


def dedented():
    return textwrap.dedent("""
        extern "C" __global__ void dedented(int* y) {
          int v = threadIdx.x + 1300;
          y[threadIdx.x] = v;  // @dedent
          y[threadIdx.x] += v;
        }
        """)


def appended(offset):
    lines = ['extern "C" __global__ void appended(int* y) {']
    lines.append(f"int v = threadIdx.x + {offset};")
    lines.append("y[threadIdx.x] = v;")  # @appended
    lines.append("y[threadIdx.x] += v;")
    lines.append("}")
    return "\n".join(lines)


def generated():
    words = [
        "extern",
        '"C"',
        "__glo bal__",
        "void",
        "made(int*",
        "y)",
        "{",
        "\nint",
        "v=threadIdx.x",
    ]
    steps = [f"\ny[threadIdx.x+{32 * n}]=v" for n in range(3)]
    return chr(59).join([" ".join(words).replace("o b", "ob"), *steps, "\n}"])


if sys.argv[1:] == ["all"]:
    for source in (RAW, ESCAPED, CONTINUED, ADJACENT, added(500), HELPER + IMPORTING):
        run(source)
    run(with_fields("int", 700))
    run(PERCENT % ("int", 800))
    run(FORMAT.format(900, kind="int"))
    run(TEMPLATE.substitute(offset=1000, steps=STEPS))
    run(JINJA.render(steps=[500, 700]))
    run(dedented())
    run(REPLACED.replace("KIND", "int").replace("offset", "1400"))
    run(appended(1500))
    run(Path(__file__).with_name("from_file.cu").read_text(), "-DOFFSET=1600")
    run(INCLUDING, headers={"included.h": HEADER})
elif sys.argv[1:] == ["variants"]:
    run(with_fields("int", 7))
    run(with_fields("long", 8))
    for offset in (9, 10):
        run(Path(__file__).with_name("from_file.cu").read_text(), f"-DOFFSET={offset}")
elif sys.argv[1:] == ["generated"]:
    run(
        TEMPLATE.substitute(
            offset=1, steps="\n".join(f"y[{n}]{chr(61)}v{chr(59)}" for n in (40, 41))
        )
    )
    run(generated())
elif sys.argv[1:] == ["fault"]:
    run(HELPER + FAULTY % 34, "-lineinfo")
elif sys.argv[1:] == ["macro"]:
    run(MACRO)
elif sys.argv[1:] == ["broken"]:
    run(with_fields("unknown_type", 0))
elif sys.argv[1:] == ["registers"]:
    names = [f"a{n}" for n in range(120)]
    loads = "".join(f"int {name} = y[{n}];" for n, name in enumerate(names))
    run(TEMPLATE.substitute(offset=1, steps=f"{loads} v += {'+'.join(names)};"), threads=1024)

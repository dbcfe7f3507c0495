"""Arithmetic on enums, against what g++ and nvcc calculate."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data.enums import Enums, Reading
from dap_cuda.inspection.data.lowering import lower
from tests.data.programs import answer, read_array
from tests.support import PROGRAMS, Marked

IN_C, CONDITIONS = Marked("inspect/enums.c"), Marked("inspect/enum_conditions.cpp")
INCLUDE = f"-I{PROGRAMS / 'inspect'}"
TYPES = [
    *("Plain", "Unsigned", "Word", "Aliased", "Int", "Long", "Size", "Byte", "Tiny", "Big", "Huge"),
    *("Wide", "Negative", "Listed", "Typed", "PlainTyped", "a::Same", "b::Same"),
]
FORMS = ["{} - 2", "-1 >= {}", "-{}", "~{}", "-7 / ({} + 1)", "({} - 3) >> 1", "{} * -1L < 0"]
INDEXING = ["middle[{}]", "(middle + 1)[{}] + 1", "&middle[{}] - middle"]
# These hold a value that is not an enumerator's.
BEYOND = {"Int": -1, "Long": -1, "Tiny": -1, "Unsigned": 2**32 - 1, "Scoped": -1}
VARIABLES = {f"e{n}": (type, 1) for n, type in enumerate([*TYPES, "Hidden"])}
VARIABLES |= {f"b{n}": each for n, each in enumerate(BEYOND.items())}
HIDDEN = f"e{len(TYPES)}"
EXPRESSIONS = [
    *(form.format(f"e{n}") for n in range(len(TYPES)) for form in FORMS),
    *(form.format(f"b{n}") for n in range(4) for form in ("{} < 0", "{} == -1L", "{} + 0.5")),
    *(f"(long)b{n}" for n in range(len(BEYOND))),
    *(form.format(f"b{n}") for n in range(3) for form in INDEXING),
    *("-1 >= COUNT", "-1 >= U1", "ALL > 0", "B200 - 201", "e0 - e1 - 1", "e0 - e4 - 1"),
]
# It is not known how it was declared, but that makes no difference to these.
ANYHOW = [f"{HIDDEN} + 1", f"2 > {HIDDEN}", f"{HIDDEN} == 1", f"(int){HIDDEN} - 2"]


def kernel(folder, expressions):
    """Returns its file, and the line at which `seen` has the value of each expression."""
    lines = ['#include "enums.h"', "#ifndef __CUDACC__", "#define __global__", "#endif"]
    lines += [f"#define SET_{name} ({type}){value}" for name, (type, value) in VARIABLES.items()]
    lines += ["__global__ void run(double* seen) {"]
    lines += [f"  {type} {name} = SET_{name};" for name, (type, _) in VARIABLES.items()]
    lines += ["  int row[4] = {10, 20, 30, 40}, *middle = row + 2;"]
    lines += ["  Holder<unsigned, 2>::Kind held = Holder<unsigned, 2>::K1;"]
    lines += [f"  seen[{n}] = {each};" for n, each in enumerate(expressions)]
    line = len(lines) + 1
    lines += [f"  seen[999] = held + {' + '.join(f'(long){each}' for each in VARIABLES)};", "}"]
    lines += ["int main() {", "#ifdef __CUDACC__", "  double* seen; cudaMalloc(&seen, 8000);"]
    lines += ["  run<<<1, 1>>>(seen); cudaDeviceSynchronize();", "#else"]
    lines += ["  double seen[1000]; run(seen);", "#endif", "}"]
    (path := folder / "run.cu").write_text("\n".join(lines))
    return str(path), line


def number(text):
    return float({"true": "1", "false": "0"}.get(text, text))


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
async def test_an_enum_counts_as_in_the_program(dap, build, tmp_path, place):
    expressions = EXPRESSIONS + ANYHOW + ["held - 2"] * (place == "host")
    path, line = kernel(tmp_path, expressions)
    compiler, *flags = ("c++", "-xc++") if place == "host" else ("nvcc", "-G", "-arch=native")
    await dap.start({"program": build(compiler, path, "-g", "-w", INCLUDE, *flags)}, {path: [line]})
    await dap.halt()
    truths = await read_array(dap, f"seen@{len(expressions)}")
    found = {each: number(await dap.value(each)) for each in expressions}
    assert found == dict(zip(expressions, truths, strict=True))
    for each in (f"{HIDDEN} - 2", f"-1 < {HIDDEN}", f"seen[0] = {HIDDEN} - 2"):
        assert "Hidden counts as int or as unsigned int" in await answer(dap, each)
    assert await dap.value("seen[0]") == "-1"
    assert await dap.value("e0 == COUNT ? e1 : U0") == "U1"
    if place == "gpu":
        assert await dap.console("across e1 - 2") == "4294967295 in all 1"
        assert "Hidden counts as" in await dap.console(f"across {HIDDEN} - 2")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
async def test_what_nvcc_records_is_enough(tmp_path):
    """With no GPU: cuda-gdb reads the module, in which nvcc has left its own results."""
    types = {name: each for name, each in VARIABLES.items() if "::" not in each[0]}
    casts = {name: f"(({type}){value})" for name, (type, value) in types.items()}
    expressions = [
        re.sub(r"\b[eb]\d+\b", lambda name: casts[name[0]], each)
        for each in EXPRESSIONS
        if set(re.findall(r"\b[eb]\d+\b", each)) <= casts.keys() and "middle" not in each
    ]
    path, _ = kernel(tmp_path, [])
    with open(path, "a") as file:
        file.write(f"\n__device__ double truths[] = {{{', '.join(expressions)}}};\n")
        file.write("__device__ a::Same same_a; __device__ b::Same same_b;\n")
    module = tmp_path / "run.cubin"
    subprocess.run(["nvcc", "-G", "-w", "-cubin", INCLUDE, path, "-o", module], check=True)
    subprocess.run(["nvcc", "-w", "-ptx", INCLUDE, path], cwd=tmp_path, check=True)
    listed = re.search(r"truths\[\d+\] = \{(.*)\}", (tmp_path / "run.ptx").read_text())[1]
    data = bytes(map(int, listed.split(","))).ljust(8 * len(expressions), b"\0")
    gdb = Gdb(lambda *_: None)
    await gdb.start(find_debugger(), [], str(tmp_path), {})
    try:
        await gdb.configure()
        await gdb.load_program(str(module))
        await gdb.send("-gdb-set language c++")
        # With no GPU, a `long` would have 32 bits.
        await gdb.send("-gdb-set architecture i386:x86-64")
        await gdb.console("info types .")
        enums = Enums(gdb, lambda file: Path(file).read_text())

        async def evaluate(expression):
            reading = Reading(enums, path)
            text = await lower(gdb, Varobjs(gdb), True, expression, None, reading)
            assert not reading.unsure, expression
            return number(await gdb.evaluate(text))

        found = {each: await evaluate(each) for each in expressions}
        assert found == dict(zip(expressions, memoryview(data).cast("d"), strict=True))
        # nvcc mangles these types' names.
        assert [await evaluate(f"same_{each} - 1") for each in "ab"] == [-1, 2**32 - 1]
    finally:
        await gdb.close()


async def test_enums_in_c(dap, build):
    await dap.start({"program": build("cc", IN_C.path, "-g", "-w")}, {IN_C.path: [IN_C.seen]})
    await dap.halt()
    expressions = ("COUNT - 2", "plain - 2", "-1 < COUNT", "-1 < plain")
    truths = await read_array(dap, "seen")
    assert [number(await dap.value(each)) for each in expressions] == list(truths)


@pytest.fixture(scope="module")
def conditions(build):
    return build("c++", CONDITIONS.path, "-g", "-w")


async def test_a_host_condition_follows_the_type_in_each_instance(dap, conditions):
    wanted = {"line": CONDITIONS.visit, "condition": "n >= limit", "logMessage": "<{n} {limit}>"}
    await dap.start({"program": conditions}, {CONDITIONS.path: [wanted]})
    assert await dap.exit_code() == 0
    always = [f"{n} {limit}" for n in (1, 2) for limit in ("COUNT", "U1", "L1")]
    assert re.findall("<(.*?)>", dap.output("console")) == ["-2 U1", "-1 U1", *always]


async def test_a_host_condition_stops_the_program_only_once_in_vain(dap, conditions):
    wanted = {"line": CONDITIONS.loop, "condition": "n - plain < -2"}
    await dap.start({"program": conditions}, {CONDITIONS.path: [wanted]})
    await dap.halt()
    assert await dap.value("n") == "-2"
    assert "already hit 2 times" in await dap.console("-exec info breakpoints")


async def test_a_condition_with_an_effect_is_tested_once_at_each_hit(dap, conditions):
    wanted = {"line": CONDITIONS.loop, "condition": "++sum > 0 && n < plain"}
    await dap.start({"program": conditions}, {CONDITIONS.path: [wanted]})
    await dap.halt()
    # The loop before it has added 15, and each of three turns 2.
    assert [await dap.value(each) for each in ("n", "sum")] == ["0", str(15 + 3 * 2 + 4)]
    await dap.go()
    assert [await dap.value(each) for each in ("n", "sum")] == ["-1", str(15 + 4 * 2 + 5)]


async def test_a_condition_that_cannot_be_decided_stops_and_says_so(dap, conditions):
    wanted = {"line": CONDITIONS.loop, "condition": "n < hidden && n != 0"}
    await dap.start({"program": conditions}, {CONDITIONS.path: [wanted]})
    await dap.halt()
    assert await dap.value("n") == "-1"
    assert "Hidden counts as int or as unsigned int" in dap.output("console")

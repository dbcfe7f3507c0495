"""Expressions as the source has them, against what the program itself got for each."""

import importlib.metadata
import math
import re
from pathlib import Path

import pytest

from dap_cuda.gdb.expressions import TOKEN, arguments_at
from dap_cuda.inspection.data.device_methods import method
from tests.data.programs import FORMULAS, answer, dump_of, read_array
from tests.support import Marked, needs, python_config

DEFINED = Marked("inspect/defined.py")

# What the GPU gets for these may be off in the last digits.
INEXACT = re.compile(r"exp|log|pow|tan|erf|sin|rsqrt|divide")
# An option of the compiler's could have changed these.
UNKNOWN = {"WIDTH": "#if TILE > 8", "DEPTH": "#ifndef DEPTH"}


def seen_by(is_on_gpu):
    body = Path(FORMULAS.path).read_text().partition("small(x);")[2]
    tokens = TOKEN.findall(body if is_on_gpu else body.partition("#ifdef")[0])
    return [arguments_at(tokens, at + 1)[0][0] for at, e in enumerate(tokens) if e.strip() == "SEE"]


@pytest.fixture(scope="module")
def on_host(build):
    files = importlib.metadata.files("nvidia-cuda-runtime")
    headers = next(each for each in files if each.name == "cuda_fp8.h").locate().parent
    return build("c++", FORMULAS.path, "-g", "-w", f"-I{headers}", "-xc++")


@pytest.fixture(params=["host", "dump", pytest.param("live", marks=pytest.mark.gpu)])
async def stopped(request, dap, nvcc):
    dap.is_on_gpu = request.param != "host"
    if request.param == "dump":
        await dap.start(dump_of("formulas"))
    else:
        program = nvcc(FORMULAS) if dap.is_on_gpu else request.getfixturevalue("on_host")
        wanted = {"line": FORMULAS.seen} | ({} if dap.is_on_gpu else {"condition": "lane == 9"})
        await dap.start({"program": program}, {FORMULAS.path: [wanted]})
    assert await dap.halt() == FORMULAS.seen
    if dap.is_on_gpu:
        await dap.focus(block=[0], thread=[9])
    return dap


def is_same(text, number, is_inexact):
    text = {"true": "1", "false": "0"}.get(text, text)
    if not re.fullmatch(r"-?(?:[\d.e+-]+|inf|nan\(0x\w+\))", text):
        return False
    found = float(text.partition("(")[0])
    both_nan = math.isnan(found) and math.isnan(number)
    return both_nan or math.isclose(found, number, rel_tol=1e-6 if is_inexact else 1e-8)


async def test_an_expression_gives_what_the_program_got(stopped):
    dap = stopped
    expressions = seen_by(dap.is_on_gpu)
    truths = await read_array(dap, f"seen@{len(expressions)}")
    assert await dap.value("count") == str(len(expressions))
    answers = {each: await answer(dap, each) for each in expressions}
    for name, directive in UNKNOWN.items():
        assert directive in answers[name]
    # nvcc records no enum that only a template's argument has.
    skipped = {*UNKNOWN, *["MODE == Mode::Mean"] * dap.is_on_gpu}
    assert await dap.value("(int)MODE") == "4"
    assert not {
        each: (answers[each], truth)
        for each, truth in zip(expressions, truths, strict=True)
        if each not in skipped
        and not is_same(answers[each], truth, dap.is_on_gpu and INEXACT.search(each))
    }


async def test_what_cannot_be_known_is_refused(stopped):
    for expression, reason in {
        "UNSURE + 1": "depends on `#if __CUDACC_VER_BUILD__ % 2`",
        "LATE": 'No symbol "LATE"',
        "SQUARE(1, 2)": "takes 1 arguments, not 2",
        "sqrtf(count++)": "cannot assign",
        "sqrtf(missing)": 'No symbol "',
        "expf(*(float*)(data - data + 8))": "memory",
    }.items():
        assert reason in await answer(stopped, expression), expression
    assert await stopped.value("lane < 0 && expf(data[1ll << 40]) > 1") == "false"
    assert await stopped.value("isnan(odd) + TILE", context="hover") == "17"


async def test_what_was_asked_for_is_shown_whole(stopped):
    dap = stopped
    quarters = [f"{n / 4:g}" for n in range(1, 25)]
    assert await dap.value("data[0:12]") == f"size=12 {{{', '.join(quarters[:12])}}}"
    assert await dap.value("data@TILE") == f"size=16 {{{', '.join(quarters[:16])}}}"
    assert await dap.value("data@(2,3)") == "shape=(2, 3) {{0.25, 0.5, 0.75}, {1, 1.25, 1.5}}"
    assert await dap.value("data@(4,6)[1, 2:4]") == "size=2 {2.25, 2.5}"
    assert await dap.value("(data@(4,6))[1:3, 5]") == "size=2 {3, 4.5}"
    assert await dap.value("data@(4,6)[3][5]") == "6"
    # nvcc records only the types that the GPU's code uses.
    if not dap.is_on_gpu:
        assert (await dap.value("((float2*)data)[0:9]")).endswith("(3.75, 4), (4.25, 4.5)}")


async def test_each_thread_gets_its_own_value(dap, is_live, nvcc):
    if is_live:
        await dap.start({"program": nvcc(FORMULAS)}, {FORMULAS.path: [FORMULAS.seen]})
    else:
        await dap.start(dump_of("formulas"))
    await dap.halt()
    for expression, expected in {
        "sqrtf(min(lane % 32, 40) * (lane % 32))": "0…31",
        "isnan(x) || warp.thread_rank() == 9": "false in 31; lane 9: true",
        "quad.meta_group_rank() * 4 + quad.thread_rank()": "0…31",
        "lane % 32 < 2 ? 0 : fabsf(data[1ll << 40])": "0 in 2; lanes 2-31: Cannot access memory",
        "lane % BLOCK % 32 + TILE": "16…47",
    }.items():
        assert (await dap.console(f"across {expression}")).startswith(expected)


async def test_functions_and_groups_in_each_lane_of_a_block_of_8_by_5(stop_in):
    dap = await stop_in("memory")
    await dap.focus(thread=[0, 1])
    # As cuda-gdb prints the types that nvcc records.
    quad = "struct thread_block_tile<4u, thread_block_tile<32u, thread_block> > @local"
    eight = "struct thread_block_tile<8u, thread_block> @local"
    rank, size = (method("struct thread_block", "", each, []) for each in ("thread_rank", "size"))
    for expression, expected in {
        rank: "0…31",
        size: "40 in all 32",
        "{} * 4 + {}".format(
            *(method(quad, "", each, []) for each in ("meta_group_rank", "thread_rank"))
        ): "0…31",
        method(quad, "", "meta_group_size", []): "8 in all 32",
        method(eight, "", "meta_group_size", []): "5 in all 32",
        f"sqrtf({rank} * {rank})": "0…31",
        f"isnan(logf(min({rank}, 1u) - 0.5f))": "false in 31; lane 0: true",
        f"{rank} < 2 ? 0 : fabsf(*(@global float*)8)": "0 in 2; lanes 2-31: Cannot access memory",
    }.items():
        assert (await dap.console(f"across {expression}")).startswith(expected)


async def test_the_parameters_of_a_class_and_of_its_method(dap, is_live, nvcc):
    if is_live:
        await dap.start({"program": nvcc(FORMULAS)}, {FORMULAS.path: [FORMULAS.member]})
    else:
        await dap.start(dump_of("member"))
    assert await dap.halt() == FORMULAS.member
    expressions = ("N", "TWICE", "sizeof(T)", "items[N - 1]")
    assert [await dap.value(each) for each in expressions] == ["3", "true", "2", "3"]
    assert await dap.value("sizeof(T) * BLOCK", dap.stack[1]) == "256"


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("condition", "lanes"),
    [
        ("isnan(odd)", [9]),
        ("lane < TILE && fabsf(sqrtf(x) - 1.1f) < 0.12f", [3, 4]),
        ("__half2float(h * h) == 1 || lane == BLOCK / 32", [2, 11]),
    ],
)
async def test_conditions_and_logpoints(request, dap, nvcc, place, condition, lanes):
    program = nvcc(FORMULAS) if place == "gpu" else request.getfixturevalue("on_host")
    condition = f"blockIdx.x == 1 && ({condition})" if place == "gpu" else condition
    wanted = {
        "line": FORMULAS.seen,
        "condition": condition,
        "logMessage": "<{max(lane, 0)} {SCALED}>",
    }
    await dap.start({"program": program}, {FORMULAS.path: [wanted]})
    assert await dap.exit_code() == 0
    logged = re.findall(r"<(\d+) ([\d.]+)>", dap.output("console"))
    assert sorted((int(n), float(x)) for n, x in logged) == [(n, (n + 1) / 8) for n in lanes]


@pytest.mark.gpu
@needs("cupy")
async def test_macros_that_options_set(dap):
    wanted = {"line": DEFINED.fill, "condition": "i * STEP == 6"}
    await dap.start(python_config(DEFINED), {DEFINED.path: [wanted]})
    await dap.halt()
    assert [await dap.value(each) for each in ("i", "STEP", "WIDTH")] == ["2", "3", "64"]
    await dap.go()
    assert [await dap.value(each) for each in ("i", "STEP", "WIDTH")] == ["6", "1", "32"]


async def test_a_variable_is_not_taken_for_what_it_was_copied_to(dap):
    await dap.start(dump_of("formulas"))
    await dap.halt()
    await dap.focus(block=[0], thread=[9])
    assert (await dap.values(dap.top))["x"] == await dap.value("x") == "2.5"
    assert await dap.console("across x * 4") == "1…32"
    assert "lvalue" in await answer(dap, "x = 3")

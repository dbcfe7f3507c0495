"""Records, late conditions and edits in the kernels of Triton and Numba."""

import re
import shutil
import time

import numpy
import pytest

from tests.gpu.test_conditions import markers
from tests.gpu.test_going_back import edit, restart, thread_of, values
from tests.gpu.test_recording import logpoint, rows_with, said, saved
from tests.support import Marked, needs, python_config

pytestmark = pytest.mark.gpu
NUMBA, TRITON = Marked("launches/in_numba.py"), Marked("launches/in_triton.py")
MILLION = 1 << 20
ROWS = numpy.arange(12).reshape(3, 4) - 5
numba, triton = needs("numba_cuda"), needs("triton")


def inputs(count):
    x = (numpy.arange(count) % 1000 / 4).astype(numpy.float32)
    x[count // 2] = numpy.nan
    return x


async def start(dap, script, arguments, *breakpoints, **more):
    config = python_config(script, *map(str, arguments), **more)
    return await dap.start(config, {script.path: list(breakpoints)})


async def timed(what, move):
    began = time.monotonic()
    line = await move
    print(f"{what}: {time.monotonic() - began:.2f} s")
    return line


async def errors_at_end(dap, script):
    await dap.set_breakpoints(script.path)
    assert await dap.finish() == 0, said(dap)
    for words in ("could not be compiled", "in turn", "slow", "cannot be shown", "not known"):
        assert words not in said(dap), said(dap)
    # Numba resets the terminal's colours as it ends.
    return dap.output("stdout").splitlines()[0].removeprefix("errors ")


def equal(found, expected):
    numpy.testing.assert_array_equal(found, expected)


@numba
async def test_numba_records(dap, tmp_path):
    await start(dap, NUMBA, (MILLION, 4), NUMBA.between)
    await dap.halt()
    assert await timed("a plain launch", dap.go()) == NUMBA.between
    await dap.set_breakpoints(NUMBA.path, logpoint(NUMBA.store, "i; total"), NUMBA.between)
    assert await timed("a recording launch", dap.go()) == NUMBA.between, said(dap)
    await dap.console(f"-record {tmp_path / 'whole'}")
    table, index, x = saved(dap, tmp_path / "whole"), numpy.arange(MILLION), inputs(MILLION)
    equal(table["i"], index)
    equal(table["block"][:, 0] * 256 + table["thread"][:, 0], index)
    equal(table["total"], 6 * x.astype(float) + ROWS.sum(0)[index % 4])

    expressions = "k; table[k, i % 4 - 4]; x[i] / 3 - k; i // 2; $launch; v > 1; sqrtf(v) * 0.5f"
    await dap.set_breakpoints(
        NUMBA.path,
        logpoint(NUMBA.sum, expressions, "i < 8 && $launch == 4"),
        logpoint(NUMBA.inside, "x[i]", f"i >= {MILLION - 2}"),
        logpoint(NUMBA.returned, "product", "blockIdx.x == 1 && threadIdx.x == 0"),
        logpoint(NUMBA.load, "nothing"),
        NUMBA.end,
    )
    assert await dap.go() == NUMBA.end, said(dap)
    assert f"in_numba.py:{NUMBA.load} is off" in said(dap), said(dap)
    await dap.console(f"-record {tmp_path / 'few'}")
    table = saved(dap, tmp_path / "few")
    i, k = numpy.repeat(numpy.arange(8), 3), numpy.tile(numpy.arange(3), 8)
    expected = k, ROWS[k, i % 4], x[i].astype(float) / 3 - k, i // 2, [4] * 24, x[i] > 1
    expected += (numpy.sqrt(x[i]) * numpy.float32(0.5),)
    for name, each in zip(expressions.split("; "), expected, strict=True):
        equal(rows_with(table, name)[name], each)
    # The threads past the end of the array have no value.
    assert "256 not readable" in await dap.console("-record")
    equal(rows_with(table, "x[i]")["x[i]"], x[-2:])
    equal(rows_with(table, "product")["product"], [128] * 3)
    assert await errors_at_end(dap, NUMBA) == "[4.0]"


@numba
async def test_numbas_conditions_are_compiled_in(dap):
    early = {"line": NUMBA.store, "condition": f"i == {MILLION - 3}"}
    await start(dap, NUMBA, (MILLION, 4), early)
    assert await dap.halt() == NUMBA.store, said(dap)
    assert await values(dap, "i", "x[i]", "$launch") == [str(MILLION - 3), "143.25", "1"]
    assert (dap.top["name"], dap.top["source"]["path"]) == ("gather", NUMBA.path)
    assert await timed("an early condition", dap.go()) == NUMBA.store, said(dap)
    assert await dap.value("$launch") == "2"
    await dap.set_breakpoints(NUMBA.path, NUMBA.between)
    assert await dap.go() == NUMBA.between, said(dap)

    late = {"line": NUMBA.zero, "condition": "isnan(x[i]) && table[1, i % 4] < 0 && $launch == 3"}
    await dap.set_breakpoints(NUMBA.path, late)
    assert await timed("a late condition", dap.go()) == NUMBA.zero, said(dap)
    assert await values(dap, "i", "$launch") == [str(MILLION // 2), "3"]
    assert "cannot be evaluated" not in said(dap), said(dap)
    assert len(markers(dap)) == 2
    assert await errors_at_end(dap, NUMBA) == "[4.0]"


@numba
async def test_steps_and_frames_in_numbas_second_build(dap):
    here = {"line": NUMBA.zero, "condition": "v > 1.2 && v * 2 < 2.6"}
    inner = {"line": NUMBA.returned, "condition": "product == 2.5"}
    await start(dap, NUMBA, (64, 1), here, inner, debugPython=False)
    assert await dap.halt() == NUMBA.zero, said(dap)
    assert await values(dap, "i", "v", "x[i]") == ["5", "1.25", "1.25"]
    assert [await dap.go("next"), await dap.go("next")] == [NUMBA.zero + 1, NUMBA.sum], said(dap)
    assert await dap.go("stepIn") == NUMBA.product, said(dap)
    assert dap.places()[:2] == [("scaled", NUMBA.product), ("gather", NUMBA.sum)]
    assert await dap.go("next") == NUMBA.returned, said(dap)
    assert await dap.value("product") == "2.5"
    assert await dap.go("stepBack") == NUMBA.product, said(dap)
    assert (await thread_of(dap))[1][0] == 5
    assert await errors_at_end(dap, NUMBA) == "[1.0]"


@numba
async def test_a_guard_leaves_the_locals_as_the_first_build_has_them(dap):
    async def numbers():
        shown = await dap.values(dap.top)
        return {name: text for name, text in shown.items() if re.fullmatch(r"-?[\d.]+", text)}

    lines = NUMBA.zero, NUMBA.sum, NUMBA.store
    await start(dap, NUMBA, (16, 2), NUMBA.zero)
    await dap.halt()
    plain = {}
    for line, following in zip(lines, [*lines[1:], NUMBA.between], strict=True):
        await dap.focus(lane=5)
        plain[line] = await numbers()
        await dap.set_breakpoints(NUMBA.path, following)
        assert await dap.go() == following, said(dap)
    terms = {line: [f"{name} == {text}" for name, text in e.items()] for line, e in plain.items()}
    guarded = ({"line": line, "condition": " && ".join(each)} for line, each in terms.items())
    await dap.set_breakpoints(NUMBA.path, *guarded)
    for line in lines:
        assert await dap.go() == line, (plain, said(dap))
        assert plain[line]["i"] == "5"
        assert (await numbers()).items() >= plain[line].items(), said(dap)
        await dap.set_breakpoints(
            NUMBA.path,
            *({"line": e, "condition": " && ".join(terms[e])} for e in lines if e > line),
        )
    assert "cannot be evaluated" not in said(dap), said(dap)
    assert len(markers(dap)) == 3
    assert await errors_at_end(dap, NUMBA) == "[2.0]"


@triton
async def test_triton_records(dap, tmp_path):
    await start(dap, TRITON, (MILLION, 4), TRITON.between)
    await dap.halt()
    assert await timed("a plain launch", dap.go()) == TRITON.between
    await dap.set_breakpoints(TRITON.path, logpoint(TRITON.store, "i; total"), TRITON.between)
    assert await timed("a recording launch", dap.go()) == TRITON.between, said(dap)
    await dap.console(f"-record {tmp_path / 'whole'}")
    table, index, x = saved(dap, tmp_path / "whole"), numpy.arange(MILLION), inputs(MILLION)
    equal(table["i"], index)
    equal(table["block"][:, 0] * 256 + table["thread"][:, 0], index)
    equal(table["total"], 2 * x + 8)

    await dap.set_breakpoints(
        TRITON.path,
        logpoint(TRITON.sum, "table; rows; table_ptr + columns; $launch", "program == 7"),
        logpoint(TRITON.load, "program", "program < 3 and $launch == 4"),
        logpoint(TRITON.returned, "product", "product != product"),
        logpoint(TRITON.store, "nothing"),
        TRITON.end,
    )
    assert await dap.go() == TRITON.end, said(dap)
    assert f"in_triton.py:{TRITON.store} is off" in said(dap), said(dap)
    await dap.console(f"-record {tmp_path / 'few'}")
    table = saved(dap, tmp_path / "few")
    tile = rows_with(table, "table")
    row, column, _ = tile["thread"].T
    assert sorted(row * 4 + column) == list(range(8))
    equal(tile["table"], row * 4 + column - 2.5)
    equal(rows_with(table, "rows")["rows"], row)
    equal(rows_with(table, "$launch")["$launch"], [4] * 8)
    addresses = rows_with(table, "table_ptr + columns")["table_ptr + columns"]
    equal(addresses - addresses.min(), 2 * column)
    equal(rows_with(table, "program")["program"], [0, 1, 2])
    assert rows_with(table, "product")["block"].tolist() == [[MILLION // 512, 0, 0]]
    assert await errors_at_end(dap, TRITON) == "[4.0]"


@triton
async def test_a_triton_load_that_could_fault_has_no_value(dap, tmp_path):
    names = "tl.load(x_ptr + i)", "tl.load(x_ptr + i + 1000000000)", "tl.sum(tl.load(x_ptr + i))"
    stop = {"line": TRITON.store, "condition": "tl.load(x_ptr + i, i < n) < -1"}
    wanted = logpoint(TRITON.load, "; ".join(names))
    await start(dap, TRITON, (400, 1), wanted, stop, recordTo=str(tmp_path))
    assert await dap.exit_code() == 0, said(dap)
    assert dap.output("stdout") == "errors [1.0]\n"
    table, index = saved(dap, tmp_path), numpy.arange(512)
    for name, has in zip(names, (index < 400, index < 0, index < 256), strict=True):
        equal(table[f"$has {name}"], has)
    equal(table[names[0]][:400], inputs(400))


@pytest.mark.parametrize(
    ("library", "value"),
    [
        pytest.param("numba", "x[i]", marks=numba),
        pytest.param("triton", "tl.load(x + i)", marks=triton),
    ],
    ids=["numba", "triton"],
)
async def test_a_graphs_launches_record(dap, tmp_path, library, value):
    script = Marked(f"launches/graph_of_{library}.py")
    await start(dap, script, (), logpoint(script.store, value), recordTo=str(tmp_path))
    assert await dap.exit_code() == 0, said(dap)
    assert dap.output("stdout").startswith(f"{sum(range(3, 67))}.0\n")
    table = saved(dap, tmp_path)
    equal(table["launch"], [1] * 64 + [0] * 128)
    equal(table[value], [i + run for run in range(3) for i in range(64)])
    assert "slow" not in said(dap), said(dap)


@triton
async def test_tritons_late_conditions_are_compiled_in(dap):
    await start(dap, TRITON, (MILLION, 3), TRITON.between)
    await dap.halt()
    conditions = {
        "isnan(v[0]) and table[1, 2] > 3.25": MILLION // 512,
        f"abs(v[-1] - 143.75) < 0.1 and tl.max(i) > {MILLION - 9}": MILLION // 256 - 1,
    }
    for number, (condition, program) in enumerate(conditions.items(), 2):
        late = {"line": TRITON.store, "condition": f"{condition} and $launch == {number}"}
        await dap.set_breakpoints(TRITON.path, late)
        assert await timed("a late condition", dap.go()) == TRITON.store, said(dap)
        assert await values(dap, "program", "$launch") == [str(program), str(number)]
        await dap.set_breakpoints(TRITON.path, TRITON.between)
        assert await dap.go() == TRITON.between, said(dap)
    assert dap.log.read_text().count("*stopped") < 150
    assert await errors_at_end(dap, TRITON) == "[3.0]"


@pytest.mark.parametrize(
    ("original", "condition", "parameter"),
    [
        pytest.param(NUMBA, "i == 1000003", "(x, table, out)", marks=numba, id="numba"),
        pytest.param(TRITON, "program == 4000", "(x_ptr, table_ptr, ", marks=triton, id="triton"),
    ],
)
async def test_restart_frame_runs_the_edited_text(dap, tmp_path, original, condition, parameter):
    async def refused():
        return await dap.refused("restartFrame", {"frameId": dap.top["id"]})

    (tmp_path / "project").mkdir()
    script = Marked(shutil.copy(original.path, tmp_path / "project"))
    guilty = {"line": script.store, "condition": f"$launch == 2 and {condition}"}
    await start(dap, script, (MILLION, 3), guilty, script.end)
    assert await dap.halt() == script.store, said(dap)
    thread = await thread_of(dap)
    assert await timed("a rerun", restart(dap)) == script.first, said(dap)
    assert await dap.go() == script.store, said(dap)

    edit(script, "total + 1", "totl")
    assert f"py:{script.store}: error: " in (text := await refused())
    assert "totl" in text
    edit(script, "totl", "total")
    edit(script, parameter, parameter.replace("(", "(more, "))
    assert "the parameters of gather" in await refused()
    edit(script, "(more, ", "(")
    assert (await thread_of(dap), await dap.value("$launch")) == (thread, "2")

    edit(script, "    return product", "    product += 0\n    return product")
    assert await timed("a rerun after an edit", restart(dap)) == script.first + 1, said(dap)
    assert (dap.top["source"].get("path"), await thread_of(dap)) == (script.path, thread)
    assert await dap.go("next") == script.first + 2, said(dap)
    assert await dap.go() == script.store + 1, said(dap)
    assert (await thread_of(dap), await dap.value("$launch")) == (thread, "2")
    await dap.set_breakpoints(script.path, script.end + 1)
    assert await dap.go() == script.end + 1, said(dap)
    # Only the first launch has had the bug.
    assert await errors_at_end(dap, script) == "[1.0]"

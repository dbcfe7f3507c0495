"""Second builds of Triton's and Numba's kernels, with the real compilers and no GPU."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dap_cuda.agent import probe_format
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.jit import trials
from dap_cuda.jit.copies import AgentPlaces
from dap_cuda.sources.compiled_lines import MARKER, TEST
from tests.gpu.test_going_back import edit
from tests.gpu.test_recording import logpoint, said
from tests.host.test_shim import driver, pytestmark  # noqa: F401
from tests.languages import _python_with
from tests.support import Marked, eventually, python_config

NUMBA, TRITON = Marked("launches/in_numba.py"), Marked("launches/in_triton.py")
STAND_INS = Marked("launches/stand_ins.py")


@pytest.fixture
def start(dap, driver, tmp_path):  # noqa: F811
    async def started(script, launches, *breakpoints):
        module = "numba_cuda" if "numba" in Path(script.path).name else "triton"
        python = _python_with(module) or pytest.skip(f"needs {module}")
        arguments = driver, str(tmp_path), script.path, "64", str(launches)
        config = python_config(STAND_INS, *arguments, python=python)
        made = await dap.start(config, {script.path: list(breakpoints)})
        await dap.halt()
        return made

    return started


def lines_in(cubin):
    tool = shutil.which("nvdisasm", path=tool_path(find_debugger()))
    listing = subprocess.check_output([tool, "-g", "-c", cubin], text=True)
    return {(file, int(line)) for file, line in re.findall(r'File "(.*?)", line (\d+)', listing)}


def inserted(dap):
    found = re.findall(r'-break-insert -f --source "(\S+\.py)" --line (\d+)', dap.log.read_text())
    return {(file, int(line)) for file, line in found}


def test_the_agent_has_the_adapters_line_numbers():
    assert (probe_format.TEST_LINES, probe_format.MARKER_LINES) == (TEST, MARKER)


async def test_numba_gets_guards_and_records_at_its_next_launch(dap, start, tmp_path):
    await start(NUMBA, 3, NUMBA.between)
    conditions = {
        NUMBA.sum: "isnan(x[i]) && table[k, i % 4] > -2 && (float)i > 0",
        NUMBA.returned: "sqrt(product) / 3 > 2.5f || threadIdx.x - 1 >> 2 == min(value, 7)",
        # It is not set yet, so this one is left to cuda-gdb.
        NUMBA.load: "total == 3",
    }
    bad = {NUMBA.first: "nothing", NUMBA.inside: "x", NUMBA.zero: "table[i]", NUMBA.sum - 1: "f(1)"}
    await dap.set_breakpoints(
        NUMBA.path,
        *({"line": line, "condition": each} for line, each in conditions.items()),
        *(logpoint(line, each) for line, each in bad.items()),
        logpoint(NUMBA.product, "value"),
        logpoint(
            NUMBA.store,
            "total; i // 2; $launch; x.shape[0]; table[1][-1] * x[i] if i else 0; threadIdx.x + 1",
            "v > 1",
        ),
        NUMBA.end,
    )
    assert await dap.go() == NUMBA.end, said(dap)
    for line, words in zip(
        bad, ("nothing", "one element", "each axis", "could change"), strict=True
    ):
        assert re.search(f"py:{line} is off.*{words}", said(dap)), said(dap)
    assert "could not be compiled again" not in said(dap), said(dap)
    first, second, third = ((tmp_path / f"{at}.ptx").read_text() for at in (1, 2, 3))
    assert second == third
    assert re.findall(r"\.entry (\w+)", first) == re.findall(r"\.entry (\w+)", second)
    assert (second.count("pmevent"), second.count("atom.global.add.u64")) == (2, 2)
    # Python's global has changed meanwhile.
    assert re.search(r"mov\.\w+\s+%\w+, 2;", second)
    assert ", 101;" not in second
    ((copy,),) = [{file for file, _ in lines_in(tmp_path / "2.cubin") if "in_numba" in file}]
    wanted = {(copy, e) for e in (MARKER + NUMBA.sum, MARKER + NUMBA.returned, NUMBA.load)}
    assert {each for each in inserted(dap) if each[0] == copy} == wanted
    assert wanted <= lines_in(tmp_path / "2.cubin")
    assert (NUMBA.path, NUMBA.sum) in inserted(dap) & lines_in(tmp_path / "1.cubin")


async def test_numba_records_no_variable_whose_types_the_kernel_never_merges(dap, start, tmp_path):
    script = Marked("launches/numba_types.py")
    await start(script, 1, logpoint(script.add, "total"), logpoint(script.store, "x"), script.end)
    assert re.findall(r"py:(\d+) is off.*`x` has no one type", said(dap)) == [str(script.store)]
    assert (tmp_path / "1.ptx").read_text().count("atom.global.add.u64") == 1, said(dap)


async def test_numba_reads_no_view_that_may_be_outside_its_array(dap, start, tmp_path):
    script = Marked("launches/numba_views.py")
    bad = [(script.guard, "row[0]"), (script.guard, "1 + same[0]"), (script.called, "part[0]")]
    good = [(script.guard, "clipped[0, 1]; shape[0]; x[i][0]"), (script.called, "whole[9, 9]")]
    conditions = {script.guard: "row[0] > 1", script.store: "row[0] > 1 && x[i, 0] > 1"}
    stops = [{"line": line, "condition": each} for line, each in conditions.items()]
    await start(script, 1, *(logpoint(*each) for each in bad + good), *stops, script.end)
    assert re.findall(r"`(.*)` reads a view", said(dap)) == [each for _, each in bad], said(dap)
    text = (tmp_path / "1.ptx").read_text()
    assert (text.count("atom.global.add.u64"), text.count("pmevent")) == (2, 1), said(dap)
    # Each element has its own bit, for when it is outside.
    assert re.findall(r"or.b32 row_size, row_size, (\d+)", text).count(str(1 << 18)) == 1


async def test_tritons_loads_are_tested_or_left_out(dap, start, tmp_path):
    await start(TRITON, 2, TRITON.between)
    block = "tl.make_block_ptr(x_ptr, (n, 2), (2, 1), (i.min(), 0), (1, 1), (1, 0))"
    loads = [
        "tl.load(x_ptr + i + 1000000000)",
        "tl.sum(tl.load(x_ptr + i, i > 3, 0.0))",
        "tl.load(x_ptr + tl.load(table_ptr).to(tl.int32))",
        f"tl.load({block}, boundary_check=(0,), padding_option='nan')",
        "tl.load(x_ptr + i)[3]",
    ]
    bad = {
        TRITON.load: ("tl.load(x_ptr) if n > 0 else 0.0", "give the load a mask"),
        TRITON.first: ("fetched(x_ptr)", "a function that it calls has a load"),
        TRITON.sum - 1: ("cleared(x_ptr)", "would change"),
    }
    await dap.set_breakpoints(
        TRITON.path,
        logpoint(TRITON.sum, "; ".join(loads), "tl.load(x_ptr - 1) != 7"),
        {"line": TRITON.store, "condition": "tl.load(x_ptr + i + 1000000000) > 0"},
        *(logpoint(line, each) for line, (each, _) in bad.items()),
        TRITON.end,
    )
    assert await dap.go() == TRITON.end, said(dap)
    for line, (_, words) in bad.items():
        assert re.search(f"py:{line} is off.*{words}", said(dap)), said(dap)
    text = (tmp_path / "2.ptx").read_text()
    assert text.count("atom.global.add.u64") == 1, said(dap)
    assert len(re.findall(r"setp.ne.or.u64 unread", text)) == 7
    assert "dapcuda_is_listed, (" in text
    # The adapter tests that condition.
    assert not re.findall(r"call dapcuda_probe, \(dapcuda_row, \d+, \d+, %r", text)


async def test_triton_gets_conditions_and_records_at_its_next_launch(dap, start, tmp_path):
    await start(TRITON, 2, TRITON.between)
    bad = {
        TRITON.first: ("nothing", "nothing is not defined"),
        TRITON.load: ("tl.store(x_ptr, 1)", "would change"),
        TRITON.product: ("values; tl.arange(0, 8)", "cannot be broadcast"),
    }
    await dap.set_breakpoints(
        TRITON.path,
        {
            "line": TRITON.store,
            "condition": "isnan(v[3]) and abs(table[1, -1].to(tl.float32)) > 0.5",
        },
        {"line": TRITON.returned, "condition": "nothing"},
        logpoint(TRITON.sum, "table; rows; table_ptr + columns; $launch; v[2]", "columns > 1"),
        *(logpoint(line, each) for line, (each, _) in bad.items()),
        TRITON.end,
    )
    assert await dap.go() == TRITON.end, said(dap)
    for line, (_, words) in bad.items():
        assert re.search(f"py:{line} is off.*{words}", said(dap)), said(dap)
    text = (tmp_path / "2.ptx").read_text()
    assert text.count("atom.global.add.u64") == 1, said(dap)
    assert len(re.findall(r"call dapcuda_probe, \(dapcuda_row, \d+, \d+, %r", text)) == 1


EDITS = {
    ("total + 1", "total"): "",
    ("total + 1", "totl"): "store: totl",
    ("product = ", "product = 'a' + "): "product: ",
    ("total + 1", "total +"): "store: syntax",
    ("def gather(", "def gather(more, "): "the parameters of gather",
    ("def scaled(", "def other("): "the function scaled",
    ("FACTOR = ", "FACTOR = 1 + "): "the global FACTOR",
}


@pytest.mark.parametrize("script", [NUMBA, TRITON], ids=["numba", "triton"])
async def test_an_edit_is_tried_out_in_another_process(dap, start, tmp_path, script):
    await start(script, 1, {"line": script.store, "condition": "i == 1"}, script.end)
    (file,) = Path(dap._env["TMPDIR"]).glob("dap-cuda-*/rebuilds/*.kernel")
    agent = AgentPlaces(0, 0, str(file.parent), int(file.name.partition("-")[0]))
    kernel, old = trials.read_description(agent, 1), Path(script.path).read_text()
    assert (kernel.name, kernel.paths) == ("gather", [script.path])

    async def tried(name, text):
        (new := tmp_path / f"{name}.py").write_text(text)
        return await trials.try_out(kernel, {script.path: (script.path, str(new))})

    for at, (change, expected) in enumerate(EDITS.items()):
        outcome = await tried(at, old.replace(*change, 1))
        marker, is_error, words = expected.partition(": ")
        if is_error:
            assert (outcome.line, words in outcome.error) == (getattr(script, marker), True), (
                outcome
            )
        elif expected:
            assert expected in outcome.refusal, outcome
        else:
            assert outcome == trials.Outcome(str(tmp_path / "0.py"), script.first)
    decorator = re.search(r"@\w+\.jit.*", old)[0]
    added = f"import math\nLESS = {'1' if script is NUMBA else 'tl.constexpr(1)'}\n"
    added += f"{decorator}\ndef fixed(a):\n    return a - LESS + 0 * math.pi\n"
    outcome = await tried("new", old.replace("total + 1", "fixed(total + 1)") + added)
    assert outcome == trials.Outcome(str(tmp_path / "new.py"), script.first)


@pytest.mark.parametrize("tape", [[sys.executable, str(Path(__file__).with_name("restarting.py"))]])
@pytest.mark.parametrize("original", [NUMBA, TRITON], ids=["numba", "triton"])
async def test_an_edit_runs_in_this_launch_and_later_ones(dap, start, tmp_path, original):
    (tmp_path / "project").mkdir()
    script = Marked(shutil.copy(original.path, tmp_path / "project"))
    await start(script, 3, {"line": script.store, "condition": "i == 1"}, script.between)
    launch = {"name": "inner_cuLaunchKernel"}
    await dap.request("setFunctionBreakpoints", {"breakpoints": [launch, {"name": "gather"}]})
    await dap.set_breakpoints(
        script.path, {"line": script.store, "condition": "i == 1"}, script.end
    )
    await dap.go()
    before = await dap.value("$rdi")

    edit(script, "total + 1", "totl")
    refusal = await dap.refused("restartFrame", {"frameId": dap.top["id"]})
    assert f"{script.path}:{script.store}: error: " in refusal
    edit(script, "totl", "more(total)")
    decorator = re.search(r"@\w+\.jit.*", text := Path(script.path).read_text())[0]
    Path(script.path).write_text(f"{text}{decorator}\ndef more(a):\n    return a + 12345\n")
    edit(script, "    return product", "    product += 0\n    return product")
    await dap.request("restartFrame", {"frameId": dap.top["id"]})
    await eventually(lambda: f"It starts at {script.path}:{script.first + 1}." in said(dap))
    await dap.request("continue", {"threadId": dap.thread})
    while (await dap.halt(), await dap.value("$rdi"))[1] == before:
        assert len(dap.named("stopped")) < 5, said(dap)
    again = await dap.value("$rdi")
    await dap.go()
    assert await dap.value("$rdi") == again
    await dap.request("setFunctionBreakpoints", {"breakpoints": []})
    assert await dap.go() == script.end + 1, said(dap)
    assert not re.search("could not|is run again", said(dap)), said(dap)
    # 12345 as a double, and as a float.
    assert re.search("40C81C80|4640E400|12345", (tmp_path / "3.ptx").read_text())
    if original is NUMBA:
        (place,) = (each for each in lines_in(tmp_path / "3.cubin") if each[1] > MARKER)
        assert place[1] == MARKER + script.store + 1
        assert place in inserted(dap)
    else:
        assert re.search(r"dapcuda_row, \d+, \d+, %r", (tmp_path / "3.ptx").read_text())
    assert (script.path, script.store + 1) not in inserted(dap)

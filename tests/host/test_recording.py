"""`record:` logpoints, with real NVRTC and a stand-in for the driver."""

import re
import shutil

import numpy
import pytest

from dap_cuda.breakpoints.table import BreakpointSpec
from tests.host.test_shim import driver, pytestmark  # noqa: F401
from tests.rows import handed_over, rows_of
from tests.support import HOST, Marked, python_config

SCRIPT = Marked("launches/writes_rows.py")
BOTH = "i; value"


def logpoint(expressions, line=SCRIPT.store, **more):
    return {"line": line, "logMessage": f"record: {expressions}", **more}


@pytest.fixture
def start(dap, driver, tmp_path):  # noqa: F811
    """Each launch has two blocks of 32 threads, and the second has a NaN."""
    spec = BreakpointSpec(SCRIPT.path, SCRIPT.store, "", "1", log_message=f"record: {BOTH}")
    i = numpy.arange(63, -1, -1, dtype="i4")
    for number in (1, 2, 3):
        values = numpy.where((i == 37) & (number == 2), numpy.nan, i / 2).astype("f4")
        rows = rows_of(spec, number, i // 32, i % 32, i, values)
        (tmp_path / str(number)).write_bytes(handed_over(rows))

    def start(breakpoints, *arguments, **more):
        config = python_config(SCRIPT, driver, str(tmp_path), *arguments, **more)
        return dap.start(config, {SCRIPT.path: breakpoints})

    return start


def said(dap):
    return dap.output("console", "important")


async def test_a_twin_records_and_each_stop_sums_up(dap, start, tmp_path):
    out = tmp_path / "new" / "out"
    made, _ = await start([logpoint(BOTH), SCRIPT.launched], recordTo=str(out))
    await dap.halt()
    assert (
        f"Logpoint writes_rows.py:{SCRIPT.store} has recorded 64 rows in launch 1.\n"
        "  i: min 0, max 63, mean 31.5\n  value: min 0, max 31.5, mean 15.75\n"
    ) in said(dap)
    assert dap.latest(made)["verified"]
    await dap.go()
    assert "128 rows in 2 launches, from 1 to 2." in said(dap)
    assert ", 1 NaN in launch 2, block 1 thread 5" in await dap.console("-record")
    view = (await dap.request("cuda/recording", {"expression": "value", "launch": 77}))["map"]
    assert (view["launch"], view["launches"], view["line"]) == (2, [1, 2], SCRIPT.store)
    assert view["cells"][1]["text"] == "block 1: 16 to 31.5, 1 NaN or Inf, 32 rows"
    assert await dap.console(f'-record "{out}"') == f"Saved 128 rows in {out}/record.npz."
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    assert dap.output("stdout").split() == ["build-1.cubin"] * 3
    assert [each.name for each in out.iterdir()] == ["record.npz"]
    assert [e.stat().st_mode & 0o777 for e in (out, out / "record.npz")] == [0o700, 0o600]
    table = numpy.load(out / "record.npz")
    assert (table["i"].tolist(), table["launch"].tolist()) == (
        [*range(64)] * 2,
        [1] * 64 + [2] * 64,
    )
    assert (table["block"] * 32 + table["thread"]).tolist() == [[i % 64, 0, 0] for i in range(128)]
    # Only the program's own build has a breakpoint.
    assert re.findall(
        r'-break-insert -f --source "dapcuda1\S+" --line (\d+)', dap.log.read_text()
    ) == ["6"]
    assert "never" not in said(dap)


async def test_each_mistake_costs_only_its_own_logpoint(dap, start):
    wrong = {
        '`value` does not compile here: identifier "value" is undefined. It is evaluated before': (
            logpoint("x; value", SCRIPT.first)
        ),
        "`threadIdx` does not compile here: it is no number": logpoint("i; threadIdx"),
        'It does not compile here: identifier "j"': logpoint("i", condition="j == 2"),
        "`NEXT` uses NEXT, which may change the program.": logpoint("NEXT"),
        "`x[0] = 1` would change the program.": logpoint("x[0] = 1"),
        "Give 1 to 8 expressions": logpoint(" ; "),
        "takes no hit count": logpoint("i", hitCondition="3"),
        "this is Python. Log it with `{value}`": logpoint("number", SCRIPT.launched),
    }
    good, *others = await start([logpoint(BOTH), *wrong.values()])
    assert await dap.exit_code() == 0
    for words, made in zip(wrong, others, strict=True):
        assert words in dap.latest(made).get("message", ""), said(dap)
        assert not dap.latest(made)["verified"]
    assert dap.latest(good)["verified"]
    assert dap.output("stdout").split() == ["build-1.cubin"] * 3
    assert "192 rows in 3 launches" in said(dap)
    assert "record: number" not in dap.output("console", "stdout")


async def test_a_launch_and_a_graph_are_told_what_they_may_read(dap, build, tmp_path):
    script, expressions = Marked("launches/reads_memory.py"), "x[threadIdx.x - 1]; threadIdx.x"
    built = build("cc", "launches/recording_driver.c", "-shared", "-fPIC", "-O1")
    spec = BreakpointSpec(script.path, script.store, "", "1", log_message=f"record: {expressions}")
    i = numpy.arange(3, dtype="u4")
    (tmp_path / "rows").write_bytes(rows_of(spec, 1, 0, i, i + 0.5, i, unread=[1, 0, 0]))
    files = shutil.copy(built, tmp_path / "libcuda.so.1"), tmp_path / "rows"
    config = python_config(script, *map(str, files), recordTo=str(tmp_path / "out"))
    await dap.start(config, {script.path: [logpoint(expressions, script.store), script.last]})
    await dap.halt()
    assert (
        "x[threadIdx.x - 1]: min 1.5, max 2.5, mean 2, 5 not readable, the first in launch 1, "
        "block 0 thread 0\n  threadIdx.x: min 0, max 2, mean 1\n"
    ) in said(dap)
    view = (await dap.request("cuda/recording", {}))["map"]
    assert [each.get("number") for each in view["cells"]] == [None, 1.5, 2.5]
    assert view["cells"][0]["text"].startswith("block 0 thread 0: not readable, not readable")
    assert not view["cells"][0]["hasNonFinite"]
    await dap.set_breakpoints(script.path)
    assert await dap.finish() == 0
    pooled, plain = "100000000+10 100000200+20", "300000000+300"
    assert dap.output("stdout").splitlines() == [
        f"launch 1: 0+100 {pooled} {plain}",
        f"launch 2: {pooled} {plain}",
        # Its argument is in no array that the pool has told of.
        f"launch 3: 100000000+1024 {plain}",
        *[f"launch 0: {pooled} {plain}"] * 2,
        "launch 0: off",
    ]
    table = numpy.load(tmp_path / "out" / "record.npz")
    assert table["$has x[threadIdx.x - 1]"].tolist() == [False, True, True] * 5
    numpy.testing.assert_array_equal(table["x[threadIdx.x - 1]"], [numpy.nan, 1.5, 2.5] * 5)
    assert "$has threadIdx.x" not in table


async def test_removing_one_of_two_compiles_again(dap, start):
    await start([logpoint(BOTH), logpoint("x", SCRIPT.load), SCRIPT.launched])
    await dap.halt()
    await dap.set_breakpoints(SCRIPT.path, logpoint("x", SCRIPT.load))
    assert await dap.finish() == 0
    assert dap.output("stdout").split() == ["build-1.cubin", *["build-2.cubin"] * 2]
    assert re.findall(r"recorded (\d+) rows", said(dap)) == ["64"]


@pytest.mark.parametrize("ending", ["disconnect", "terminate"])
async def test_a_run_that_is_cut_short_is_saved(dap, start, tmp_path, ending):
    await start([logpoint(BOTH)], "hang", recordTo=str(tmp_path / "out"))
    await dap.printed("build-1.cubin\n" * 3)
    await dap.request(ending)
    if ending == "terminate":
        await dap.event("terminated")
    assert len(numpy.load(tmp_path / "out" / "record.npz")["value"]) == 192


async def test_a_folder_that_cannot_be_made_is_reported(dap, start, tmp_path):
    await start([logpoint(BOTH)], recordTo=str(tmp_path / "1" / "out"), debugPython=False)
    assert await dap.exit_code() == 0
    assert f"could not be saved in {tmp_path}/1/out: Not a directory." in dap.output("important")


async def test_a_jobs_workers_save_in_one_file(family, tmp_path):
    job, out = Marked("job.py"), tmp_path / "out"
    config = python_config(job, "spawn", recordTo=str(out))
    await family.start(config, {job.path: [logpoint("threadIdx.x", job.kernel)]})
    assert await family.exit_code() == 0
    for name in family.asked:
        worker = await family.worker(name)
        assert await worker.exit_code() == 0
        assert f"in {out}/record.npz." in said(worker)
    assert (len(family.asked), [each.name for each in out.iterdir()]) == (2, ["record.npz"])


async def test_a_host_line_is_refused(dap, build):
    lines = [logpoint("1", HOST.loop), HOST.loop_done]
    made, _ = await dap.start({"program": build("cc", "host.c", "-g")}, {HOST.path: lines})
    await dap.halt()
    assert "this is host code" in dap.latest(made)["message"]
    assert "Nothing has been recorded" in await dap.refused(
        "evaluate", {"expression": "-record", "context": "repl"}
    )

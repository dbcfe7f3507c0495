"""`record:` logpoints in kernel strings, and in kernels that cannot be compiled again."""

import re
import time

import numpy
import pytest

from tests.support import GRID, Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
SCRIPT = Marked("launches/recorded.py")
MILLION = 1 << 20


def logpoint(line, expressions, condition=""):
    return {"line": line, "logMessage": f"record: {expressions}", "condition": condition}


async def start(dap, arguments, *breakpoints, **more):
    config = python_config(SCRIPT, *arguments.split(), **{"debugPython": False, **more})
    return await dap.start(config, {SCRIPT.path: list(breakpoints)})


def said(dap):
    return dap.output("console", "important", "stderr")


def saved(dap, folder):
    assert (folder / "record.npz").exists(), said(dap)
    return dict(numpy.load(folder / "record.npz"))


def index_of(table, width=256):
    return table["block"][:, 0] * width + table["thread"][:, 0] + 64 * table["thread"][:, 1]


def rows_with(table, name):
    has = table.get(f"$has {name}", slice(None))
    return {key: table[key][has] for key in (name, "launch", "block", "thread")}


async def test_a_million_threads_and_the_limit(dap, tmp_path):
    await start(dap, f"ratio {MILLION} 7", SCRIPT.between, debugPython=True)
    await dap.halt()

    async def timed():
        began = time.monotonic()
        assert await dap.go() == SCRIPT.between, said(dap)
        return time.monotonic() - began

    plain = await timed()
    made = logpoint(SCRIPT.store, "i; share")
    await dap.set_breakpoints(SCRIPT.path, made, SCRIPT.between)
    recording = await timed()
    print(f"plain: {plain:.2f} s, recording: {recording:.2f} s", said(dap))
    for words in (
        "has recorded 1,048,576 rows in launch 3.",
        "i: min 0, max 1048575, mean 524288",
        "share: min 3, max 1002, mean 502.3",
        "2 NaNs, the first in launch 3, block 2048 thread 3",
    ):
        assert words in said(dap), said(dap)
    await dap.console(f"-record {tmp_path / 'out'}")
    table, index = saved(dap, tmp_path / "out"), numpy.arange(MILLION)
    assert (table["i"] == index).all()
    assert (index_of(table) == index).all()
    assert (table["share"] != index % 1000 + 3).sum() == numpy.isnan(table["share"]).sum() == 2
    await dap.set_breakpoints(SCRIPT.path, made, SCRIPT.end)
    assert await dap.go() == SCRIPT.end
    dropped = 5 * MILLION - (256 << 20) // 56
    assert f"so {dropped:,} later rows were dropped, from launch 7 on" in said(dap), said(dap)
    assert await dap.finish() == 0, said(dap)
    assert dap.output("stdout") == f"{7 * 7 + 28} 0\n"
    assert not re.search("slow|never", said(dap)), said(dap)


async def test_kinds_of_value_and_mistakes(dap, tmp_path):
    made = await start(
        dap,
        "kinds 32 3",
        logpoint(SCRIPT.barrier, "narrow; brain; mode; i > 9; out + i; INDEX", "$launch == 2"),
        logpoint(SCRIPT.lone, "t; sum + $launch", "i < 8 && ($launch == 3 || i == 1)"),
        logpoint(SCRIPT.last, "nothing"),
        recordTo=str(tmp_path / "out"),
        checks=["bounds", "nan"],
    )
    assert await dap.exit_code() == 0, said(dap)
    assert dap.output("stdout") == f"0 {3 * 32 * 4}\n"
    assert [dap.latest(each)["verified"] for each in made] == [True, True, False], said(dap)
    assert 'identifier "nothing" is undefined' in dap.latest(made[2])["message"]
    table = saved(dap, tmp_path / "out")
    once = rows_with(table, "narrow")
    i = index_of(once, 32)
    assert (sorted(i), set(once["launch"])) == ([*range(128)], {2}), said(dap)
    expected = {"narrow": i / 8, "brain": i / 4, "mode": i % 2 - 1, "i > 9": i > 9, "INDEX": i % 64}
    for name, values in expected.items():
        assert rows_with(table, name)[name].tolist() == values.tolist(), name
    assert len(set(rows_with(table, "out + i")["out + i"].astype("i8") - 4 * i)) == 1
    assert table["narrow"].dtype == "float16"
    passes = [(1, 1, 0), (2, 1, 0), *((3, i, t) for i in range(8) for t in range(i % 4))]
    loop = rows_with(table, "t")
    assert [*zip(loop["launch"], index_of(loop, 32), loop["t"], strict=True)] == passes
    sums = [number + sum(range(t)) for number, _, t in passes]
    assert rows_with(table, "sum + $launch")["sum + $launch"].tolist() == sums
    assert not re.search("slow|never hit", said(dap)), said(dap)


async def test_a_stop_in_the_launch_a_step_and_a_rerun(dap, tmp_path):
    stops = [{"line": e, "condition": "i == 1 && $launch == 2"} for e in (SCRIPT.mode, SCRIPT.last)]
    record = logpoint(SCRIPT.barrier, "sum"), logpoint(SCRIPT.first, "step")
    await start(dap, "kinds 32 3", *record, *stops, recordTo=str(tmp_path / "out"))
    assert [await dap.halt(), await dap.go()] == [SCRIPT.mode, SCRIPT.last], said(dap)
    assert "128 rows in launch 1." in said(dap), said(dap)
    assert "so far of launch 2, which has not ended" in await dap.console("-record"), said(dap)
    await dap.request("restartFrame", {"frameId": dap.top["id"]})
    lines = [await dap.halt(), await dap.go()]
    while lines[-1] != SCRIPT.last and len(lines) < 10:
        lines.append(await dap.go("next"))
    assert lines[-2:] == [SCRIPT.barrier, SCRIPT.last], (lines, said(dap))
    assert await dap.value("i") == "1"
    await dap.set_breakpoints(SCRIPT.path, *record)
    assert await dap.finish() == 0, said(dap)
    assert dap.output("stdout") == f"0 {3 * 32 * 4}\n"
    table = saved(dap, tmp_path / "out")
    assert numpy.bincount(table["launch"]).tolist() == [0, 128, 128, 128], said(dap)
    assert (table["sum"] == numpy.array([0, 0, 1, 3])[index_of(table, 32) % 4]).all()
    assert not table["$unfinished"].any()


async def test_logpoints_come_and_go(dap, tmp_path):
    stop = {"line": SCRIPT.first, "condition": "$launch == 1"}
    await start(dap, "ratio 4096 5", stop, debugPython=True, recordTo=str(tmp_path / "out"))
    assert await dap.halt() == SCRIPT.first
    one, other = logpoint(SCRIPT.store, "share"), logpoint(SCRIPT.store, "step", "i == 0")
    # The first is set while launch 1 is under way.
    for wanted in ([one], [one], [one, other], [other], []):
        await dap.set_breakpoints(SCRIPT.path, *wanted, SCRIPT.between)
        assert await dap.go() == SCRIPT.between, said(dap)
    assert await dap.finish() == 0, said(dap)
    table = saved(dap, tmp_path / "out")
    launches = rows_with(table, "share")["launch"]
    assert numpy.bincount(launches).tolist() == [0, 0, 4096, 4096], said(dap)
    assert rows_with(table, "step")["step"].tolist() == [3, 4], said(dap)
    assert "records from the next launch on" in said(dap), said(dap)
    assert "slow" not in said(dap), said(dap)


async def test_the_rows_before_a_fault_are_saved(dap, tmp_path):
    await start(dap, "fault 32 2", logpoint(SCRIPT.barrier, "i"), recordTo=str(tmp_path / "out"))
    await dap.halt()
    assert dap.stop["reason"] == "exception", said(dap)
    assert "so far of launch 2, which has not ended" in said(dap), said(dap)
    await dap.request("disconnect")
    table = saved(dap, tmp_path / "out")
    assert (table["i"] == index_of(table, 32)).all()
    assert (table["$unfinished"] == (table["launch"] == 2)).all()
    assert (table["launch"] == 1).sum() == 128
    assert {*range(32), *range(64, 96)} <= set(table["i"][table["$unfinished"]])


async def test_a_read_that_could_fault_has_no_value(dap, tmp_path):
    script, i = Marked("launches/strays.py"), numpy.arange(128)
    far, odd = "(i % 2 ? 0 : 100000000)", i % 2 == 1
    # Which threads can read each, and what they get.
    reads = {
        "x[i + 1000000000]": (i < 0, i),
        "x[i]": (i < 100, i),
        "*p": (odd, 0 * i),
        "span[i]": (i < 100, i),
        "rows[i % 2][1]": (~odd, 0 * i + 9),
        "*(int*)((char*)x + i % 2)": (~odd, 0 * i),
        f"tile[i + {far}]": (odd, 3 * i),
        "more[2 * i]": (i < 64, 8 * i),
        f"own[1 + {far}]": (odd, -i),
        f"weights[1 + {far}]": (odd, 0 * i + 6),
        f"totals[1 + {far}]": (odd, 0 * i + 8),
    }
    names = [*reads]
    wanted = [logpoint(script.guard, "; ".join(each)) for each in (names[:6], names[6:])]
    condition = "span.data[i == 99 ? 1 : 1000000000] != 0"
    wanted.append(logpoint(script.called, "own[1] - span.size; own[1000000]", condition))
    config = python_config(script, debugPython=False, recordTo=str(tmp_path))
    await dap.start(config, {script.path: wanted})
    assert await dap.exit_code() == 0, said(dap)
    assert dap.output("stdout") == "2475.0\n"
    assert "x[i]: min 0, max 99, mean 49.5, 28 not readable, the first in" in said(dap), said(dap)
    table = saved(dap, tmp_path)
    for name, (has, values) in reads.items():
        rows = rows_with(table, name)
        assert rows["thread"][:, 0].tolist() == i[has].tolist(), name
        assert rows[name].tolist() == values[has].tolist(), name
    name = "own[1] - span.size"
    assert rows_with(table, name)[name].tolist() == [-199], said(dap)
    assert not table["$has own[1000000]"].any()


async def test_a_graph_records_through_the_debugger(dap, tmp_path):
    await start(dap, "graph 32 1", logpoint(SCRIPT.store, "i; share"), recordTo=str(tmp_path))
    assert await dap.exit_code() == 0, said(dap)
    assert said(dap).count("thread by thread") == 1, said(dap)
    table = saved(dap, tmp_path)
    assert table["launch"].tolist() == [1] * 32 + [0] * 32, said(dap)
    assert table["i"].tolist() == [*range(32)] * 2
    assert (table["i"].dtype, table["share"].dtype) == ("int32", "float32")
    numpy.testing.assert_array_equal(table["share"][:32] + 8, table["share"][32:])


async def test_a_prebuilt_kernel_records_through_the_debugger(dap, grid, tmp_path):
    wanted = logpoint(GRID.store, "i; pair.weight; near[0] > 257", "blockIdx.x == 1 && i < 296")
    config = {"program": grid, "args": ["diverge", "4"], "recordTo": str(tmp_path)}
    made = await dap.start(config, {GRID.path: [wanted, logpoint(GRID.launch, "n")]})
    assert await dap.exit_code() == 0, said(dap)
    assert "compiled ahead of time" in said(dap), said(dap)
    assert "this is host code" in dap.latest(made[1])["message"], said(dap)
    table = saved(dap, tmp_path)
    assert table["i"].tolist() == index_of(table).tolist() == [*range(256, 296)], said(dap)
    assert (set(table["pair.weight"]), set(table["launch"])) == ({0.5}, {1})
    assert table["near[0] > 257"].tolist() == [False] * 3 + [True] * 37

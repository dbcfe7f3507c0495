"""Captures and their replays, and `run`'s other ways to follow a value."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy
import pytest

from tests.captures import STORED, edit, printed, ran
from tests.gpu.test_going_back import BUG, FIX, STATE, script  # noqa: F401
from tests.support import Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
SCALE, KERNELS = Marked("captures/scale.py"), Marked("captures/kernels.py")
PREBUILT = Marked("captures/prebuilt.cu")


@pytest.fixture
def run(adapter_env, tmp_path):
    def run(command, *arguments, **options):
        log = "--log", tmp_path / f"{command}.log"
        return ran(adapter_env, command, *log, *arguments, **{"cwd": tmp_path, **options})

    return run


def capture(run, launch, program, *arguments, **options):
    words = sys.executable, program.path, *arguments
    return run("run", "--capture", launch, "--out", "saved", "--", *words, **options)


def test_a_launch_is_replayed_with_a_breakpoint_and_an_edit(run, script, tmp_path):  # noqa: F811
    assert "wrong: 96" in capture(run, "matmul#3", script, 32, 3)["said"]
    a = numpy.arange(32 * 48, dtype="f4").reshape(32, 48) % 7 + 3
    right = a @ (numpy.arange(48 * 35, dtype="f4").reshape(48, 35) % 5 + 1) + 1
    where = f"matmul.py:{script.store} if row == 9 && col == 33"
    report = run("replay", "saved", "--out", "before", "--break", where, "--print", "sum")
    assert [(e["place"]["path"], printed(e)) for e in report["stops"]] == [(script.path, ["0"])]
    assert "a: unchanged" in report["said"]
    wrong = numpy.load(tmp_path / "before/c.npy").reshape(32, 35) != right
    assert (wrong.sum(), wrong[:, 32:].sum()) == (96, 96)
    edit(script.path, BUG, FIX)
    report = run("replay", "saved", "--out", "after")
    assert f"{script.path} has changed" in report["said"]
    assert (numpy.load(tmp_path / "after/c.npy") == right.ravel()).all(), report["said"]


def test_pointers_in_data_and_variables_come_along(run, tmp_path, request):
    # Its path goes into the capture.
    with tempfile.TemporaryDirectory(prefix="example-", dir="/tmp") as folder:
        words = "--out", tmp_path / "saved", "--", sys.executable, shutil.copy(SCALE.path, folder)
        assert "21.0\n" in run("run", "--capture", "scale#2", *words, cwd=folder)["said"]
    # That of a released version is never made again.
    if request.config.getoption("record") and not STORED.exists():
        shutil.copytree(tmp_path / "saved", STORED, copy_function=shutil.copyfile)
    where = f"scale.py:{SCALE.store} if i == 7"
    report = run("replay", STORED, "--break", where, "--print", "x")
    assert [printed(each) for each in report["stops"]] == [["7"]], report["said"]
    run("replay", "saved", "--out", "results")
    assert list(numpy.load(tmp_path / "results/out.npy")) == [*range(0, 90, 3), 30, 31]


async def test_the_console_captures_at_a_stop(dap, run, tmp_path):
    config = python_config(STATE, "variables", debugPython=False, cwd=str(tmp_path))
    await dap.start(config, {STATE.path: [{"line": STATE.variables, "condition": "$launch == 3"}]})
    await dap.halt()
    assert "Launch 3 of variables is captured" in await dap.console("-capture saved")
    await dap.set_breakpoints(STATE.path)
    assert await dap.finish() == 0
    said = run("replay", "saved", "--out", "results")["said"]
    out, total = (numpy.load(tmp_path / f"results/{e}.npy").view("i4") for e in ("out", "total"))
    assert f"{out[7]} {total[0]}\n" == dap.output("stdout") == "81 8\n", said


def test_bounds_knows_where_a_replays_arrays_end(run):
    capture(run, "overrun", KERNELS, "overrun", "out.npy")
    report = run("replay", "saved", "--check", "bounds,race", status=1)
    found = [(e["check"], e["place"]["line"], e["buffer"]["bytes"]) for e in report["stops"]]
    assert found == [("bounds", KERNELS.overrun, 80)], report["said"]
    assert report["said"].count("out: 19 of 20 elements changed") == 2, report["said"]


def test_a_launch_that_faults_is_captured_and_one_that_allocates_is_not(run, tmp_path):
    report = capture(run, "allocating", KERNELS, "allocating", "out.npy", status=2)
    assert "it allocates on the GPU" in report["error"]
    assert not (tmp_path / "saved").exists()
    assert capture(run, "wild", KERNELS, "wild", "out.npy", status=1)["captures"]
    report = run("replay", "saved", status=1)
    assert [each["place"]["line"] for each in report["stops"]] == [KERNELS.wild], report["said"]


def test_a_prebuilt_kernel_is_replayed(run, build, tmp_path):
    program = build("nvcc", "captures/prebuilt.cu", "-G", "-arch=native")
    said = run("run", "--capture", "advance#2", "--out", "saved", "--", program)["said"]
    where = f"{PREBUILT.path}:{PREBUILT.store} if i == 40"
    report = run("replay", "saved", "--out", "results", "--break", where, "--print", "view.length")
    assert [printed(each) for each in report["stops"]] == [["100"]], report["said"]
    assert " ".join(map(str, numpy.load(tmp_path / "results/view.npy").view("i4"))) in said


@pytest.mark.parametrize(
    ("library", "condition", "expression"),
    [
        pytest.param("numba", "i == 5", "i", marks=needs("numba")),
        pytest.param("triton", "tl.program_id(0) == 1", "at[0] - 11", marks=needs("triton")),
    ],
)
def test_a_python_kernel_is_replayed(run, tmp_path, library, condition, expression):
    copy = Marked(shutil.copy(KERNELS.path, tmp_path))
    stop = "--break", f"kernels.py:{getattr(copy, library)} if {condition}", "--print", expression
    words = sys.executable, copy.path, f"with_{library}", "out.npy"
    run("run", *stop, "--capture", f"with_{library}", "--out", "saved", "--", *words)
    Path(copy.path).unlink()
    report = run("replay", "saved", *stop, "--out", "results")
    (result,) = (tmp_path / "results").iterdir()
    assert (numpy.load(result).view("f4") == numpy.load(tmp_path / "out.npy")).all()
    assert [printed(each) for each in report["stops"]] == [["5"]], report["said"]


@needs("triton")
def test_a_triton_kernel_with_no_probes_is_checked_in_a_replay(run):
    capture(run, "with_triton", KERNELS, "with_triton", "out.npy")
    stop = "--break", f"kernels.py:{KERNELS.triton}", "--max-stops", 1
    report = run("replay", "saved", "--check", "bounds", *stop)
    assert [each["place"]["line"] for each in report["stops"]] == [KERNELS.triton], report["said"]
    assert "covered 1 of the 1" in report["said"]


def test_run_stops_in_a_launch_and_records(run, script, tmp_path):  # noqa: F811
    stop = "--break", f"{script.path}:{script.sum} if $launch == 200 && row + col == 0"
    record = "--record", f"{script.path}:{script.store} row; sum", "--out", "rows"
    words = sys.executable, script.path, 4, 200
    report = run("run", *stop, "--print", "(int)a[0]", *record, "--max-stops", 1, "--", *words)
    assert [printed(each) for each in report["stops"]] == [["200"]], report["said"]
    assert "record.npz" in report["said"]
    with numpy.load(tmp_path / "rows/record.npz") as rows:
        assert numpy.bincount(rows["launch"]).tolist() == [0, *[16] * 199, 28]
        assert (rows["row"] == rows["thread"][:, 1]).all()


def test_run_stops_at_a_write(run, script):  # noqa: F811
    report = run("run", "--break-write", "matmul:c[37]", "--", sys.executable, script.path, 32, 1)
    found = [(e["reason"], e["place"]["line"], e["focus"]["thread"]) for e in report["stops"]]
    assert found == [("data breakpoint", script.store, [2, 1, 0])], report["said"]
    assert "c[37]" in report["stops"][0]["detail"]

"""Captures and replays, with real NVRTC and a stand-in for the driver that has memory."""

import json
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

import numpy
import pytest

from dap_cuda.captures.reading import open_capture
from dap_cuda.sources.compiled_lines import MARKER
from tests.captures import STORED, edit, ran
from tests.host.test_shim import pytestmark  # noqa: F401
from tests.support import Marked

SCALE = Marked("captures/scale.py")
TRIPLED = [*range(0, 90, 3), 30, 31]


@pytest.fixture(scope="module")
def driver_folder(build):
    built = Path(build("cc", "captures/memory_driver.c", "-shared", "-fPIC", "-O1"))
    return str(built.rename(built.with_name("libcuda.so.1")).parent)


@pytest.fixture
def env(adapter_env, driver_folder):
    return adapter_env | {"LD_LIBRARY_PATH": driver_folder, "HF_TOKEN": "of-the-environment"}


@pytest.fixture
def run(env, tmp_path):
    shutil.copy(SCALE.path, tmp_path)
    return lambda *words, more=None, **options: ran(
        env | (more or {}), *words, cwd=tmp_path, **options
    )


def capture(run, launch, *arguments, options=(), **more):
    words = sys.executable, "scale.py", *arguments
    return run("run", "--capture", launch, "--out", "saved", *options, "--", *words, **more)


def test_a_replay_computes_what_the_program_did(run, tmp_path):
    report = capture(run, "scale#2")
    saved = tmp_path / "saved"
    assert report["captures"] == [str(saved)]
    assert "21.0\n" in report["said"]
    arrays = open_capture(str(saved)).capture.arrays
    assert [each.name for each in arrays] == ["factor", "rows", "out", "rows.0"]
    paths = [saved, *saved.rglob("*")]
    assert {stat.S_IMODE(each.stat().st_mode) for each in paths} == {0o600, 0o700}
    everything = b"".join(each.read_bytes() for each in paths if each.is_file())
    assert b"of-the-environment" not in everything
    assert b"not for a bug report"[::-1] not in everything
    (tmp_path / "scale.py").unlink()
    for results in ("results", "results/replay-1"):
        said = run("replay", "saved", "--out", "results")["said"]
        assert "rows.0: unchanged" in said
        assert "out: 29 of 32 elements changed" in said
        assert f"The sources are the copies in {saved}/sources." in said
        assert "captured code" not in said
        assert list(numpy.load(tmp_path / results / "out.npy")) == TRIPLED


def test_a_capture_of_version_1_is_replayed(run, tmp_path):
    # Its arrays lie where a random stack may.
    fixed = {"preRunCommands": ["set disable-randomization on"]}
    (tmp_path / "launch.json").write_text(json.dumps({"configurations": [fixed]}))
    said = run("replay", STORED, "--config", "launch.json", "--out", "results")["said"]
    assert list(numpy.load(tmp_path / "results/out.npy")) == TRIPLED, said


def test_arguments_move_with_their_arrays_unless_data_would_have_to(run, tmp_path):
    capture(run, "scale", "direct")
    assert capture(run, "scale")["captures"] == [str(tmp_path / "saved/capture-1")]
    taken = {"NO_HINTS": "1"}
    run("replay", "saved", "--out", "results", more=taken)
    assert list(numpy.load(tmp_path / "results/out.npy")) == [*range(0, 60, 2), 30, 31]
    report = run("replay", "saved/capture-1", more=taken, status=2)
    assert "rows holds addresses, so the arrays must be where they were" in report["said"]


async def test_a_replay_compiles_the_edited_text_with_its_conditions(run, dap, env, tmp_path):
    capture(run, "scale")
    edit(original := tmp_path / "scale.py", "float x =", "float renamed = 0, x =")
    store = {"line": SCALE.store, "condition": "renamed == 1"}
    config = {
        "capture": "saved",
        "cwd": str(tmp_path),
        "env": {"LD_LIBRARY_PATH": env["LD_LIBRARY_PATH"]},
    }
    await dap.start(config, {str(original): [store]})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert f"{original} has changed since the capture. The edited text runs." in dap.output(
        "console"
    )
    (loaded,) = dap.named("loadedSource")
    assert re.search(rf'--source "dapcuda1\S+" --line {MARKER + 6}', dap.log.read_text()), loaded


def test_a_variable_keeps_its_value_when_a_new_build_renames_it(run, tmp_path):
    script, declaration = tmp_path / "scale.py", "__constant__ float factor = 1;"
    edit(script, declaration, f"namespace {{ {declaration} }}")
    edit(script, 'b"factor"', r'__import__("re").search(rb"\0(_Z\w+6factorE)", image)[1]')
    capture(run, "scale#2")
    edit(script, "namespace {", "__device__ void first() {} namespace {")
    said = run("replay", "saved", "--out", "results")["said"]
    assert "The edited text runs." in said
    assert list(numpy.load(tmp_path / "results/out.npy")) == TRIPLED


def test_an_edited_copy_comes_first_and_its_errors_are_placed(run, tmp_path):
    capture(run, "scale")
    copy = f"{tmp_path}/saved/sources{tmp_path}/scale.py"
    edit(copy, "x * factor", "x * fctor")
    said = run("replay", "saved", status=2)["said"]
    assert f'{copy}:{SCALE.store}: error: identifier "fctor" is undefined' in said
    report = run("replay", "saved", "--break", f"scale.py:{SCALE.store}", status=2)
    assert f"but the replay uses {copy}" in report["error"]


def test_without_nvrtc_the_captured_code_runs_unless_it_is_edited(run, tmp_path):
    capture(run, "scale#2")
    too_old = {"DRIVER_VERSION": "11000"}
    said = run("replay", "saved", "--out", "results", more=too_old)["said"]
    assert "The captured code runs, and not its text. NVRTC was not found." in said
    assert list(numpy.load(tmp_path / "results/out.npy")) == TRIPLED
    edit(tmp_path / "scale.py", "x * factor", "x + factor")
    assert "NVRTC was not found" in run("replay", "saved", more=too_old, status=2)["said"]


def test_a_header_is_captured_and_its_edit_is_compiled(run, tmp_path):
    (tmp_path / "inc").mkdir()
    (header := tmp_path / "inc/times.h").write_text("#define TIMES(a, b) a * b;\n")
    edit(tmp_path / "scale.py", "__constant__", '#include "times.h"\n__constant__')
    edit(tmp_path / "scale.py", "x * factor", "TIMES(x, factor)")
    edit(tmp_path / "scale.py", '1, [b"-arch', '2, [b"-Iinc", b"-arch')
    capture(run, "scale")
    shutil.rmtree(header.parent)
    assert "captured code" not in run("replay", "saved")["said"]
    edit(f"{tmp_path}/saved/sources{header}", "a * b", "a * c")
    assert 'identifier "c" is undefined' in run("replay", "saved", status=2)["said"]


@pytest.mark.parametrize(
    ("launch", "options", "said"),
    [
        ("scale#4", (), "scale was launched fewer than 4 times"),
        ("scales", (), "no kernel named scales was launched. These were: scale."),
        ("scale", ("--config", "launch.json"), "Raise --max-kept-mib"),
    ],
)
def test_run_says_why_nothing_was_captured(run, tmp_path, launch, options, said):
    (tmp_path / "launch.json").write_text('{"configurations": [{"maxKeptMiB": 0}]}')
    assert said in capture(run, launch, options=options, status=2)["error"]
    assert not (tmp_path / "saved").exists()


async def test_the_console_captures_only_in_a_kernel(dap, tmp_path):
    config = {"program": SCALE.path, "python": sys.executable, "cwd": str(tmp_path)}
    await dap.start(config | {"stopOnEntry": True})
    await dap.halt()
    for text, said in (
        ("-capture", "takes a folder"),
        ("-capture x", "from a stop in that kernel"),
    ):
        assert said in await dap.refused("evaluate", {"expression": text, "context": "repl"})


def test_a_worker_is_captured(run, tmp_path):
    words = "sh", "-c", '"$0" scale.py && true', sys.executable
    report = run("run", "--capture", "scale#2", "--out", "saved", "--", *words)
    assert report["captures"] == [str(tmp_path / "saved/capture-1")], report["said"]
    run("replay", "saved", "--out", "results")
    assert list(numpy.load(tmp_path / "results/out.npy")) == TRIPLED


@pytest.mark.parametrize("more", [{"noDebug": True}, {"debugInfo": "off"}, {"checks": ["bounds"]}])
async def test_a_replay_takes_other_keys(run, dap, env, tmp_path, more):
    capture(run, "scale#2")
    config = {"capture": "saved", "resultsTo": "results", "cwd": str(tmp_path), **more}
    await dap.start(config | {"env": {"LD_LIBRARY_PATH": env["LD_LIBRARY_PATH"]}})
    assert await dap.exit_code() == 0, dap.output("stderr")
    assert list(numpy.load(tmp_path / "results/out.npy")) == TRIPLED


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("run --capture scale -- true", "--capture needs a folder"),
        ("run --capture scale#0 --out x -- true", "KERNEL#N with N from 1"),
        ("run --capture scale --out scale.py/x -- true", "--out cannot make"),
        ("run --out x -- true", "--out is the folder for"),
        ("run --record scale.py:15 --out x -- true", "--record takes"),
        ("run --record 'scale.py:15 x' -- true", "--record needs a folder"),
        ("run --record 'scale.py:999 x' --out x -- true", "--record names line 999"),
        ("run --break-write scale -- true", "--break-write takes KERNEL:ARG[INDEX]"),
        ("run --break-write scale:out[i] -- true", "--break-write takes KERNEL:ARG[INDEX]"),
        ("replay nothing", "is missing"),
        ("replay scale.py", "is a file"),
        ("replay .", "is not a capture"),
    ],
)
def test_bad_options_are_refused(run, words, said):
    assert said in run(*shlex.split(words), status=2)["error"]

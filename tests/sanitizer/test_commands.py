"""`dap-cuda check`, `run --check` and `pytest --cuda-check`, on the sanitizer's real logs."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sanitizer.cases import FOLDER
from tests.support import ROOT, Marked, command_line, reported

HERE = Path(__file__).parent
PLAYS, NATIVE = Marked(HERE / "plays.py"), Marked(FOLDER / "native.cu")
PLAYING = "import sys; from stand_in import play; "


def playing(code):
    return "--", f"PYTHONPATH={HERE}", sys.executable, "-c", PLAYING + code


def test_check_says_how_often_it_runs_the_program_and_reports_once(adapter_env, tmp_path):
    (tmp_path / "input").write_text("fed\n")
    code = "print('ran', input(), file=sys.stderr); play('native_race', 'native_init')"
    with (tmp_path / "input").open() as fed:
        done = command_line(adapter_env, "check", *playing(code), stdin=fed)
    assert done.returncode == 1
    assert done.stderr.startswith(
        "dap-cuda: The program will be run 3 times: for bounds, nan and launch; for race; for init."
    )
    assert done.stderr.count("ran fed\n") == 3
    assert f"> {NATIVE.twice}      y[threadIdx.x] = 2 * x" in done.stderr
    assert "Findings: 2 by race, 1 by init." in done.stderr


def test_the_report(adapter_env):
    status, report = reported(adapter_env, "run", "--check=race", *playing("play('native_race')"))
    assert (status, report["outcome"], report["exitCode"]) == (1, "exited", 0)
    stop, _ = report["stops"]
    assert (stop["isFault"], stop["check"]) == (True, "race")
    assert stop["place"] == {
        "name": "transpose",
        "path": NATIVE.path,
        "line": NATIVE.transpose_read,
    }
    assert [(each["role"], each["line"]) for each in stop["related"]] == [
        ("write", NATIVE.transpose_write),
        ("read", NATIVE.transpose_read),
    ]
    assert stop["focus"] == stop["related"][1]["focus"] != stop["related"][0]["focus"]


@pytest.mark.parametrize(
    ("code", "status", "exit_code"),
    [
        ("pass", 0, 0),
        ("import os; sys.exit(3 * (os.environ['STAND_IN_TOOL'] == 'racecheck'))", 1, 3),
        ("import os; os.kill(os.getpid(), 9)", 1, 137),
    ],
)
def test_the_status_is_that_of_the_first_run_that_fails(adapter_env, code, status, exit_code):
    found, report = reported(adapter_env, "run", "--check=init,race", *playing(code))
    assert (found, report["exitCode"], report["stops"]) == (status, exit_code, [])


def test_breakpoints_get_a_run_of_their_own(adapter_env):
    words = "--check=race", f"--break={PLAYS.path}:{PLAYS.waits}", "--", PLAYS.path
    _, report = reported(adapter_env, "run", *words, "native_race", "wait", input="")
    assert [each["check"] or each["reason"] for each in report["stops"]] == [
        "breakpoint",
        *["race"] * 2,
    ]


def test_a_time_out_ends_the_later_runs_too(adapter_env):
    words = "--check=race,init", "--timeout=1", *playing("import time; time.sleep(60)")
    done = command_line(adapter_env, "check", *words)
    assert done.returncode == 1
    assert "Not checked to the end: race and init." in done.stderr
    assert "No finding" not in done.stderr


def test_sigterm_ends_the_later_runs_too(adapter_env, running):
    words = playing("import time; print(flush=True); time.sleep(60)")
    command = running(sys.executable, "-m", "dap_cuda", "run", "--check=race,init", *words)
    command.send_signal(signal.SIGTERM)
    assert (command.wait(30), command.stdout.read()) == (1, "")


@pytest.mark.parametrize(
    ("words", "env", "said"),
    [
        (["run", "--check=race,racy"], {}, "'racy' is not one of bounds, nan, race, init, launch"),
        (["check"], {"DAP_CUDA_SANITIZER": "/no/such"}, "/no/such, which is not an executable"),
        (["check", "--server=false"], {}, "only in a program that dap-cuda starts on this machine"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(adapter_env, words, env, said):
    done = command_line(adapter_env | env, *words, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


SUITE = """
import os
import pytest
from stand_in import play

@pytest.fixture
def unset():
    play("native_init")

def test_before(): pass
@pytest.mark.parametrize("text", ["a b", "$(c)"])
def test_racy(text): play("native_race")
def test_between(): pass
def test_fixture(unset): pass
def test_wrong(): assert 1 == 2
def test_dies_under_init():
    if os.environ.get("STAND_IN_TOOL") == "initcheck": os._exit(1)
@pytest.mark.no_cuda_check
def test_left_out(): play("native_race")
def test_after(): pass
"""


@pytest.fixture
def run_pytest(adapter_env, tmp_path):
    def run(text, *words):
        (tmp_path / "test_it.py").write_text(text)
        command = [sys.executable, "-m", "pytest", "-p", "dap_cuda.pytest_plugin", "-rA", *words]
        env = adapter_env | {"PYTHONPATH": f"{ROOT}:{HERE}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_pytest_fails_each_test_that_has_a_finding(run_pytest):
    status, output = run_pytest(SUITE, "--cuda-check", "test_it.py")
    assert status == 1, output
    assert "The tests will be run 4 times" in output
    rows = (each.split(" - ")[0].split(" test_it.py::test_") for each in output.splitlines())
    assert {row[1]: row[0] for row in rows if len(row) == 2} == {
        **dict.fromkeys(["before", "between", "dies_under_init", "left_out", "after"], "PASSED"),
        **dict.fromkeys(["racy[a b]", "racy[$(c)]", "wrong"], "FAILED"),
        "fixture": "ERROR",
    }
    assert f"writes `tile` at native.cu:{NATIVE.transpose_write}" in output
    assert "In the test's setup: Read of unset memory" in output
    assert "test_it.py::test_dies_under_init failed or did not run under init." in output


def test_pytest_stops_at_a_finding_during_collection(run_pytest):
    status, output = run_pytest(f"{SUITE}play('native_race')", "--cuda-checks=race")
    assert (status, "Outside any test: Race in shared memory" in output) == (1, True)


def test_pytest_is_as_ever_without_the_option(run_pytest):
    text = "import sys\ndef test_it(): print(sorted(m for m in sys.modules if 'dap_cuda' in m))"
    status, output = run_pytest(text)
    assert (status, "['dap_cuda', 'dap_cuda.pytest_plugin']" in output) == (0, True)

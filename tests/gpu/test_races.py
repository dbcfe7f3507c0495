"""The checks race and init, under the real compute-sanitizer. `--record` keeps its logs."""

import importlib.util
import shlex
import subprocess
import sys

import psutil
import pytest

from dap_cuda.gdb.locate import find_sanitizer
from tests.sanitizer import recording
from tests.sanitizer.cases import CASES, FOLDER, expect_findings, start
from tests.support import Marked, eventually, needs, python_config, reported

pytestmark = pytest.mark.gpu
CUPY = Marked(FOLDER / "in_cupy.py")
_LIBRARIES = {"in_cupy.py": "cupy", "in_numba.py": "numba", "in_triton.py": "triton"}
# The run's folder is gone by the end of a test, so the logs are copied as the sanitizer ends.
_KEEPING_LOGS = """#!/bin/sh
{sanitizer} "$@"
for word; do case $word in --log-file=*) log=${{word#*=}};; esac; done
cp "${{log%/*}}"/*.log* {folder}
"""


@pytest.fixture(scope="session")
def native(build):
    return build("nvcc", FOLDER / "native.cu", "-arch=native", "-lineinfo")


@pytest.fixture
def adapter_env(adapter_env, request, tmp_path):
    if not request.config.getoption("--record"):
        yield adapter_env
        return
    words = {"sanitizer": shlex.quote(find_sanitizer()), "folder": shlex.quote(str(tmp_path))}
    (script := tmp_path / "sanitizer").write_text(_KEEPING_LOGS.format(**words))
    script.chmod(0o755)
    yield adapter_env | {"DAP_CUDA_SANITIZER": str(script)}
    if request.node.originalname == "test_case":
        recording.save(request.node.callspec.id, tmp_path)


@pytest.mark.parametrize("name", CASES)
async def test_case(dap, name, request):
    case = CASES[name]
    if case.program == "native.cu":
        config = {"program": request.getfixturevalue("native"), "args": case.words}
    elif importlib.util.find_spec(library := _LIBRARIES.get(case.program, "torch")):
        config = python_config(case.marked, *case.words.split())
    else:
        pytest.skip(f"needs {library}")
    dap.timeout = 300
    await start(dap, config, case.check)
    await expect_findings(dap, case)
    assert "compute-sanitizer says" not in dap.output("console")


@needs("cupy")
async def test_a_flood_is_one_finding_at_which_the_program_waits(dap):
    dap.timeout = 300
    await start(dap, python_config(CUPY, "large_race"), "race")
    assert await dap.halt() == CUPY.reverse_read
    program = psutil.Process(dap.named("process")[0]["systemProcessId"])
    await eventually(lambda: program.status() == psutil.STATUS_STOPPED)
    assert "large_race" not in dap.output("stdout")
    assert await dap.finish() == 0
    assert "large_race" in dap.output("stdout")
    assert "The rest of this run is not checked" in dap.output("console")


def test_a_scripts_children_are_checked_and_its_status_is_kept(adapter_env, native):
    script = '"$0" transpose & wait; exit 7'
    status, report = reported(adapter_env, "run", "--check=race", "--", "sh", "-c", script, native)
    assert (status, report["exitCode"]) == (1, 7)
    assert [each["check"] for each in report["stops"]] == ["race"]


def test_check_finds_both_kinds(adapter_env, native):
    status, report = reported(adapter_env, "check", "--", native, "short_copy", "transpose")
    assert (status, report["outcome"], report["exitCode"]) == (1, "exited", 0)
    assert [each["check"] for each in report["stops"]] == ["race", "init"]


@needs("cupy")
@pytest.mark.parametrize(
    ("check", "test", "said"),
    [
        ("race", "test_racy", f"writes `winner` at in_cupy.py:{CUPY.last}"),
        ("bounds", "test_overrun", f"in_cupy.py:{CUPY.tail}"),
    ],
    ids=["race", "bounds"],
)
def test_pytest_fails_the_test_that_has_the_finding(adapter_env, check, test, said):
    command = [sys.executable, "-m", "pytest", "-p", "dap_cuda.pytest_plugin", "--noconftest"]
    command += ["-c", "/dev/null", "-p", "no:cacheprovider", f"--cuda-checks={check}", "suite.py"]
    done = subprocess.run(command, env=adapter_env, cwd=FOLDER, capture_output=True, text=True)
    assert "1 failed, 3 passed" in done.stdout, done.stdout + done.stderr
    assert f"_ {test} _" in done.stdout
    assert said in done.stdout

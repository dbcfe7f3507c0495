"""The check `launch`, with real CuPy, and with a stand-in for the driver."""

from pathlib import Path

import pytest

from dap_cuda.gdb.problems import has_gpu
from tests.support import Marked, python_config, reported

LAUNCHES, WRONG = Marked("checks/launches.cpp"), Marked("checks/wrong_argument.py")
TOO_MANY = "32 x 32 x 2 is 2,048 threads a block, and the limit is 1,024"


@pytest.fixture(scope="module")
def refused(build):
    driver = Path(build("cc", "fake_driver.c", "-shared", "-fPIC", "-O1"))
    driver = driver.rename(driver.with_name("libcuda.so.1"))
    return build("c++", LAUNCHES.path, "-g", "-Wl,--no-as-needed", str(driver))


def test_a_launch_that_fails_unnoticed_is_one_finding_by_default(adapter_env, refused):
    status, report = reported(adapter_env, "run", "--", refused)
    (stop,) = report["stops"]
    assert (status, report["exitCode"], stop["check"]) == (1, 0, "launch")
    assert stop["frames"][0] == {"name": "main", "path": LAUNCHES.path, "line": LAUNCHES.here}
    assert stop["detail"].startswith(f"This launch never ran, as {TOO_MANY}.")


def test_a_launch_that_returns_its_status_is_only_mentioned(adapter_env, refused):
    status, report = reported(adapter_env, "run", "--", refused, "calls")
    assert (status, report["stops"]) == (0, [])
    assert f"A launch has failed, as {TOO_MANY}." in report["messages"]


@pytest.mark.gpu
def test_nvccs_own_launch(adapter_env, build):
    source = Marked("checks/failed_launch.cu")
    _, report = reported(adapter_env, "run", "--", build("nvcc", source.path, "-arch=native", "-g"))
    (stop,) = report["stops"]
    assert (stop["place"]["line"], TOO_MANY in stop["detail"]) == (source.here, True)


@pytest.mark.skipif(has_gpu(), reason="its arrays have no memory")
async def test_arguments_that_do_not_fit(dap):
    await dap.start(python_config(WRONG, checks=["launch"]))
    await dap.halt()
    assert dap.stop["text"] == (
        "`a` is a 4-byte float, but got an 8-byte Python float. Pass a numpy.float32. "
        "`x` points to float, but got an array of float64."
    )
    assert (dap.top["name"], dap.top["line"]) == ("launch", WRONG.here)
    await dap.go()
    assert dap.stop["text"].startswith("`x` is a bare pointer, but its array has gaps")
    assert await dap.finish() == 0
    assert dap.output("stdout") == "True\n"


def test_a_configuration_can_switch_it_off(adapter_env, refused, tmp_path):
    (config := tmp_path / "launch.json").write_text('{"request": "launch", "checks": []}')
    status, report = reported(adapter_env, "run", "--config", str(config), "--", refused)
    assert (status, report["stops"]) == (0, [])

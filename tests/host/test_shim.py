"""The shim's own logic, around a stand-in for the driver. tests/gpu has it with the real one."""

import json
import platform
import re
from pathlib import Path

import pytest

from tests.support import Marked, python_config

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the shim is for x86-64")
WAITED = {"left": 0, "stream": 77, "default stream": 2, "left in a capture": 5}
LEFT_ALONE = {"left": 5, "stream": 0, "default stream": 0, "left in a capture": 5}


@pytest.fixture(scope="module")
def driver(build):
    built = Path(build("cc", "fake_driver.c", "-shared", "-fPIC", "-O1"))
    return str(built.rename(built.with_name("libcuda.so.1")))


async def start(dap, driver, mode, **config):
    await dap.start(
        python_config(Marked("calls_driver.py"), driver, mode, debugPython=False, **config)
    )


async def seen(dap):
    assert await dap.exit_code() == 0, dap.output("stderr")
    return json.loads(dap.output("stdout"))


@pytest.mark.parametrize(
    ("mode", "config", "expected"),
    [
        ("launches", {}, WAITED),
        ("exec", {}, WAITED),
        ("exec", {"checks": ["launch"]}, WAITED),
        ("launches", {"launchBlocking": False}, LEFT_ALONE),
        ("launches", {"env": {"CUDA_LAUNCH_BLOCKING": "0"}}, LEFT_ALONE),
    ],
)
async def test_a_launch_waits_for_its_kernel(dap, driver, mode, config, expected):
    await start(dap, driver, mode, **config)
    assert await seen(dap) == expected


async def test_an_autotuners_trials_are_not_waited_for(dap, driver):
    kernels = Marked("triton/kernels.py")
    config = python_config(Marked("calls_driver.py"), driver, "tuning", debugPython=False)
    await dap.start(config, {kernels.path: [kernels.exp]})
    assert await seen(dap) == {"true": 5, "false": 0}


async def test_the_wait_for_an_endless_kernel_ends_and_can_be_unwound(dap, driver):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "inner_cuStreamQuery"}]})
    await start(dap, driver, "endless")
    await dap.halt()
    assert "left_after" in [each["name"] for each in dap.stack]
    await dap.request("setFunctionBreakpoints", {"breakpoints": []})
    await dap.request("continue", {"threadId": dap.thread})
    assert await seen(dap) == {"waits again": False, "left": 0}
    assert "the host goes on" in dap.output("console")


async def test_a_fault_that_only_the_host_hears_of_stops_at_its_launch(dap, driver):
    await start(dap, driver, "fault")
    await dap.halt()
    assert (dap.stop["reason"], dap.stop["faultKind"]) == ("exception", "gpu")
    assert "has faulted, with CUDA error 700" in dap.stop["text"]
    assert (dap.top["name"], dap.top["line"]) == ("left_after", Marked("calls_driver.py").launch)
    assert await dap.finish() == 137


@pytest.mark.parametrize("mode", ["late_exit", "late_reset"])
async def test_a_fault_that_comes_late_is_waited_for_at_the_end(dap, driver, mode):
    await start(dap, driver, mode)
    await dap.halt()
    assert "has faulted, with CUDA error 700" in dap.stop["text"]
    assert mode == "late_exit" or dap.top["line"] == Marked("calls_driver.py").resets
    assert await dap.finish() == 137


async def test_large_allocations_end_with_a_page_and_overruns_still_fail(dap, driver):
    await start(dap, driver, "allocations", launchBlocking=False)
    assert await seen(dap) == {
        "1000": 1000,
        "4194304": 4194304,
        "4016000": 4018176,
        "copies": [0, 1],
        "sets": [0, 1],
        "rows": 1008,
    }


async def test_host_events_are_hidden_stops_while_launches_do_not_wait(dap, driver):
    await start(dap, driver, "chores", launchBlocking=False)
    assert await seen(dap) == {"signals": 2, "child": 3}
    log = dap.log.read_text()
    assert 'signal-name="SIGCHLD"' in log
    assert re.search(r'stopped,reason="breakpoint-hit".*func="\w*fork"', log)
    assert 'reason="fork"' not in log


@pytest.mark.parametrize("form", ["-ptx -G", "-fatbin -G", "-fatbin -lineinfo"])
async def test_a_module_gets_checks_and_its_launches_the_arrays(dap, driver, build, form):
    image = Path(build("nvcc", "checks/kernels/native.cu", "-arch=sm_90", *form.split()))
    image = image.rename(image.with_suffix(f".{form.split()[0][1:]}"))
    await start(dap, driver, str(image), checks=["bounds", "nan"])
    tables = [[2, 0, 1000, 1024], [0, 0, 1000, 1024]]
    assert await seen(dap) == {"is replaced": True, "tables": tables}, dap.output("console")
    assert "covered 1 of the 2 kernels that ran.\nNot covered: gemm, as" in dap.output("console")


async def test_with_no_check_a_module_stays_as_it_is(dap, driver, build):
    image = Path(build("nvcc", "checks/kernels/native.cu", "-ptx", "-G"))
    await start(dap, driver, str(image.rename(image.with_suffix(".ptx"))))
    assert not (await seen(dap))["is replaced"]

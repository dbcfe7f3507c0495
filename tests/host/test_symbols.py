"""An installed package's symbols are read when something needs them, and not before."""

import shutil

import pytest

from tests.host.test_python_and_c import MAIN, NATIVE


@pytest.fixture
def installed(mixed, tmp_path):
    def config(function, **more):
        made = mixed(function, **more)
        folder = tmp_path / "a (b) é" / "site-packages"
        shutil.copytree(made["env"]["PYTHONPATH"], folder)
        return made | {"env": {"PYTHONPATH": str(folder)}}

    return config


def is_read(dap):
    lines = dap.log.read_text().splitlines()
    return any("Reading symbols from" in each and "native.so" in each for each in lines)


async def test_they_are_not_read_for_nothing(dap, installed):
    await dap.start(installed("plain"), {MAIN.path: [MAIN.report]})
    assert await dap.halt() == MAIN.report
    assert await dap.finish() == 0
    assert not is_read(dap)


@pytest.mark.parametrize("kind", ["line", "function"])
async def test_a_later_breakpoint_reads_them(dap, installed, kind):
    await dap.start(installed("plain"), {MAIN.path: [MAIN.scale]})
    await dap.halt()
    assert not is_read(dap)
    if kind == "line":
        await dap.set_breakpoints(NATIVE.path, NATIVE.twice)
    else:
        await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "twice"}]})
    assert (await dap.go(), await dap.value("value")) == (NATIVE.twice, "3")
    assert is_read(dap)


async def test_a_frame_reads_them(dap, installed):
    await dap.start(installed("crashing"))
    assert (await dap.halt(), dap.top["name"]) == (NATIVE.crash, "crash")
    assert dap.stack[-1]["name"] == "<module>"


async def test_a_command_for_cuda_gdb_reads_them(dap, installed):
    await dap.start(installed("plain", debugPython=False, stopOnEntry=True))
    await dap.halt()
    await dap.console("-exec set breakpoint pending on")
    await dap.console("-exec break twice")
    assert await dap.go() == NATIVE.twice

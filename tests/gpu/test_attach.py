"""Attach, cuda-gdbserver and the headless commands, on a live GPU."""

import asyncio
import itertools
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from dap_cuda import demo
from tests.host.remote import private_network
from tests.support import (
    Dap,
    Marked,
    eventually,
    is_free,
    needs,
    on_stdio,
    python_config,
    reported,
    server_path,
)

pytestmark = pytest.mark.gpu
HANG = Marked("hang.cu")
STRING = Marked("string_kernel.py")


@pytest.fixture(params=["local", "server", "server with no shell"])
def attach_to(request):
    def config(pid, **more):
        if request.param == "local":
            return {"processId": pid, **more}
        command = ["env"] * (request.param != "server") + on_stdio("--multi", "-")["command"]
        return {"processId": pid, "target": {"command": command}, "sysroot": "/", **more}

    return config


async def test_set_the_flag_of_a_spinning_kernel_and_detach(dap, hang, running, attach_to):
    process = running(hang)
    await dap.start(attach_to(process.pid))
    assert await dap.halt() == HANG.spin
    assert (dap.top["name"], dap.stop["description"]) == ("wait_for", "Attached")
    assert await dap.value("*flag") == "0"
    await dap.request("continue", {"threadId": dap.thread})
    await asyncio.sleep(0.3)
    await dap.request("pause", {"threadId": dap.thread})
    assert await dap.halt() == HANG.spin
    await dap.focus(block=[3], thread=[40])
    assert "Cannot" in await dap.refused("evaluate", {"expression": "flag[1 << 28]"})
    await dap.console("*flag = 7")
    await dap.request("disconnect")
    assert process.wait(20) == 0
    assert process.stdout.read() == "cudaSuccess flag=7\n"
    assert not dap.output("console", "important", "stdout")


@pytest.mark.parametrize("state", ["running", "stopped"])
async def test_kernel_outlives_the_adapter(
    dap, adapter_env, tmp_path, hang, running, attach_to, state
):
    process = running(hang)
    async with Dap(adapter_env, tmp_path / "first.log") as doomed:
        config = attach_to(process.pid, stopOnAttach=state == "stopped")
        await doomed.start(config, {HANG.path: [HANG.report]})
        await (doomed.halt() if state == "stopped" else asyncio.sleep(0.5))
        doomed.process.kill()
        await doomed.process.wait()
    await eventually(lambda: is_free(process.pid))
    await asyncio.sleep(1)
    await dap.start({"processId": process.pid})
    assert await dap.halt() == HANG.spin
    await dap.console("*flag = 3")
    await dap.request("disconnect")
    assert process.wait(20) == 0
    assert process.stdout.read() == "cudaSuccess flag=3\n"


async def test_the_end_of_an_attached_program_after_a_fault_is_told(dap, hang, running, attach_to):
    process = running(hang, "fault")
    await dap.start(attach_to(process.pid))
    await dap.halt()
    await dap.console("*flag = 1")
    assert await dap.go() == HANG.fault
    assert dap.stop["reason"] == "exception"
    await dap.request("disconnect")
    assert process.wait(20) == -9
    assert f"Process {process.pid} has ended" in dap.output("console")


@needs("cupy")
@pytest.mark.parametrize("starter", ["adapter", "server"])
async def test_kernel_string_through_the_server(dap, adapter_env, starter):
    config = python_config(STRING, "cupy", "clean", target=on_stdio("--multi", "-"))
    if starter == "server":
        config = {"target": on_stdio("-", sys.executable, STRING.path, "cupy", "clean")}
        config |= {"cwd": os.path.dirname(STRING.path), "sysroot": "/"}
    await dap.start(config, {STRING.path: [STRING.even]})
    assert await dap.halt() == STRING.even
    assert dap.top["source"]["path"] == STRING.path
    assert "with_cupy" in [each["name"] for each in dap.stack]
    block, thread = await dap.where()
    assert await dap.value("v") == await dap.value("i") == str(block * 256 + thread)
    await dap.set_breakpoints(STRING.path)
    assert await dap.go("next") == STRING.after_twice
    assert await dap.value("v") == str(2 * (block * 256 + thread))
    assert await dap.finish() == 0
    assert "result [5.0, -3.0]" in dap.output("stdout")


async def test_fault_through_the_server(dap, grid):
    await dap.start({"target": on_stdio("-", grid, "fault", "8"), "sysroot": "/"})
    await dap.halt()
    assert (dap.stop["reason"], await dap.where()) == ("exception", (3, 9))


def test_headless_attach_to_a_server(adapter_env, hang, running):
    process = running(hang)
    command = shlex.join(on_stdio("--attach", "-", process.pid)["command"])
    status, report = reported(adapter_env, "attach", "--server", command, "--print", "*flag = 5")
    assert_is_the_hang(status, report)
    assert process.wait(20) == 0
    assert process.stdout.read() == "cudaSuccess flag=5\n"


def test_headless_attach_to_a_port(adapter_env, hang, running):
    with private_network() as network:
        process = running(hang)
        words = server_path(), "--once", "--attach", ":2345", process.pid
        server = running(*network, *words, stderr=subprocess.STDOUT)
        assert any(
            "Listening" in line for line in itertools.chain([server.first_line], server.stdout)
        )
        arguments = "--remote", "localhost:2345", "--print", "*flag = 5"
        assert_is_the_hang(*reported(adapter_env, "attach", *arguments, prefix=network))
    assert process.wait(20) == 0


def assert_is_the_hang(status, report):
    assert (status, report["outcome"], report["messages"]) == (0, "detached", [])
    (stop,) = report["stops"]
    assert stop["frames"][0] == {"name": "wait_for", "path": HANG.path, "line": HANG.spin}
    assert sum(each["count"] for each in stop["otherThreads"]["grid"]) == 8


def test_headless_timeout_dumps_a_hang(adapter_env, hang, tmp_path):
    env = adapter_env | {"CUDA_LAUNCH_BLOCKING": "0"}
    status, report = reported(env, "run", "--timeout", "6", "--dump", tmp_path / "dump", "--", hang)
    assert (status, report["outcome"]) == (1, "timeout")
    assert report["stops"][0]["frames"][0]["line"] == HANG.spin
    status, report = reported(adapter_env, "core", tmp_path / "dump")
    assert (status, report["stops"][0]["frames"][0]["line"]) == (0, HANG.spin)


@needs("cupy")
def test_headless_breakpoints_in_a_large_grid(adapter_env):
    wish = f"{STRING.path}:{STRING.odd} if i == 77"
    arguments = (
        "--break",
        wish,
        "--max-stops",
        "1",
        "--",
        sys.executable,
        STRING.path,
        "cupy",
        "clean",
    )
    status, report = reported(adapter_env, "run", *arguments)
    (stop,) = report["stops"]
    assert (status, report["exitCode"], stop["locals"]["i"]) == (0, 0, "77")
    assert [each["name"] for each in stop["pythonStack"]] == ["with_cupy", "<module>"]


def test_headless_fault_leaves_a_dump_that_opens_elsewhere(adapter_env, tmp_path):
    script = tmp_path / "project" / "gather.py"
    script.parent.mkdir()
    shutil.copy(demo.SCRIPT, script)
    arguments = "--dump", "a dump", "--print", "weight", "--", sys.executable, "gather.py"
    status, live = reported(adapter_env, "run", *arguments, cwd=script.parent)
    assert (status, live["outcome"]) == (1, "faulted")
    (stop,) = live["stops"]
    assert (stop["frames"][0]["path"], stop["prints"][0]["value"]) == (str(script), "16")
    assert [each["name"] for each in stop["pythonStack"]] == ["main", "<module>"]
    moved = (script.parent / "a dump").rename(tmp_path / "moved")
    shutil.rmtree(script.parent)
    status, dumped = reported(
        adapter_env | {"XDG_CACHE_HOME": str(tmp_path / "other")}, "core", moved
    )
    (again,) = dumped["stops"]
    assert (status, again["frames"][0]["path"]) == (1, f"{moved}/sources{script}")
    assert (again["source"], again["locals"]) == (stop["source"], stop["locals"])
    assert again["focus"]["thread"] == stop["focus"]["thread"] == [32, 0, 0]


async def test_a_silent_gpu_is_looked_at_unseen(dap, hang):
    await dap.start({"program": hang}, {HANG.path: [HANG.fault]})
    await eventually(lambda: dap.log.read_text().count('signal-name="SIGINT"') == 2, 30)
    assert not dap.named("stopped")
    assert all(
        "the host goes on" in each for each in dap.output("console", "important").splitlines()
    )

import json
import os
import shlex
import socket
import subprocess
import sys

import pytest

from dap_cuda.gdb.problems import has_gpu
from tests.support import command_line


@pytest.mark.skipif(has_gpu(), reason="with a GPU the demo runs live, which tests/gpu covers")
def test_demo_without_a_gpu_says_so(adapter_env):
    done = command_line(adapter_env, "demo")
    assert done.returncode == 0
    assert "No NVIDIA GPU here" in done.stdout
    assert "weigh at gather.py:9    float value = *source;" in done.stdout
    assert "weight = 16.5" in done.stdout


def test_doctor_reports_each_check(adapter_env):
    done = command_line(adapter_env, "doctor", "--json")
    report = json.loads(done.stdout)
    status = {each["name"]: each["status"] for each in report["checks"]}
    for name in ("cuda-gdb", "disassemblers", "host debugging", "Python debugging", "NVRTC"):
        assert status[name] == "ok"
    assert (report["ok"], done.returncode) == ((True, 0) if has_gpu() else (False, 1))


@pytest.mark.parametrize(("command", "status"), [("doctor", 1), ("demo", 2)])
def test_missing_debugger_is_named(adapter_env, command, status):
    done = command_line(adapter_env | {"DAP_CUDA_GDB": "/no/such"}, command)
    assert done.returncode == status
    assert "$DAP_CUDA_GDB names /no/such" in done.stdout + done.stderr


def run_after(env, prelude, *words):
    script = f"{prelude}\nimport runpy; runpy.run_module('dap_cuda', run_name='__main__')"
    command = [sys.executable, "-c", script, *words]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def test_setup_without_a_network_says_so_and_ends_before_pythons_shutdown(adapter_env, tmp_path):
    """The shutdown crashes now and then, so the test is that it never begins."""
    folders = dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME", "RATTLER_CACHE_DIR"), str(tmp_path))
    env = {name: text for name, text in adapter_env.items() if "proxy" not in name.lower()}
    prelude = "import atexit; atexit.register(print, 'shutting down')"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env |= folders | {"HTTPS_PROXY": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        done = run_after(env, prelude, "setup")
    assert done.returncode == 2
    assert "Check the network and proxy settings" in done.stderr
    assert done.stdout.startswith("Installing cuda-gdb")
    assert "shutting down" not in done.stdout
    assert "shutting down" in run_after(env, prelude, "processes").stdout


def test_ctrl_c_during_start_up_is_no_crash(adapter_env):
    prelude = """
import signal, sys
def press_ctrl_c(event, arguments):
    if event == "import" and arguments[0] == "asyncio":
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(press_ctrl_c)
"""
    done = run_after(adapter_env, prelude, "processes")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_adapter_start_up_imports_nothing_heavy():
    probe = "import sys, dap_cuda.cli.main, dap_cuda.server.stdio; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout
    assert "dap_cuda.server.stdio" in loaded.split()
    assert not {"cuda.bindings", "numpy", "rattler", "psutil", "dotenv", "yaml"} & set(
        loaded.split()
    )


def test_processes_lists_what_can_be_attached_to(adapter_env, running):
    program = running(sys.executable, "-c", "print(flush=True); import time; time.sleep(60)")
    rows = json.loads(command_line(adapter_env, "processes", "--json").stdout)["processes"]
    (row,) = (each for each in rows if each["pid"] == program.pid)
    assert (shlex.split(row["command"]), row["usesCuda"]) == (program.args, False)
    assert os.getpid() not in [each["pid"] for each in rows]
    assert (
        f"{program.pid:>7}      {row['command']}\n" in command_line(adapter_env, "processes").stdout
    )


def test_with_no_command_and_no_editor_it_says_what_to_try(adapter_env):
    done = command_line(adapter_env)
    assert (done.returncode, done.stdout) == (2, "")
    assert "dap-cuda demo" in done.stderr


def test_a_closed_pipe_is_no_crash(adapter_env):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        command = [sys.executable, "-m", "dap_cuda", "processes", "--json"]
        done = subprocess.run(command, env=adapter_env, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (
        2,
        b"dap-cuda: Cannot write the output: Broken pipe.\n",
    )


async def test_an_editor_that_names_sources_by_uri_is_refused(dap):
    refusal = await dap.refused("initialize", {"adapterID": "x", "pathFormat": "uri"})
    assert 'pathFormat must be "path", and not "uri"' in refusal
    assert await dap.request("initialize", {"adapterID": "x", "pathFormat": "path"})

"""What a program gets under the real compute-sanitizer, which a stub of the driver lets start."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from dap_cuda.gdb.versions import driver_version
from tests.host.test_streams import Terminal
from tests.sanitizer.cases import start
from tests.support import command_line, eventually, has_ended, reported

DRIVER = """
static int nothing(void) { return 0; }
static void* table[512] = {(void*)4096, [1 ... 511] = nothing};
int cuGetExportTable(void** found, void* id) { *found = table; return 0; }
int cuInit(int flags) { return 100; }
"""
IS_WATCHED = "print('libsanitizer-collection' in open('/proc/self/maps').read(), flush=True)"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


def is_tidy(env):
    """cuda-gdb keeps its own folder."""
    return set(os.listdir(env["TMPDIR"])) <= {"cuda-dbg"}


def checked(code, *words):
    return "--check=race", "--", sys.executable, "-c", code, *words


def test_arguments_streams_and_variables_are_the_programs_own(adapter_env, driver):
    code = f"import os, sys; {IS_WATCHED}; print(sys.argv[1:], input(), os.environ['TMPDIR'])"
    words = checked(code, "--tool", "$(a) b", "")
    done = command_line(adapter_env | driver, "run", *words, input="fed\n")
    assert done.stdout == f"True\n['--tool', '$(a) b', ''] fed {adapter_env['TMPDIR']}\n"
    assert (done.returncode, done.stderr) == (0, "dap-cuda: No finding by race.\n")


def test_children_are_watched_and_a_crash_is_not_taken_for_success(adapter_env, driver):
    words = "sh", "-c", '"$@"; kill -SEGV $$', "sh", sys.executable, "-c", IS_WATCHED
    done = command_line(adapter_env | driver, "run", "--check=init", "--", *words)
    assert (done.returncode, done.stdout) == (1, "True\n")
    assert "status 139" in done.stderr


def test_a_signal_reaches_the_program(running, driver):
    code = "import signal; signal.signal(10, lambda *_: exit(print('got'))); print(flush=True)"
    words = checked(f"{code}; signal.pause()")
    command = running(sys.executable, "-m", "dap_cuda", "run", *words, env=driver)
    command.send_signal(signal.SIGUSR1)
    assert (command.wait(30), command.stdout.read()) == (0, "got\n")


async def test_a_program_that_was_stopped_can_still_fork(dap, driver):
    code = "import os; os.kill(os.getpid(), 19); os.system('echo forked')"
    await start(dap, {"code": code, "python": sys.executable, "env": driver}, "race")
    program = psutil.Process((await dap.event("process"))["body"]["systemProcessId"])
    await eventually(lambda: program.status() == psutil.STATUS_STOPPED)
    # Time for its parent to hear of it.
    await asyncio.sleep(0.2)
    program.resume()
    await dap.printed("forked")


def test_a_daemon_is_not_left_to_hang_without_the_sanitizer(adapter_env, driver, tmp_path):
    script = "sleep 100 </dev/null >/dev/null 2>&1 & echo $! > pid"
    words = "--check=race", "--", "sh", "-c", script
    status, report = reported(adapter_env | driver, "run", *words, cwd=tmp_path)
    assert (status, has_ended(int((tmp_path / "pid").read_text()))) == (0, True)
    assert "left running are killed" in report["messages"][0]
    assert is_tidy(adapter_env)


async def test_a_box_ticked_after_launch_keeps_the_editors_terminal(dap, driver):
    terminal = Terminal(dap)
    code = f"import getpass; {IS_WATCHED}; print(len(getpass.getpass())); input()"
    config = {"code": code, "python": sys.executable, "console": "integratedTerminal"}
    await start(dap, config | {"env": driver}, "race", supportsRunInTerminalRequest=True)
    await eventually(lambda: terminal.shows(b"True\r\nPassword: "))
    os.write(terminal.master, b"secret\r")
    await eventually(lambda: terminal.shows(b"6\r\n"))
    os.write(terminal.master, b"\x03")
    assert await dap.exit_code() == 128 + signal.SIGINT
    await eventually(lambda: terminal.relay.poll() == 0)
    os.close(terminal.master)
    os.close(terminal.slave)


async def test_a_disconnect_leaves_nothing(dap, driver, adapter_env):
    config = {"code": f"{IS_WATCHED}; input()", "python": sys.executable, "env": driver}
    await start(dap, config, "init")
    await dap.printed("True")
    await dap.request("disconnect")
    await eventually(lambda: is_tidy(adapter_env))


@pytest.mark.skipif(bool(driver_version()), reason="needs a machine with no NVIDIA driver")
async def test_with_no_gpu_it_says_so(dap, host):
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    await dap.request("launch", {"program": host, "checks": ["race"]})
    assert "There is no NVIDIA GPU here" in await dap.refused("configurationDone")

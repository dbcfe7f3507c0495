"""`dap-cuda watch` on one program. The driver is a stand-in, which hands over real dumps."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.sources.naming import program_name
from tests.dump.test_reports import with_ended_warps
from tests.jobs.support import WATCH, finish, read_until, started, until, watcher_of
from tests.support import HOST, Marked, command_line, no_run_folder, own_validator, reported

STAND_IN = Marked("jobs/on_stand_in.py")
FAULT = demo.ATTACH["coreFile"]
FAULT_LINE = Path(demo.SCRIPT).read_text().split("\n").index("  float value = *source;") + 1
PYTHONS = [sys.executable, os.environ.get("DAP_CUDA_OTHER_PYTHON")]


@pytest.fixture(scope="module")
def driver_folder(build):
    built = Path(build("cc", "fake_driver.c", "-shared", "-fPIC", "-O1"))
    return str(built.rename(built.with_name("libcuda.so.1")).parent)


@pytest.fixture
def on_driver(adapter_env, driver_folder, tmp_path):
    shutil.copy(demo.SCRIPT, tmp_path)
    return adapter_env | {"LD_LIBRARY_PATH": driver_folder}


def test_a_good_run_is_a_plain_one(adapter_env, tmp_path):
    code = (
        "import os, signal, sys\n"
        "print(input(), sys.argv[1:], signal.getsignal(signal.SIGTERM) == signal.SIG_DFL,"
        " signal.pthread_sigmask(0, []), 'json' in sys.modules)\n"
        "print(os.environ['A'], file=sys.stderr)"
    )
    words = ["A=b c", sys.executable, "-c", code, "--json"]
    done = command_line(adapter_env, "watch", "--", *words, input="typed\n", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "b c\n")
    assert done.stdout == "typed ['--json'] True set() False\n"
    assert not (tmp_path / "dap-cuda-watch").exists()


@pytest.mark.parametrize("name", ["sys.exit", "os._exit"])
def test_the_exit_functions_still_act_as_built_in_ones(adapter_env, tmp_path, name):
    code = (
        "import copy, os, pickle, sys\n"
        f"class App: stop = {name}\n"
        "assert pickle.loads(pickle.dumps(App.stop)) is App.stop is copy.deepcopy(App.stop)\n"
        "print(App.stop, App.stop.__name__, flush=True); App().stop(0)"
    )
    plain = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    done = command_line(adapter_env, "watch", sys.executable, "-c", code, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, plain.stdout, "")


def test_an_exception_needs_no_more_than_its_traceback(adapter_env, tmp_path):
    status, report = reported(adapter_env, "watch", sys.executable, "-c", "1 / 0", cwd=tmp_path)
    assert (status, report["outcome"], report["exitCode"], report["stops"]) == (1, "exited", 1, [])
    assert not (tmp_path / "dap-cuda-watch").exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_comes_once(adapter_env, tmp_path, send):
    code = (
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [34, 35]); print('ready', flush=True)\n"
        "while signal.sigwait([34, 35]) == 34: print('got', flush=True)"
    )
    with started(adapter_env, *WATCH, sys.executable, "-c", code, cwd=tmp_path) as job:
        read_until(job.stdout, "ready")
        send(job.pid, 34)
        os.kill(job.pid, 35)
        assert finish(job) == (0, "got\n", "")


def test_a_crash_has_its_python_stack(adapter_env, tmp_path):
    (script := tmp_path / "größe.py").write_text("import ctypes\n\nctypes.string_at(0)\n")
    status, report = reported(adapter_env, "watch", sys.executable, script, cwd=tmp_path)
    (stop,) = report["stops"]
    assert (status, report["exitCode"], stop["title"]) == (1, 139, "Signal SIGSEGV")
    assert stop["place"] == {"name": "<module>", "path": str(script), "line": 3}


@pytest.mark.parametrize("victim", ["watcher", "command"])
def test_the_job_outlives_its_watcher(adapter_env, tmp_path, victim):
    code = (
        "print('ready', flush=True); input()\n"
        "from dap_cuda.demo.gather import KERNEL, compile_kernel\n"
        "print(compile_kernel(KERNEL, [b'-arch=sm_90'])[1:4])"
    )
    with started(adapter_env, *WATCH, sys.executable, "-c", code, cwd=tmp_path) as job:
        read_until(job.stdout, "ready")
        (watcher_of(job) if victim == "watcher" else job).kill()
        status, output, errors = finish(job, "\n")
    assert output == "b'ELF'\n"
    if victim == "watcher":
        assert (status, errors) == (
            0,
            "dap-cuda: The watcher ended early, so there is no report.\n",
        )


def test_a_kernel_string_gets_lines_and_stays_optimised(adapter_env, tmp_path):
    code = (
        "from dap_cuda.demo.gather import KERNEL, compile_kernel\n"
        "open('built', 'wb').write(compile_kernel(KERNEL, [b'-arch=sm_90']))"
    )
    done = command_line(adapter_env, "watch", sys.executable, "-c", code, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    built = (tmp_path / "built").read_bytes()
    assert program_name(KERNEL).encode() in built
    assert b".debug_line" in built
    assert b".debug_info" not in built


@pytest.mark.parametrize(("mode", "exit_code"), [("raises", 1), ("goes_on", 134), ("late", 1)])
def test_a_fault_is_reported_and_is_never_a_success(on_driver, tmp_path, mode, exit_code):
    words = ["--out", "out", "--", sys.executable, STAND_IN.path, mode, FAULT]
    status, report = reported(on_driver, "watch", *words, cwd=tmp_path)
    assert (status, report["outcome"], report["exitCode"]) == (1, "faulted", exit_code)
    (stop,) = report["stops"]
    assert stop["title"] == "GPU fault: Warp Illegal Address"
    assert (stop["focus"]["block"], stop["focus"]["thread"]) == ([1, 0, 0], [32, 0, 0])
    assert stop["place"] == {"name": "weigh", "path": f"{tmp_path}/gather.py", "line": FAULT_LINE}
    assert [(e["kernel"], e["line"], e["count"]) for e in stop["launches"]] == [
        ("gather", STAND_IN.launches, 1),
        ("fill", STAND_IN.launches, 4095),
    ]
    assert f"was launched at on_stand_in.py:{STAND_IN.launches}." in stop["detail"]
    if mode != "raises":
        return
    assert stop["pythonStack"][-1]["name"] == "<module>"

    # On another machine, which has none of the sources.
    laptop = shutil.move(tmp_path / "out", tmp_path / "laptop")
    (tmp_path / "gather.py").unlink()
    assert not any(each.stat().st_mode & 0o077 for each in [laptop, *laptop.rglob("*")])
    assert sum(each.stat().st_size for each in laptop.rglob("*")) < 1 << 20
    done = command_line(on_driver, "report", laptop)
    assert done.returncode == 1
    assert f"> {FAULT_LINE:2}    float value = *source;" in done.stdout
    _, opened = reported(on_driver, "core", laptop, "--print", "weight")
    assert opened["stops"][0]["prints"][0]["value"] == "16"
    assert opened["stops"][0]["frames"][0]["line"] == FAULT_LINE


@pytest.mark.parametrize("ending", ["return", "thread", "reset", "destroy"])
def test_a_late_fault_fails_a_program_that_is_not_python(
    on_driver, driver_folder, build, tmp_path, ending
):
    linked = f"-L{driver_folder}", "-Wl,--no-as-needed", "-l:libcuda.so.1", "-pthread"
    words = build("cc", "jobs/last_kernel.c", *linked), ending
    done = command_line(on_driver, "watch", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "launched\n", "")
    status, report = reported(on_driver, "watch", *words, FAULT, cwd=tmp_path)
    assert (status, report["outcome"], report["exitCode"]) == (1, "faulted", 1)
    assert report["stops"][0]["title"] == "GPU fault: Warp Illegal Address"


@pytest.mark.parametrize("ending", ["sys.exit", "os._exit"])
def test_a_fault_with_no_dump_is_no_success(on_driver, tmp_path, ending):
    code = f"import os, runpy, sys; runpy.run_path(sys.argv.pop(1)); {ending}(0)"
    words = sys.executable, "-c", code, STAND_IN.path, "no_dump", FAULT
    done = command_line(on_driver, "watch", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("left no dump: Illegal address.")) == (1, 1)


def test_the_preloaded_library_leaves_other_programs_alone(adapter_env, build, tmp_path):
    checked = build("cc", "host.c", "-fsanitize=address", "-pthread", "-ldl")
    env = adapter_env | {"LD_PRELOAD": "libm.so.6", "TZDIR": "/nowhere"}
    script = f'TZ=UTC-3 date -d @0 +%H; echo "${{LD_PRELOAD%%:*}}"; {checked} > /dev/null'
    done = command_line(env, "watch", "sh", "-c", script, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("03\nlibm.so.6\n", "")


@pytest.mark.parametrize(("words", "is_on"), [([], True), (["CUDA_INJECTION64_PATH=a.so"], False)])
def test_dumps_stay_off_under_a_profiler(adapter_env, tmp_path, words, is_on):
    code = (
        "import ctypes; print(ctypes.CDLL(None).getenv(b'CUDA_ENABLE_COREDUMP_ON_EXCEPTION') != 0)"
    )
    done = command_line(adapter_env, "watch", *words, sys.executable, "-c", code, cwd=tmp_path)
    assert done.stdout == f"{is_on}\n"


def test_a_folder_that_cannot_be_written_costs_only_the_dump(on_driver, tmp_path):
    words = ["--out", "gather.py/out", sys.executable, STAND_IN.path, "raises", FAULT]
    done = command_line(on_driver, "watch", *words, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("Cannot write in") == 1
    assert f"weigh at gather.py:{FAULT_LINE}" in done.stderr


@pytest.mark.parametrize(("percent", "attaches"), [("0\n0", 0), ("0\n100", 1), ("[N/A]", 1)])
def test_a_look_attaches_only_if_a_gpu_may_be_busy(on_driver, tmp_path, percent, attaches):
    (tools := tmp_path / "tools").mkdir()
    debugger = tools / "cuda-gdb"
    debugger.write_text(f'#!/bin/sh\necho "$@" >> {tools}/log\nexec {find_debugger("")} "$@"')
    (tools / "nvidia-smi").write_text(f"#!/bin/sh\necho '{percent}'")
    for each in tools.iterdir():
        each.chmod(0o700)
    (tools / "log").touch()
    env = on_driver | {"PATH": f"{tools}:{on_driver['PATH']}", "DAP_CUDA_GDB": str(debugger)}
    words = [sys.executable, STAND_IN.path, "waits", FAULT]
    with started(env, *WATCH, "--signal", "usr2", *words, cwd=tmp_path) as job:
        read_until(job.stdout, "waiting")
        # As a scheduler sends it, to each process.
        os.killpg(job.pid, signal.SIGUSR2)
        said = read_until(job.stderr, "The job runs on")
        assert finish(job, "\n")[0] == 0
    assert (tools / "log").read_text().count("-p ") == attaches
    assert f"on_stand_in.py:{STAND_IN.waits}" in said
    assert "cannot be read" not in said
    assert "Where the program is" in said


def test_a_kernel_is_still_loaded_when_its_late_fault_is_dumped(on_driver, tmp_path):
    words = sys.executable, STAND_IN.path, "late", FAULT
    assert "dumped\nunloaded\n" in command_line(on_driver, "watch", *words, cwd=tmp_path).stdout


def test_a_kernel_string_outside_the_working_folder_is_found(on_driver, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with (script := tmp_path / "gather.py").open("w") as file:
        file.write(
            f'import runpy, sys\nKERNEL = r"""{KERNEL}"""\n'
            "from _dap_cuda_agent.libraries.builds import ask_build\n"
            "ask_build([KERNEL], [], 'nvrtc', [])\n"
            "runpy.run_path(sys.argv.pop(1))\n"
        )
    words = sys.executable, script, STAND_IN.path, "late", FAULT
    (stop,) = reported(on_driver, "watch", *words, cwd=elsewhere)[1]["stops"]
    assert (stop["place"]["path"], stop["place"]["line"]) == (str(script), 4)


def test_a_fault_whose_thread_has_ended_is_on_its_line(on_driver, tmp_path):
    words = sys.executable, STAND_IN.path, "late", with_ended_warps(FAULT, tmp_path / "ended.xz")
    (stop,) = reported(on_driver, "watch", *words, cwd=tmp_path)[1]["stops"]
    assert (stop["title"], stop["focus"]) == ("GPU fault: Warp Illegal Address", None)
    assert stop["place"] == {"name": "weigh", "path": f"{tmp_path}/gather.py", "line": FAULT_LINE}


def test_a_stall_is_a_time_with_no_launch(on_driver, tmp_path):
    words = ["--json", "--stall", "2", sys.executable, STAND_IN.path, "busy", FAULT]
    with started(on_driver, *WATCH, *words, cwd=tmp_path) as job:
        assert "progress" not in read_until(job.stderr, "waiting")
        assert "There has been no progress for 2 s." in read_until(job.stderr, "The job runs on")
        status, output, errors = finish(job, "\n")
    own_validator("report").validate(report := json.loads(output))
    assert (status, report["exitCode"], errors) == (0, 0, "")
    assert report["stops"][0]["launches"][0]["count"] == 301


def test_a_loop_at_the_top_of_a_script_is_no_stall(adapter_env, tmp_path):
    code = "import time\nfor step in range(1000, 1050): time.sleep(0.1)"
    done = command_line(adapter_env, "watch", "--stall=3", sys.executable, "-c", code, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_time_out_ends_a_program_that_is_not_python(adapter_env, host, tmp_path):
    words = ["--timeout", "1", "sh", "-c", f"trap '' TERM; {host} spin; echo went on"]
    status, report = reported(adapter_env, "watch", "--kill-after", "0.5", *words, cwd=tmp_path)
    assert (status, report["outcome"], report["exitCode"]) == (1, "timeout", None)
    assert report["groups"][0]["frames"][0]["path"] == HOST.path


@pytest.mark.parametrize("python", PYTHONS, ids=["own", "other"])
def test_each_python_gives_the_line_of_a_launch(on_driver, tmp_path, python):
    if not python:
        pytest.skip("needs DAP_CUDA_OTHER_PYTHON")
    # Any GPU library's import loads the log.
    (tmp_path / "warp.py").touch()
    (tmp_path / "app.py").write_text(
        "import ctypes, sys, threading, warp\n"
        "launch = ctypes.CDLL('libcuda.so.1').cuLaunchKernel\n"
        "kernel = ctypes.create_string_buffer(bytes(8) + b'_Z4stepPf'), *[0] * 10\n"
        "def twice():\n"
        "    launch(*kernel)\n"
        "    launch(*kernel)\n"
        "for _ in range(100): twice()\n"
        "(thread := threading.Thread(target=twice)).start(); thread.join()\n"
        "launch(*kernel); print('ready', flush=True); input()\n"
    )
    with started(
        on_driver, *WATCH, "--json", "--signal=USR1", python, "app.py", cwd=tmp_path
    ) as job:
        read_until(job.stderr, "ready")
        job.send_signal(signal.SIGUSR1)
        read_until(job.stderr, "The job runs on")
        launches = json.loads(finish(job, "\n")[1])["stops"][0]["launches"]
    has_lines = python != sys.executable or sys.version_info >= (3, 11)
    assert [(each["kernel"], each["line"]) for each in launches[:5]] == (
        [("step", line) for line in (9, 6, 5, 6, 5)] if has_lines else [("step", None)]
    )


def test_a_process_watches_itself(on_driver, tmp_path):
    code = (
        "import os, runpy, sys, dap_cuda\n"
        "dap_cuda.watch(out='out'); dap_cuda.watch(out='again')\n"
        "assert not open(f'/proc/self/task/{os.getpid()}/children').read()\n"
        "runpy.run_path(sys.argv.pop(1))"
    )
    with started(
        on_driver, sys.executable, "-c", code, STAND_IN.path, "late", FAULT, cwd=tmp_path
    ) as job:
        status, _, errors = finish(job)
    assert status == 1
    assert errors.count(f"weigh at gather.py:{FAULT_LINE}") == 1
    until(lambda: no_run_folder(on_driver))
    assert len(list(tmp_path.glob("*/*/dump-*"))) == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "watch needs a command"),
        (["nowhere"], "Cannot run nowhere: No such file"),
        (["train.py"], "Name the interpreter too"),
        (["srun", "app"], "srun dap-cuda watch"),
        (["--signal", "KILL", "true"], "is not one of HUP"),
    ],
)
def test_a_bad_command_line(adapter_env, words, said):
    done = command_line(adapter_env, "watch", *words)
    assert done.returncode == 2
    assert said in done.stderr

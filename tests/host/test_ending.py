"""How a launched program and its children end."""

import asyncio
import signal
import subprocess
import sys

import psutil
import pytest

from tests.host.test_streams import terminal  # noqa: F401
from tests.support import HOST, Marked, command_line, eventually, on_stdio, python_config, reported

ALONE = Marked("alone.py")


async def until_ready(dap, folder, *args, **more):
    await dap.start(python_config(ALONE, *args, cwd=str(folder), **more))
    await eventually((folder / "ready").exists)


@pytest.mark.parametrize("how", ["debugged", "noDebug", "remote"])
@pytest.mark.parametrize(("args", "code"), [([], 130), (["handler"], 1)])
async def test_terminate_lets_python_clean_up(dap, tmp_path, args, code, how):
    more = {"noDebug": {"noDebug": True}, "remote": {"target": on_stdio("--multi", "-")}}
    await until_ready(dap, tmp_path, "cleans_up", *args, **more.get(how, {}))
    await dap.request("terminate")
    assert await dap.exit_code() == code
    assert "finally\n" in dap.output("stdout")
    assert "atexit\n" in dap.output("stdout")
    assert (tmp_path / "buffered").read_text() == "kept"


@pytest.mark.parametrize("args", [[], ["handler"]])
async def test_terminate_at_a_python_stop_runs_only_the_clean_up(dap, tmp_path, args):
    config = python_config(ALONE, "cleans_up", *args, cwd=str(tmp_path))
    await dap.start(config, {ALONE.path: [ALONE.ready, ALONE.ready + 4]})
    await dap.halt()
    await dap.request("terminate")
    assert await dap.exit_code() != 137
    assert dap.output("stdout") == "finally\natexit\n"
    assert not (tmp_path / "ready").exists()


# The expression is over by then, and debugpy is sending its answer.
IN_THE_ANSWER = (
    "w = sys.modules['pydevd'].get_global_debugger().writer\n"
    "w.add_command = lambda _, w=w: delattr(w, 'add_command') or {}"
)


@pytest.mark.parametrize(("args", "code"), [([], 130), (["handler"], 1)])
@pytest.mark.parametrize("form", ["{}", "waited = {}", pytest.param(IN_THE_ANSWER, id="answer")])
async def test_terminate_in_an_evaluation_runs_only_the_clean_up(
    dap, tmp_path, python, args, code, form
):
    config = python_config(ALONE, "cleans_up", *args, cwd=str(tmp_path), python=python)
    await dap.start(config, {ALONE.path: [ALONE.ready]})
    await dap.halt()
    endless = form.format("Path('evaluating').touch() or time.sleep(600)")
    dap.send("evaluate", {"expression": endless, "context": "repl", "frameId": dap.top["id"]})
    await eventually((tmp_path / "evaluating").exists)
    await dap.request("terminate")
    assert await dap.exit_code() == code
    assert dap.output("stdout") == "finally\natexit\n"
    assert not (tmp_path / "ready").exists()


async def test_terminate_wakes_the_main_thread(dap, tmp_path):
    await until_ready(dap, tmp_path, "sleeps_among_threads", debugPython=False)
    await dap.request("terminate")
    assert await dap.exit_code() == 130


async def test_terminate_at_a_breakpoint_or_a_crash(dap, host):
    await dap.start({"program": host}, {HOST.path: [HOST.loop]})
    await dap.halt()
    await dap.request("terminate")
    assert await dap.exit_code() == 128 + signal.SIGTERM
    assert not dap.output("stdout")
    await dap.request("restart", {"arguments": {"program": host, "args": ["crash"]}})
    await dap.halt()
    await dap.request("terminate")
    assert await dap.exit_code() in (128 + signal.SIGSEGV, 128 + signal.SIGTERM)


@pytest.mark.parametrize("by", ["second request", "time limit"])
async def test_program_that_will_not_end_is_killed(dap, tmp_path, by):
    await until_ready(dap, tmp_path, "stubborn", killAfter=1 if by == "time limit" else 600)
    await dap.request("terminate")
    if by == "second request":
        await dap.printed("no\n")
        assert not dap.named("terminated")
        await dap.request("terminate")
    assert await dap.exit_code() == 137
    assert ("did not end within 1 s" in dap.output("console")) == (by == "time limit")


async def test_terminate_asks_the_children_of_a_script_too(dap, tmp_path):
    script = f"{sys.executable} {ALONE.path} cleans_up; true"
    await dap.start({"program": "sh", "args": ["-c", script], "cwd": str(tmp_path)})
    await eventually((tmp_path / "ready").exists)
    await dap.request("terminate")
    assert await dap.exit_code() == 128 + signal.SIGTERM
    assert dap.output("stdout") == "finally\natexit\n"


@pytest.mark.parametrize("no_debug", [False, True])
@pytest.mark.parametrize("console", ["internalConsole", "integratedTerminal"])
async def test_children_outlive_a_clean_exit(dap, terminal, tmp_path, console, no_debug):  # noqa: F811
    more = {"cwd": str(tmp_path), "console": console, "noDebug": no_debug}
    config = python_config(ALONE, "leaves_children", **more)
    await dap.start(config, supportsRunInTerminalRequest=True)
    assert await dap.exit_code() == 0
    await dap.request("disconnect")
    await dap.process.wait()
    (tmp_path / "go").touch()
    await eventually(lambda: (tmp_path / "child").exists() and (tmp_path / "daemon").exists())
    if console == "integratedTerminal":
        await eventually(lambda: terminal.relay.poll() == 0)


def test_debugged_worker_outlives_a_clean_exit(adapter_env, tmp_path):
    arguments = "--break", f"{ALONE.path}:{ALONE.waits} if False", sys.executable, ALONE.path
    script = (
        '"$@" leaves_children && touch go && until [ -e child -a -e daemon ]; do sleep .1; done'
    )
    done = command_line(
        adapter_env, "run", *arguments, prefix=["sh", "-c", script, "sh"], cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("script", "code"),
    [("kill -SEGV $$", 139), ("kill -INT $$", 130), ("trap 'exit 5' USR1; kill -USR1 $$", 5)],
)
async def test_no_debug_never_stops(dap, script, code):
    await dap.start({"program": "sh", "args": ["-c", f"ulimit -c 0; {script}"], "noDebug": True})
    assert await dap.exit_code() == code


async def test_no_debug_never_stops_on_a_server(dap, host):
    server = on_stdio("--multi", "-")
    await dap.start({"program": host, "args": ["crash"], "noDebug": True, "target": server})
    assert await dap.exit_code() == 139


async def test_no_debug_leaves_nothing_when_the_editor_goes(dap, host):
    await dap.start({"program": host, "args": ["family"], "noDebug": True})
    await dap.printed("spinning")
    assert "without debugging" in await dap.refused("pause", {"threadId": 1})
    dap.process.stdin.close()
    assert await asyncio.wait_for(dap.process.wait(), 20) == 0


def test_signal_to_the_group_spares_the_drivers_debug_agent(adapter_env):
    words = "--timeout", "30", sys.executable, ALONE.path, "has_debug_agent"
    done = command_line(adapter_env, "run", *words, start_new_session=True)
    assert (done.returncode, done.stdout) == (0, "agent lives: True\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
async def test_signal_to_each_process_of_the_job_is_the_programs(running, tmp_path, number):
    script = 'echo; exec "$@"'
    words = "-m", "dap_cuda", "run", sys.executable, ALONE.path, "handles", number.name
    tool = running("sh", "-c", script, "sh", sys.executable, *words, cwd=tmp_path)
    await eventually((tmp_path / "ready").exists)
    for process in [*psutil.Process(tool.pid).children(recursive=True), tool]:
        process.send_signal(number)
    assert tool.communicate(timeout=60) == (f"{number.name}\n", None)
    assert tool.returncode == 0


@pytest.mark.parametrize("sigint", ["default", "ignore"])
def test_timeout_reports_and_then_asks(adapter_env, tmp_path, sigint):
    """A shell has its background jobs ignore SIGINT."""
    arguments = "--timeout", "3", sys.executable, ALONE.path, "cleans_up"
    prefix = ["env", f"--{sigint}-signal=INT"]
    status, report = reported(adapter_env, "run", *arguments, prefix=prefix, cwd=tmp_path)
    assert (status, report["outcome"], len(report["stops"])) == (1, "timeout", 1)
    assert (tmp_path / "buffered").read_text() == "kept"


async def test_sigint_to_the_command_reports_and_is_passed_on(adapter_env, tmp_path):
    words = ["run", "--", sys.executable, ALONE.path, "cleans_up"]
    with subprocess.Popen(
        [sys.executable, "-m", "dap_cuda", *words],
        env=adapter_env,
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tool:
        await eventually((tmp_path / "ready").exists)
        tool.send_signal(signal.SIGINT)
        output, errors = tool.communicate(timeout=60)
    assert (tool.returncode, output) == (1, "finally\natexit\n")
    assert errors.index("Stack") < errors.index("KeyboardInterrupt")

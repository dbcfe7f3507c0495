"""Bad input and broken set-ups: one message with the cause, and no hang."""

import asyncio
import contextlib
import resource
import shlex
import shutil

import pytest

from dap_cuda.client.client import RequestFailed
from dap_cuda.gdb.locate import find_debugger
from dap_cuda.gdb.process import GdbGone, GdbProcess
from tests.support import HOST, eventually, on_stdio


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


async def test_bad_configurations_are_refused_and_a_good_one_still_works(dap, host, tmp_path):
    (tmp_path / "bad.env").write_text("A=1\n\nnot a setting\n")
    for change, cause in [
        ({"program": "/no/such"}, "/no/such does not exist"),
        ({"program": str(tmp_path)}, "is a folder"),
        ({"program": HOST.path}, "neither an executable"),
        ({"program": None, "programm": host}, 'nearest known key is "program"'),
        ({"program": None}, 'needs either "program"'),
        ({"args": 5.5}, "`args`"),
        ({"args": "'open"}, "No closing quotation"),
        ({"args": ["a\0"]}, "NUL"),
        ({"env": {"A": True}}, "`env"),
        ({"env": {"A=B": "1"}}, "cannot be the name"),
        ({"envFile": "/no/such"}, "envFile"),
        ({"envFile": str(tmp_path / "bad.env")}, "Line 3"),
        ({"cwd": "/no/such"}, 'Check "cwd"'),
        ({"console": "tty"}, "`console`"),
        ({"program": __file__, "python": "/no/such"}, 'Check "python"'),
        ({"debuggerPath": "/no/such"}, "debuggerPath names /no/such"),
        ({"debuggerPath": "/bin/false"}, "exited with status 1"),
        ({"initCommands": ["nonsense"]}, '"initCommands" failed'),
        ({"logFile": "/no/such/log"}, "logFile"),
        ({"processId": 12}, '"request" to be "attach"'),
        ({"stdin": "/no/such"}, 'Cannot read "stdin"'),
        ({"ssh": "-oProxyCommand=x"}, "[user@]host"),
        ({"ssh": "box", "target": {"port": 1}}, "not both"),
        ({"target": {"host": "box"}}, 'either "command"'),
        ({"target": {"port": "http"}}, '"target.port" must be a number'),
    ]:
        assert cause in await dap.refused("launch", {"program": host} | change)
    assert "coreFile" in await dap.refused("attach", {})
    assert not dap.output("important")
    await dap.start({"program": host, "stopOnEnty": True})
    assert await dap.exit_code() == 0
    assert 'The nearest known key is "stopOnEntry"' in dap.output("console")


async def test_nsight_configuration(dap, host):
    config = {
        "name": "x",
        "type": "dap-cuda",
        "request": "launch",
        "program": host,
        "args": "exit 3",
    }
    config |= {"miDebuggerPath": find_debugger(), "stopAtEntry": True, "onAPIError": "stop"}
    config |= {"environment": [{"name": "K", "value": "v"}], "preRunCommands": ["echo ready\\n"]}
    await dap.start(config | {"breakOnLaunch": True, "additionalSOLibSearchPath": "/a;/b"})
    assert await dap.halt() == HOST.main
    assert (await dap.console('(char*)getenv("K")')).endswith('"v"')
    assert await dap.finish() == 3
    assert dap.output("console") == "ready\nThe program ended with status 3.\n"


async def test_bad_initialize_is_refused_and_a_good_one_answered_once(dap):
    assert "linesStartAt1" in await dap.refused("initialize", {"linesStartAt1": "yes"})
    assert (await dap.request("initialize", {"adapterID": "dap-cuda"}))["supportsCancelRequest"]


async def test_early_answer_to_initialize_is_the_only_one_when_disconnect_follows(dap):
    answer = dap.send("initialize", {"adapterID": "dap-cuda"})
    await dap.request("disconnect")
    assert (await answer)["success"]


async def test_bad_requests(dap):
    assert "does not support the request 'frobnicate'" in await dap.refused("frobnicate")
    assert "threadId" in await dap.refused("stackTrace", {"threadId": "one"})
    assert "launch or attach first" in await dap.refused("next", {"threadId": 1})
    assert "Unknown filter" in await dap.refused("setExceptionBreakpoints", {"filters": ["x"]})
    dap.process.stdin.write(b"Content-Length: 3\r\n\r\n{]}Content-Length: 2\r\n\r\n{}")
    assert await dap.request("threads") == {"threads": []}
    assert dap.output("console").count("Ignored: ") == 2


async def test_stream_that_is_not_dap_ends_with_the_reason(dap):
    dap.process.stdin.write(b"GET / HTTP/1.1\r\n\r\n")
    await dap.event("terminated")
    assert "Content-Length" in dap.output("important")
    await dap.process.wait()


async def test_ptrace_denied(dap, host, build, tmp_path):
    words = shlex.join([build("cc", "deny_ptrace.c"), find_debugger()])
    confined = script(tmp_path / "confined", f'exec {words} "$@"')
    with pytest.raises(RequestFailed, match="SYS_PTRACE"):
        await dap.start({"program": host, "debuggerPath": confined})
    await dap.event("terminated")
    assert not dap.output("important")


@pytest.mark.parametrize(
    "printed", ["Could not find CUDA Debugger back-end", "fatal: Incompatible CUDA driver version."]
)
@pytest.mark.parametrize("is_remote", [False, True])
async def test_programs_own_output_never_ends_it(dap, printed, is_remote):
    server = {"target": on_stdio("--multi", "-")} if is_remote else {}
    await dap.start({"program": "/bin/sh", "args": ["-c", f"echo {printed}; sleep 0.3"], **server})
    assert await dap.exit_code() == 0
    assert not dap.output("console", "important")


async def test_drivers_complaint_is_explained(dap, build, tmp_path):
    driver = shutil.copy(build("cc", "host.c", "-shared", "-fPIC"), tmp_path / "libcuda.so.1")
    script = "echo Could not find CUDA Debugger back-end; read line"
    await dap.start({"program": "sh", "args": ["-c", script], "env": {"LD_PRELOAD": str(driver)}})
    await eventually(lambda: "libcudadebugger.so.1" in dap.output("console"))


async def test_text_that_only_quotes_a_complaint_ends_nothing(dap, host):
    complaint = "ptrace: Operation not permitted"
    await dap.start({"program": host, "args": ["echo", complaint], "stopOnEntry": True})
    await dap.halt()
    assert complaint in await dap.console("-exec print argv[2]")
    await dap.console("-eof")
    assert await dap.finish() == 0
    assert not dap.output("important")


@pytest.mark.parametrize("state", ["running", "stopped"])
async def test_debugger_dies(dap, host, state):
    await dap.start({"program": host, "args": ["family"], "stopOnEntry": state == "stopped"})
    await (dap.halt() if state == "stopped" else dap.printed("spinning"))
    assert dap.debugger().rlimit(resource.RLIMIT_CORE)[0] == 0
    dap.debugger().kill()
    await dap.event("terminated")
    assert dap.output("important").count("cuda-gdb was killed by signal 9") == 1
    assert "has ended" in await dap.refused("continue", {"threadId": 1})


@pytest.mark.parametrize(("ending", "code"), [("kill -KILL $$", 137), ("exit 3", 3)])
async def test_an_exit_that_cuda_gdb_never_reports_ends_the_session(dap, ending, code):
    command = f"echo ready; while [ ! -e {dap.log}.go ]; do :; done; {ending}"
    await dap.start({"program": "/bin/sh", "args": ["-c", command]})
    await dap.printed("ready")
    dap.debugger().suspend()
    open(f"{dap.log}.go", "x").close()
    assert await dap.exit_code() == code
    assert f"status {code}, and cuda-gdb missed that" in dap.output("console")


async def test_frozen_debugger_cannot_block_cancel_or_disconnect(dap, host):
    await dap.start({"program": host}, {HOST.path: [HOST.loop]})
    await dap.halt()
    dap.debugger().suspend()
    stuck = dap.send("evaluate", {"expression": "i"})
    await eventually(lambda: dap.log.read_text().splitlines()[-1].split()[1] == "mi>")
    queued = dap.send("threads")
    await dap.request("cancel", {"requestId": dap.requests[-1]})
    assert (await queued)["message"] == "cancelled"
    read = dap.send("stackTrace", {"threadId": dap.thread})
    step = dap.send("next", {"threadId": dap.thread})
    assert (await read)["message"] == "cancelled"
    await dap.request("disconnect")
    assert not any(each["success"] for each in await asyncio.gather(stuck, step))


@pytest.mark.parametrize("turns", range(1, 7))
async def test_closing_cuda_gdb_while_it_is_being_started(turns, tmp_path):
    process = GdbProcess(lambda channel, text: None)
    starting = asyncio.create_task(process.start(find_debugger(), [], str(tmp_path), {}))
    for _ in range(turns):
        await asyncio.sleep(0)
    await process.close()
    with contextlib.suppress(GdbGone):
        await starting
    with pytest.raises(GdbGone):
        await process.send("-gdb-version")

"""The program's arguments, environment, input and output."""

import fcntl
import json
import os
import struct
import subprocess
import sys
import termios

import pytest

from tests.support import HOST, PROGRAMS, Marked, eventually, python_config

REPORT = """
import json, os, sys
print(json.dumps({"argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}))
"""


async def test_arguments_input_and_output_arrive_unchanged(dap, host):
    args = ["a b", "", "'\"", "$HOME `id` *", "x\ny", "é\\", "> out", "-"]
    await dap.start({"program": host, "args": ["echo", *args]})
    lines = ['^done,x="1"', "*stopped", "\x03\x04\x1a\r é", "z" * 200_000]
    for line in lines:
        await dap.console(line)
    await dap.console("-eof")
    assert await dap.exit_code() == 0
    assert dap.output("stdout") == "".join(f"[{each}]" for each in args) + "\n".join(lines) + "\n"
    assert dap.output("stderr") == "to stderr\r\n"


async def test_input_can_be_given_at_a_stop(dap, host):
    await dap.start({"program": host, "args": "echo 'one word'", "stopOnEntry": True})
    await dap.halt()
    await dap.console("-stdin early")
    await dap.console("-eof")
    assert await dap.finish() == 0
    assert dap.output("stdout") == "[one word]early\n"


async def test_output_is_shown_by_the_next_stop(dap, host):
    await dap.start({"program": host}, {HOST.path: [HOST.loop_done + 1]})
    await dap.halt()
    assert dap.output("stdout") == "total 285\n"


async def test_all_output_comes_before_exited(dap, tmp_path):
    script = tmp_path / "loud.py"
    script.write_text("import os\nprint('é' * 1_000_000, flush=True)\nos.write(1, b'\\xff end')")
    await dap.start({"program": str(script), "python": sys.executable})
    assert await dap.exit_code() == 0
    assert dap.output("stdout") == "é" * 1_000_000 + "\n\\xff end"
    assert [each["event"] for each in dap.events[-2:]] == ["exited", "terminated"]


async def test_environment(dap, tmp_path, adapter_env):
    (tmp_path / "report.py").write_text(REPORT)
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfFILE="a b"\r\n# note\r\nexport BOTH=file\r\n')
    env = {"BOTH": " x\ny=é ", "odd-name": "", "HOME": None, "PYTHONPATH": "/nowhere"}
    config = {"module": "report", "python": sys.executable, "cwd": str(tmp_path), "args": ["-x"]}
    await dap.start(config | {"env": env, "envFile": ".env", "debugInfo": "off"})
    assert await dap.exit_code() == 0
    report = json.loads(dap.output("stdout"))
    assert (report["argv"], report["cwd"]) == (["-x"], str(tmp_path))
    expected = adapter_env | env | {"FILE": "a b", "PWD": str(tmp_path)}
    del expected["HOME"], report["env"]["DAP_CUDA_RUN"]
    # Python sets this one itself in the C locale.
    assert report["env"] | {"LC_CTYPE": ""} == expected | {"LC_CTYPE": ""}


async def test_interpreter_behind_a_shell_script(dap, tmp_path):
    shim = tmp_path / ".venv" / "bin" / "python"
    shim.parent.mkdir(parents=True)
    shim.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    shim.chmod(0o755)
    (tmp_path / "app.py").write_text("import sys; print(sys.executable); sys.exit(5)")
    await dap.start({"program": str(tmp_path / "app.py"), "env": {"VIRTUAL_ENV": None}})
    assert await dap.exit_code() == 5
    assert dap.output("stdout") == sys.executable + "\n"


class Terminal:
    """Stands where the editor's terminal would."""

    def __init__(self, dap):
        self.dap = dap
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.screen = b""
        os.set_blocking(self.master, False)
        dap.on_reverse_request = self.run

    def run(self, request):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.relay = subprocess.Popen(request["arguments"]["args"], **streams)
        reply = {"type": "response", "request_seq": request["seq"], "command": request["command"]}
        self.dap.write(reply | {"success": True, "body": {}})

    def shows(self, text):
        with open(self.master, "rb", 0, closefd=False) as screen:
            self.screen += screen.read(65536) or b""
        return text in self.screen


@pytest.fixture
def terminal(dap):
    terminal = Terminal(dap)
    yield terminal
    os.close(terminal.master)
    os.close(terminal.slave)


async def test_run_in_terminal(dap, terminal, tmp_path):
    script = tmp_path / "ask.py"
    script.write_text(
        "import getpass\nprint('hi', input('name? '), len(getpass.getpass()))\ninput()"
    )
    config = {"program": str(script), "python": sys.executable, "console": "integratedTerminal"}
    await dap.start(config, supportsRunInTerminalRequest=True)
    for prompt, answer in [(b"name? ", "Zoé\r"), (b"Password: ", "secret\r")]:
        await eventually(lambda prompt=prompt: terminal.shows(prompt))
        os.write(terminal.master, answer.encode())
    await eventually(lambda: terminal.shows("hi Zoé 6\r\n".encode()))
    assert b"secret" not in terminal.screen
    os.write(terminal.master, b"\x03")
    assert (await dap.stopped())["reason"] == "pause"
    await dap.request("continue", {"threadId": 1})
    await eventually(lambda: terminal.shows(b"KeyboardInterrupt"))
    # Python ends by sending itself another, which is no stop.
    assert await dap.exit_code() == 130
    assert "The program was ended by SIGINT (status 130)." in dap.output("console")
    await eventually(lambda: terminal.relay.poll() == 0)
    assert termios.tcgetattr(terminal.slave) == terminal.modes
    assert dap.output("stdout") == ""


@pytest.mark.parametrize("no_debug", [False, True])
@pytest.mark.parametrize("console", ["internalConsole", "integratedTerminal"])
async def test_process_group_terminal_size_and_argv0(dap, terminal, console, no_debug):
    fcntl.ioctl(terminal.master, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    more = {"program": "alone.py", "cwd": str(PROGRAMS), "console": console, "noDebug": no_debug}
    config = python_config(Marked("alone.py"), "describes", **more)
    await dap.start(config, supportsRunInTerminalRequest=True)
    assert await dap.exit_code() == 0
    if console == "internalConsole":
        assert dap.output("stdout") == "True\n(80, 24) alone.py\n"
    else:
        await eventually(lambda: terminal.shows(b"True\r\n(97, 31) alone.py"))
        await eventually(lambda: terminal.relay.poll() == 0)


async def test_password_prompt_reads_from_the_console(dap):
    await dap.start({"code": "import getpass; print(getpass.getpass())", "python": sys.executable})
    await dap.console("typed")
    assert await dap.exit_code() == 0
    assert dap.output("stdout") == "typed\n"


async def test_editor_without_a_terminal(dap, host):
    config = {"program": host, "console": "integratedTerminal"}
    assert "internalConsole" in await dap.refused("launch", config)

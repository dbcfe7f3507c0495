"""`dap-cuda run` and `attach`, on host programs."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support import HOST, Marked, command_line, is_free, on_stdio, reported

WAITS = Marked("waits.py")


def test_report_at_a_breakpoint(adapter_env, host):
    wishes = [
        "--break",
        f"{HOST.path}:{HOST.loop} if i % 5 == 4",
        "--print",
        "i * 2",
        "--print",
        "x",
    ]
    status, report = reported(adapter_env, "run", *wishes, "--", host)
    assert (status, report["outcome"], report["exitCode"]) == (0, "exited", 0)
    assert [each["locals"] for each in report["stops"]] == [
        {"i": "4", "total": "14"},
        {"i": "9", "total": "204"},
    ]
    stop = report["stops"][0]
    assert (stop["reason"], stop["focus"], stop["isFault"]) == ("breakpoint", None, False)
    assert stop["frames"][0] == {"name": "loop", "path": HOST.path, "line": HOST.loop}
    assert [each["value"] for each in stop["prints"]] == ["8", None]
    assert 'No symbol "x"' in stop["prints"][1]["error"]
    assert "total += square(i)" in {s["line"]: s["text"] for s in stop["source"]}[HOST.loop]


def test_text_report_of_a_crash(adapter_env, host):
    done = command_line(adapter_env, "run", "--", host, "crash", cwd=os.path.dirname(HOST.path))
    assert done.returncode == 1
    for part in ("Signal SIGSEGV", f"main at host.c:{HOST.crash}", f"> {HOST.crash}  ", "argc = 2"):
        assert part in done.stderr
    assert done.stdout == ""
    assert done.stderr.endswith("The program exited with status 139, the usual sign of SIGSEGV.\n")
    assert "\x1b" not in done.stdout + done.stderr


def test_other_host_threads_are_listed(adapter_env, host):
    wish = f"{HOST.path}:{HOST.threads_ready}"
    _, report = reported(adapter_env, "run", "--break", wish, host, "threads")
    others = report["stops"][0]["otherThreads"]["host"]
    assert [each["frame"]["name"] for each in others] == ["worker"] * 3


def test_streams_and_exit_status_are_the_programs(adapter_env, host):
    done = command_line(adapter_env, "run", "--", host, "echo", "--json", "a b", input="typed\n")
    assert (done.returncode, done.stdout) == (0, "[--json][a b]typed\n")
    assert done.stderr == "to stderr\n"
    status, report = reported(adapter_env, "run", "--", host, "exit", "7")
    assert (status, report["exitCode"], report["stops"]) == (1, 7, [])


def test_stops_are_limited(adapter_env, host):
    status, report = reported(
        adapter_env, "run", "--break", "square", "--max-stops", "2", "--", host
    )
    assert (status, [each["locals"]["value"] for each in report["stops"]]) == (0, ["0", "1"])
    assert "breakpoints are now off" in report["messages"][0]


def test_python_line(adapter_env):
    arguments = ["--break", f"{WAITS.path}:{WAITS.wait}", "--print", "reason.upper()"]
    status, report = reported(
        adapter_env, "run", *arguments, "--", sys.executable, "-u", WAITS.path
    )
    (stop,) = report["stops"]
    assert (status, stop["locals"]) == (0, {"reason": "'for a debugger'"})
    assert stop["prints"][0]["value"] == "'FOR A DEBUGGER'"
    assert [each["name"] for each in stop["frames"]] == ["wait", "<module>"]


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("mode", ["spin", "masked", "sigwait"])
def test_timeout_reports_a_hang(adapter_env, host, mode, is_remote):
    server = ["--server", shlex.join(on_stdio("--multi", "-")["command"])] * is_remote
    status, report = reported(adapter_env, "run", "--timeout", "0.5", *server, "--", host, mode)
    assert (status, report["outcome"], report["exitCode"]) == (1, "timeout", None)
    assert report["stops"][0]["frames"][-1]["name"] == "main"


def test_report_that_cannot_be_written_is_a_failure(adapter_env, host):
    script = shlex.join([sys.executable, "-m", "dap_cuda", "run", "--json", host]) + " > /dev/full"
    done = subprocess.run(script, shell=True, env=adapter_env, capture_output=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr.startswith(b"total 285\ndap-cuda: Cannot write the output")


SECRETS = """def log_in(hf_token, token_ids, key):
    settings = {"db": {"password": "hunter2"}, "lr": 0.1}
    return settings
log_in("opensesame", [1, 2], 7)
"""


def test_secrets_are_masked_unless_asked_for(adapter_env, tmp_path):
    (tmp_path / "app.py").write_text(SECRETS)
    words = "--break", "app.py:3", "--", sys.executable, "./app.py"
    text = command_line(adapter_env, "run", *words, cwd=tmp_path).stderr
    assert "hf_token = [masked]" in text
    assert "log_in at app.py:3" in text
    _, report = reported(adapter_env, "run", "--print", "hf_token", *words, cwd=tmp_path)
    (stop,) = report["stops"]
    assert stop.pop("prints")[0]["value"] == "'opensesame'"
    assert stop["locals"] == {
        "hf_token": "[masked]",
        "token_ids": "[1, 2]",
        "key": "7",
        "settings": "{'db': {'password': '[masked]'}, 'lr': 0.1}",
    }
    for secret in ("hunter2", "opensesame"):
        assert secret not in text + json.dumps(report)


def test_env_file_keeps_single_quoted_values(adapter_env, tmp_path):
    (tmp_path / ".env").write_text("A=a\nB=\"${A}b\"\nexport C = 'pa$${A}'\n")
    config = {"program": "printenv", "args": ["B", "C"], "envFile": "${workspaceFolder}/.env"}
    (tmp_path / "launch.json").write_text(json.dumps(config))
    done = command_line(adapter_env, "run", "--config", tmp_path / "launch.json")
    assert done.stdout == "ab\npa$${A}\n"


def test_fork_that_passes_a_breakpoint_is_mentioned(adapter_env, host):
    _, report = reported(adapter_env, "run", "--break", "square", "--", host, "forks")
    assert (len(report["stops"]), report["exitCode"]) == (1, 0)
    assert "child is not being debugged" in report["messages"][0]


def test_terminal_gets_colour_and_progress_and_ctrl_c_a_report(adapter_env, host, running):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dap_cuda", "attach", "--wait", str(running(host, "spin").pid)]
    env = adapter_env | {"TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(
        command,
        env=env,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tool:
        shown = b""
        while b"Ctrl-C reports" not in shown:
            shown += os.read(ours, 4096)
        tool.send_signal(signal.SIGINT)
        while b"Detached" not in shown:
            shown += os.read(ours, 4096)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert tool.returncode == 0
    assert b"\x1b[1mStack\x1b[0m" in shown
    assert b"spin at " in shown


def test_attach_reports_and_lets_go(adapter_env, running):
    process = running(sys.executable, WAITS.path, stdin=subprocess.PIPE)
    status, report = reported(adapter_env, "attach", "--pid", process.pid)
    assert (status, report["outcome"]) == (0, "detached")
    (stop,) = report["stops"]
    assert (stop["pid"], stop["locals"]) == (process.pid, {"reason": '"for a debugger"'})
    assert is_free(process.pid)
    status, report = reported(
        adapter_env, "attach", "--pid", process.pid, "--wait", "--timeout", "0.3"
    )
    assert (status, report["outcome"], len(report["stops"])) == (0, "detached", 1)
    process.stdin.close()
    assert process.wait(20) == 0


LAUNCH_JSON = """{
  // A comment, and "a string" in it
  "configurations": [
    {"name": "Other", "type": "debugpy", "request": "launch", "program": "${file}"},
    {
      "name": "Écho", "type": "dap-cuda", "request": "launch", /* here too */
      "program": "PROGRAM", "console": "integratedTerminal",
      "args": ["exit", "1"],
      "linux": {"args": ["echo", "http://a/*b*/,]", "${workspaceFolderBasename}", "${env:WORD}",],},
    },
  ],
}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_launch_json_as_people_save_it(adapter_env, host, tmp_path, encoding, newline):
    path = tmp_path / "project" / ".vscode" / "launch.json"
    path.parent.mkdir(parents=True)
    path.write_text(LAUNCH_JSON.replace("PROGRAM", host), encoding, newline=newline)
    for choice in ([], ["--name", "Écho"]):
        done = command_line(adapter_env | {"WORD": "w"}, "run", "--config", path, *choice)
        assert done.stdout.startswith("[http://a/*b*/,]][project][w]"), done.stderr


def test_bad_command_lines_name_their_cause(adapter_env, host, tmp_path):
    saved, broken = tmp_path / "launch.json", tmp_path / "broken.json"
    saved.write_text(LAUNCH_JSON)
    broken.write_text(json.dumps({"configurations": []}, indent=1)[:-3] + "\n oops")
    for arguments, cause in [
        (["run"], "needs a program"),
        (["run", "--", "/no/such"], "/no/such does not exist"),
        (["run", "--break", "nowhere.cu:3", host], "no such file"),
        (["run", "--break", f"{HOST.path}:9999", host], "which has"),
        (["run", "--break", HOST.path, host], "FILE:LINE"),
        (["run", "--ranks=none", f"--break={WAITS.path}:{WAITS.wait}", host], "no breakpoint at"),
        (["run", "--dump", saved / "x", host], "--dump cannot make"),
        (["run", "--ranks", "all", host], "--ranks takes"),
        (["run", "--config", saved, "--name", "None"], 'Choose one with --name: "Other", "Écho"'),
        (["run", "--config", saved, "--name", "Other"], "only an editor can fill in"),
        (["run", "--config", broken], "line 3"),
        (["run", "--config", tmp_path / "none.json"], "Cannot read"),
        (["attach", "--config", saved], "is for `dap-cuda run`"),
        (["attach"], "needs --pid"),
        (["attach", "--pid", "x"], "must be a number"),
        (["attach", "--remote", "box"], "HOST:PORT"),
    ]:
        status, report = reported(adapter_env, *arguments)
        assert (status, report["outcome"]) == (2, "error"), arguments
        assert cause in report["error"]


def test_an_invalid_condition_is_explained_once(adapter_env, host):
    done = command_line(adapter_env, "run", "--break", f"{HOST.path}:{HOST.loop} if i >", host)
    assert done.returncode == 2
    assert done.stderr.count("The condition `i >` is not valid") == 1


def test_a_second_invalid_condition_is_explained_too(adapter_env, host):
    wishes = f"--break={HOST.path}:{HOST.loop} if i >", f"--break={HOST.path}:{HOST.crash} if no"
    said = command_line(adapter_env, "run", *wishes, host).stderr
    assert [said.count(f"The condition `{each}` is not valid") for each in ("i >", "no")] == [1, 1]


def test_an_array_shows_its_first_elements(adapter_env, host):
    wishes = "--break", "main", "--print", "big", "--print", "big[5:7]"
    _, report = reported(adapter_env, "run", *wishes, "--", host)
    values = [each["value"] for each in report["stops"][0]["prints"]]
    assert values == ["{" + "0, " * 16 + "... 99984 more}", "size=2 {0, 0}"]


@pytest.mark.parametrize("prefix", [["env"], []])
def test_variables_may_come_before_python(adapter_env, tmp_path, prefix):
    (script := tmp_path / "main.py").write_text("import os\nprint()\n")
    wishes = "--break", f"{script}:2", "--print", "os.environ['A']"
    _, report = reported(
        adapter_env, "run", *wishes, "--", *prefix, "A=b=c", sys.executable, script
    )
    assert report["stops"][0]["prints"][0]["value"] == "'b=c'"


def test_attach_says_that_it_waits_for_an_unknown_function(adapter_env, host, running):
    pid = running(host, "wakes").pid
    _, report = reported(adapter_env, "attach", pid, "--break", "misspelt", "--timeout", "1")
    assert report["messages"] == ["No function named misspelt is loaded yet. Waiting for one."]


def test_advice_fits_a_command_line(adapter_env, tmp_path):
    assert "here or on PATH" in command_line(adapter_env, "run", "--", "pyhton", "a.py").stderr
    assert "--cwd" in command_line(adapter_env, "run", "--cwd", tmp_path / "no", "true").stderr
    (config := tmp_path / "launch.json").write_text('{"program": "/bin/true", "debugInfo": "line"}')
    assert "full, lines, off" in command_line(adapter_env, "run", "--config", config).stderr

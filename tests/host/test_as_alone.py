"""Each program is run alone and under `dap-cuda run`, and must leave the same bytes and files."""

import fcntl
import os
import re
import select
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import termios

import pytest

from tests.support import PROGRAMS, Marked

TOOL = shlex.join([sys.executable, "-m", "dap_cuda", "run", "--"])
PRELUDE = 'await() { until [ -e "$1" ]; do sleep 0.02; done; }\n'
# dap-cuda has an exit status of its own, so it says the program's.
STATUS_LINE = re.compile(rb"dap-cuda: The program exited with status [1-9].*\n")
SIGNALS = "SIGHUP SIGINT SIGQUIT SIGTERM SIGUSR1 SIGUSR2"

# A script for bash, in which $RUN is `env` or the tool; and a part of what it must print.
CASES = {
    "binary output": ("$RUN $PY alone.py binary > out; wc -c < out", "23"),
    "archive": ("$RUN tar czf - alone.py | tar tzf -", "alone.py"),
    "no colour in a pipe": ("$RUN ls --color=auto -d . | od -c", ".  \\n"),
    "order of 2>&1": ("$RUN $PY alone.py interleaved 2>&1 | tr -d '\\n'", "0123456789101112"),
    "appending": ("echo a > f; $RUN echo b >> f; cat f", "a\nb\n"),
    "closed pipe": ("$RUN yes | head -1", "y"),
    "stdin at an offset": ("seq 5 > f; { read; $RUN head -1; read x; echo $x; } < f", "2\n3\n"),
    "stdin a FIFO": ("mkfifo p; echo rows > p & $RUN cat < p; rm p", "rows"),
    "stdin a socket": ("$RUN cat <&$SOCKET", "by socket"),
    "process substitution": ("$RUN cat <(echo one) <(echo two)", "one\ntwo"),
    "more descriptors": ("$RUN bash -c 'echo x >&3; echo y >&4' 3>a 4>b; cat a b", "x\ny"),
    "closed stdin": ("$RUN bash -c 'test -e /proc/self/fd/0; echo $?' <&-", "1"),
    "inherited state": (
        "umask 27; trap '' USR2; ln -s . link; cd link; $RUN $PY alone.py inherited 7</dev/null; "
        "rm link",
        "0o27",
    ),
    "locale": ("env -u LANG -u LC_ALL -u LC_CTYPE $RUN printenv LC_CTYPE || echo unset", "unset"),
    "nohup": (
        "set -m; nohup $RUN $PY alone.py waits & await ready; kill -HUP -$!; kill -HUP $!; "
        "sleep 0.3; touch go; set +m; wait",
        "went on",
    ),
    **{
        f"{name} to {whom}": (
            f"set -m; $RUN $PY alone.py handles {SIGNALS} & set +m; await ready; "
            f"kill -{name} {target}; wait",
            f"{name}\n",
        )
        for name, whom, target in [
            ("SIGTERM", "the command", "$!"),
            ("SIGHUP", "the command", "$!"),
            ("SIGUSR1", "the command", "$!"),
            ("SIGTERM", "the group", "-$!"),
        ]
    },
    "SIGINT to a background job": (
        "$RUN $PY alone.py handles SIGINT & await ready; kill -INT $!; wait",
        "SIGINT\n",
    ),
    "clean-up": (
        "$RUN $PY alone.py cleans_up handler & await ready; kill $!; wait; cat buffered",
        "finally\natexit\nkept",
    ),
    "stop and continue": (
        "set -m; $RUN $PY alone.py waits & set +m; await ready; kill -TSTP -$!; sleep 0.3; "
        "touch go; sleep 0.3; echo stopped; kill -CONT -$!; wait -f $! 2>/dev/null",
        "stopped\nwent on",
    ),
    "compressed log": (
        "$RUN bash -c 'exec > >(sleep 0.5; gzip > log.gz; touch zipped); seq 1000'; await zipped; "
        "zcat log.gz | tail -1",
        "1000",
    ),
    "surviving children": (
        "$RUN $PY alone.py leaves_children; touch go; await child; await daemon; echo both",
        "both",
    ),
    "setpgrp": ("$RUN $PY alone.py own_group | cat", "True"),
    "argv[0] of a script": (
        "echo 'import sys; print(sys.argv)' > a.py; $RUN $PY ./a.py b",
        "['./a.py', 'b']",
    ),
    "argv[0] on PATH": ("$RUN cat /proc/self/cmdline", "cat\0/proc"),
    "$0": ("printf '#!/bin/sh\\necho $0' > s; chmod +x s; $RUN ./s", "./s"),
    "a driver's words": (
        "$RUN sh -c 'echo Incompatible CUDA driver version; sleep 0.3; echo on'",
        "version\non",
    ),
    "python -um, FOLDER, -c and -": (
        "mkdir pkg; echo 'import sys; print(sys.argv[1:], sys.stdout.write_through)' > "
        "pkg/__main__.py; $RUN $PY -Bum pkg a; $RUN $PY -B pkg b; "
        "$RUN $PY -Wignore -uc 'import sys; print(sys.argv)' c; echo 'print(4)' | $RUN $PY -",
        "['a'] True\n['b'] False\n['-c', 'c']\n4\n",
    ),
}


def both_ways(adapter_env, tmp_path):
    for name, tool in (("alone", "env"), ("run", TOOL)):
        (folder := tmp_path / name).mkdir()
        shutil.copy(PROGRAMS / "alone.py", folder)
        yield folder, adapter_env | {"RUN": tool, "PY": sys.executable, "PYTHONUNBUFFERED": ""}


def default_signals():
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def outcome(script, folder, env):
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(b"by socket")
    with theirs:
        done = subprocess.run(
            ["bash", "-c", PRELUDE + script],
            cwd=folder,
            env=env | {"SOCKET": str(theirs.fileno())},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=[theirs.fileno()] * ("$SOCKET" in script),
            start_new_session=True,
            preexec_fn=default_signals,
            timeout=60,
        )
    files = {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}
    return done.stdout, STATUS_LINE.sub(b"", done.stderr), done.returncode == 0, files


@pytest.mark.parametrize("case", CASES)
def test_same_as_alone(adapter_env, tmp_path, case):
    script, expected = CASES[case]
    alone, run = (outcome(script, *way) for way in both_ways(adapter_env, tmp_path))
    assert expected.encode() in alone[0]
    assert run == alone


def at_terminal(script, folder, env, answers):
    """What the screen shows, when each answer is typed after its prompt or file has appeared."""
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))

    def log_in():
        default_signals()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    options = {"cwd": folder, "env": env, "start_new_session": True, "preexec_fn": log_in}
    shell = subprocess.Popen(["bash", "-c", f"set -m; {script}; echo over"], **streams, **options)
    screen, answers = b"", list(answers)
    try:
        while b"over" not in screen:
            if select.select([master], [], [], 0.02)[0]:
                screen += os.read(master, 4096)
            if answers and (answers[0][0].encode() in screen or (folder / answers[0][0]).exists()):
                os.write(master, answers.pop(0)[1])
            assert (
                shell.poll() is None or select.select([master], [], [], 0)[0] or b"over" in screen
            )
    finally:
        os.close(master)
        os.close(slave)
        shell.wait(20)
    # Without the progress line of a slow start.
    return re.sub(rb"\r[^\r\n]*\x1b\[K", b"", screen)


def test_prompts_at_a_terminal(adapter_env, tmp_path):
    answers = [("name? ", b"Ada\r"), ("Password: ", b"secret\r")]
    ways = both_ways(adapter_env, tmp_path)
    alone, run = (at_terminal("$RUN $PY alone.py asks", *way, answers) for way in ways)
    assert run == alone == b"name? Ada\r\nPassword: \r\nhello Ada 6 (97, 31)\r\nover\r\n"


def test_ctrl_c_reports_a_worker_and_then_reaches_it(adapter_env, tmp_path):
    _, (folder, env) = both_ways(adapter_env, tmp_path)
    tool = TOOL.removesuffix("--") + f"--break 'alone.py:{Marked('alone.py').waits} if False'"
    script = f"{tool} sh -c 'trap : INT; $PY alone.py cleans_up; echo parent' > out"
    screen = at_terminal(script, folder, env, [("ready", b"\x03")])
    assert b"Stack" in screen
    assert (folder / "out").read_text() == "finally\natexit\nparent\n"


@pytest.mark.parametrize("scenario", ["cleans_up", "handles SIGINT"])
def test_ctrl_c_reports_and_then_reaches_the_program_once(adapter_env, tmp_path, scenario):
    _, (folder, env) = both_ways(adapter_env, tmp_path)
    screen = at_terminal(f"$RUN $PY alone.py {scenario} > out", folder, env, [("ready", b"\x03")])
    assert b"\x1b[1mStack\x1b[0m" in screen
    expected = "finally\natexit\n" if scenario == "cleans_up" else "SIGINT\n"
    assert (folder / "out").read_text() == expected

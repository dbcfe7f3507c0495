import contextlib
import signal
import subprocess
import sys
import time

import psutil

from tests.support import reported

WATCH = [sys.executable, "-m", "dap_cuda", "watch"]
SECONDS = 120


@contextlib.contextmanager
def started(env, *words, **options):
    """Afterwards it gets SIGTERM. Its standard error is in `said` once `finish` has returned."""
    pipe = subprocess.PIPE
    options = {"stdin": pipe, "stdout": pipe, "stderr": pipe} | options
    with subprocess.Popen(
        list(map(str, words)),
        env=env,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(SECONDS)
            finally:
                process.kill()


def finish(process, text=""):
    output, errors = process.communicate(text, timeout=SECONDS)
    return process.returncode, output, errors


def read_until(stream, text, times=1):
    lines = []
    while "".join(lines).count(text) < times:
        lines.append(stream.readline())
        assert lines[-1], f"no {text!r} in {''.join(lines)!r}"
    return "".join(lines)


def until(condition):
    deadline = time.monotonic() + SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def watcher_of(process):
    def found():
        children = psutil.Process(process.pid).children()
        return next((e for e in children if "dap_cuda.cli.watching" in e.cmdline()), None)

    return until(found)


def places(report):
    return [(e["ranks"], e["frames"] and e["frames"][0]["line"]) for e in report["groups"]]


def look_until(env, folder, expected):
    """A rank may not have got to its place at the first look."""
    for _ in range(20):
        _, report = reported(env, "report", "--look", folder)
        if places(report) == expected:
            return report
        time.sleep(0.5)
    raise AssertionError(report)

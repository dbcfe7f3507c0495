"""`dap-cuda watch`. It is the job's parent, so it only waits, and passes signals on."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace

from dap_cuda.agent.watch_format import DUMP, FAULT, PROCESSES
from dap_cuda.cli.headless.caller import ENDING_SIGNALS, PASSED_SIGNALS, GroupMember
from dap_cuda.cli.watching.starting import (
    LOOK,
    PROGRAM,
    STATUS,
    Settings,
    Started,
    is_watched,
    start_watcher,
    why_not_started,
)
from dap_cuda.errors import UserError
from dap_cuda.protocol.report import VERSION, Report, as_json
from dap_cuda.targets.exec_wrapper import initial_environment

# The watcher's exit status, when it has made its report. Python's own failure is 1.
JOB_SUCCEEDED, JOB_FAILED = 0, 10
_LAST_SECONDS = 180


def watch(arguments: Namespace) -> int:
    words, environment = _command(arguments.words), initial_environment()
    if is_watched(environment):
        raise UserError("This is already under `dap-cuda watch`. Leave one of them out.")
    settings = Settings(os.path.abspath(arguments.out), arguments.timeout, arguments.stall)
    settings.kill_after = arguments.kill_after or settings.kill_after
    settings.is_json, settings.is_verbose = arguments.json, arguments.verbose
    awaited = {*PASSED_SIGNALS, signal.SIGCHLD}
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    # Ignored, it would lose the exit status.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)

    def prepare() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        if arguments.signal:
            signal.signal(arguments.signal, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    with contextlib.ExitStack() as ending:
        group = ending.enter_context(contextlib.closing(GroupMember()))
        if started := _try_to_start(settings, environment):
            environment |= started.variables | started.loading
            ending.callback(_close, started)
        try:
            job = subprocess.Popen(
                words,
                env=environment,
                stdout=2 if arguments.json else None,
                close_fds=False,
                preexec_fn=prepare,
            )
        except OSError as error:
            raise UserError(f"Cannot run {words[0]}: {error.strerror}.") from None
        _tell(started, f"{PROGRAM} {job.pid}")
        while job.poll() is None:
            number = signal.sigwait(awaited)
            if number == arguments.signal:
                _tell(started, LOOK)
            elif number != signal.SIGCHLD and not group.has_reached(job.pid, number):
                job.send_signal(number)
        _tell(started, f"{STATUS} {job.returncode}")
        status = _wait_for(started.watcher) if started else None
        has_failed = status == JOB_FAILED
        if status not in (JOB_SUCCEEDED, JOB_FAILED):
            has_failed = _without_watcher(started, job.returncode, arguments.json)
    # A shell leaves its loop at Ctrl-C only if its child has died of that.
    if job.returncode == -signal.SIGINT:
        sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)
    return int(has_failed)


def _command(words: list[str]) -> list[str]:
    if not (words := words[1:] if words[:1] == ["--"] else words):
        raise UserError("watch needs a command: `dap-cuda watch -- COMMAND ARGS`.")
    if os.path.basename(words[0]) == "srun":
        raise UserError("Each task needs its own watcher: `srun dap-cuda watch -- COMMAND`.")
    if words[0].endswith(".py") and not shutil.which(words[0]):
        raise UserError(f"Name the interpreter too: `dap-cuda watch -- python {words[0]}`.")
    return (
        ["env", *words] if words[0].partition("=")[0].isidentifier() and "=" in words[0] else words
    )


def _try_to_start(settings: Settings, environment: dict[str, str]) -> Started | None:
    try:
        return start_watcher(settings, environment)
    except OSError as error:
        print(f"dap-cuda: The job runs unwatched: {why_not_started(error)}.", file=sys.stderr)
        return None


def _tell(started: Started | None, line: str) -> None:
    if started and started.watcher.stdin:
        with contextlib.suppress(OSError):
            os.set_blocking(started.watcher.stdin.fileno(), False)
            started.watcher.stdin.write(f"{line}\n".encode())


def _wait_for(watcher: subprocess.Popen[bytes]) -> int | None:
    """It may be reading a dump. Only Ctrl-C cuts that short: launchers send SIGTERM to all."""
    deadline = time.monotonic() + _LAST_SECONDS
    awaited = {signal.SIGCHLD, *ENDING_SIGNALS}
    while watcher.poll() is None and (left := deadline - time.monotonic()) > 0:
        if (got := signal.sigtimedwait(awaited, left)) and got.si_signo == signal.SIGINT:
            break
    return watcher.returncode


def _close(started: Started) -> None:
    with started.watcher:
        started.watcher.kill()
    shutil.rmtree(started.folder, ignore_errors=True)


def _without_watcher(started: Started | None, status: int, is_json: bool) -> bool:
    files = [each.stem for each in (started.folder / PROCESSES).glob("*")] if started else []
    has_faulted = DUMP in files or FAULT in files
    said = "The watcher ended early, so there is no report."
    said += " The program had a GPU fault." * has_faulted
    if started:
        print(f"dap-cuda: {said}", file=sys.stderr)
    if is_json:
        code = status if status >= 0 else 128 - status
        report = Report(VERSION, "faulted" if has_faulted else "exited", [], code, [said], None)
        print(as_json(report))
    return bool(status) or has_faulted

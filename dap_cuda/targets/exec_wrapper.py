"""Becomes the program, with its exact arguments, environment, descriptors and terminal.

cuda-gdb runs this as its exec-wrapper, so that none of those passes through a shell or through
cuda-gdb's own command syntax. It runs with `-I -S` and can import only the standard library.
"""

import json
import os
import resource
import signal
import sys
from typing import Any

# Further arguments: with no debugger, be the program's parent too; only take the terminal.
AS_PARENT, TAKE_TERMINAL = "--as-parent", "--take-terminal"
# As the first, under a tool that was started with the program's environment, and has changed it.
UNDER_TOOL = "--under-tool"
# Set by cuda-gdb or its shell for their own use.
_INCIDENTAL = {"LINES", "COLUMNS", "PWD", "OLDPWD", "SHLVL", "_"}
# Python's start-up may set the first, and the tool has a folder of its own.
_NOT_THE_TOOLS = {"LC_CTYPE", "TMPDIR"}
_PR_SET_PTRACER = 0x59616D61
_LONGEST_MESSAGE = 1 << 16


def allow_reading(pid: int) -> None:
    """Ubuntu's default rules let only ancestors read a process. This adds those under `pid`."""
    try:
        import ctypes
    except ImportError:
        return
    # It lasts across exec, and fails harmlessly on a kernel without those rules.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


def initial_environment() -> dict[str, str]:
    """os.environ would include what Python's start-up has added."""
    with open("/proc/self/environ", "rb") as raw:
        pairs = (os.fsdecode(entry).partition("=") for entry in raw.read().split(b"\0") if entry)
    return {name: value for name, _, value in pairs}


def inherit(address: str) -> None:
    """Takes what a child of `dap-cuda run` would have. The other end is cli/headless/caller.py."""
    import contextlib
    import socket

    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect(f"\0{address}")
    caller = json.loads(link.recv(_LONGEST_MESSAGE))
    for number in caller["descriptors"]:
        if number == link.fileno():
            with link:
                link = link.dup()
        _, (received,), _, _ = socket.recv_fds(link, 1, 1)
        _place(received, number)
    link.close()
    for number in {0, 1, 2} - set(caller["descriptors"]):
        os.close(number)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in caller["ignored"] else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, caller["blocked"])
    # A "debuggerPath" that is a script may have left the caller's session.
    with contextlib.suppress(PermissionError):
        os.setpgid(0, caller["group"])


def take_terminal() -> None:
    """Makes this process's group the foreground one."""
    before = signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with open("/dev/tty", "rb", 0) as terminal:
        os.tcsetpgrp(terminal.fileno(), os.getpgrp())
    signal.signal(signal.SIGTTOU, before)


def _place(descriptor: int, number: int) -> None:
    if descriptor != number:
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.set_inheritable(number, True)


def become_program(plan: dict[str, Any], for_the_driver: dict[str, str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if plan["caller"]:
        inherit(plan["caller"])
    if plan["has_terminal"]:
        take_terminal()
    for descriptor, path, mode in plan["streams"]:
        _place(os.open(path, mode | os.O_NOCTTY), descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, plan["core_limit"])
    if plan["reader"]:
        allow_reading(plan["reader"])
    try:
        os.chdir(plan["cwd"])
        os.execve(plan["executable"], plan["argv"], {**plan["env"], **for_the_driver})
    except OSError as error:
        sys.exit(f"Cannot run {plan['executable']}: {error.strerror}.")


def be_parent(plan: dict[str, Any], wait_options: int = os.WUNTRACED) -> None:
    """Prints the program's process id, and then its end in the words of an MI stop record."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (pid := os.fork()):
        os.setpgrp()
        os.write(1, b"%d\n" % os.getpid())
        become_program(plan, {})
    while os.WIFSTOPPED(status := os.waitpid(pid, wait_options)[1]):
        # There is no shell to undo a Ctrl-Z.
        if plan["has_terminal"] and os.WSTOPSIG(status) == signal.SIGTSTP:
            os.killpg(os.getpgid(pid), signal.SIGCONT)
    if plan["has_terminal"]:
        take_terminal()
    code = os.waitstatus_to_exitcode(status)
    exited = {"reason": "exited", "exit-code": f"{code:o}"}
    signalled = {"reason": "exited-signalled", "signal-name": f"SIG{-code}"}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.write(1, json.dumps(signalled if code < 0 else exited).encode() + b"\n")


def be_parent_under_tool(plan: dict[str, Any]) -> None:
    import warnings

    # Python would warn of a fork beside the tool's thread.
    warnings.simplefilter("ignore", DeprecationWarning)
    inherited = {name: os.environ[name] for name in os.environ if name not in _NOT_THE_TOOLS}
    own = {name: plan["env"][name] for name in _NOT_THE_TOOLS & plan["env"].keys()}
    # compute-sanitizer takes any status that a wait returns for an exit, and the program then spins
    # at its next fork. So no stop is waited for, and a Ctrl-Z could not be undone.
    if plan["has_terminal"]:
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    be_parent(plan | {"env": inherited | own}, wait_options=0)


def main(plan_path: str, role: str) -> None:
    with open(plan_path) as file:
        plan = json.load(file)
    if role == TAKE_TERMINAL:
        take_terminal()
    elif role == AS_PARENT:
        be_parent(plan)
    elif role == UNDER_TOOL:
        be_parent_under_tool(plan)
    else:
        known = _INCIDENTAL.union(plan["debugger_variables"])
        inherited = initial_environment()
        become_program(plan, {name: inherited[name] for name in inherited.keys() - known})


if __name__ == "__main__":
    main(*sys.argv[1:3])

"""Becomes the program, with its exact arguments, environment and streams.

cuda-gdb runs this as its exec-wrapper, so that none of those passes through a shell or through
cuda-gdb's own command syntax. It runs with `-I -S` and can import only the standard library.
"""

import json
import os
import resource
import signal
import sys

# Set by cuda-gdb or its shell for their own use.
_INCIDENTAL = {"LINES", "COLUMNS", "PWD", "OLDPWD", "SHLVL", "_"}
_PR_SET_PTRACER = 0x59616D61


def allow_reading(pid: int) -> None:
    """Ubuntu's default rules let only ancestors read a process. This adds those under `pid`."""
    try:
        import ctypes
    except ImportError:
        return
    # It lasts across exec, and fails harmlessly on a kernel without those rules.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


def main(plan_path: str) -> None:
    with open(plan_path) as file:
        plan = json.load(file)
    # os.environ would include what Python's start-up has added.
    with open("/proc/self/environ", "rb") as raw:
        pairs = (os.fsdecode(entry).partition("=") for entry in raw.read().split(b"\0") if entry)
    known = _INCIDENTAL.union(plan["debugger_variables"])
    for_the_driver = {name: value for name, _, value in pairs if name not in known}
    for descriptor, path in plan["streams"]:
        opened = os.open(path, os.O_WRONLY if descriptor else os.O_RDONLY)
        os.dup2(opened, descriptor)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, plan["core_limit"])
    if plan["reader"]:
        allow_reading(plan["reader"])
    try:
        os.chdir(plan["cwd"])
        os.execve(plan["argv"][0], plan["argv"], {**plan["env"], **for_the_driver})
    except OSError as error:
        sys.exit(f"Cannot run {plan['argv'][0]}: {error.strerror}.")


if __name__ == "__main__":
    main(sys.argv[1])

"""One scenario for each argv[1]. Each shows something that a program gets from its caller."""

import atexit
import getpass
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path


def ready():
    Path("ready").touch()


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)  # @waits


def binary():
    sys.stdout.buffer.write(struct.pack("5f", 1, -2.5, 3e38, float("nan"), 0) + b"\r\n\xff")


def interleaved():
    for number in range(200):
        os.write(1 + number % 2, b"%d\n" % number)


def inherited():
    print([each for each in range(20) if os.path.exists(f"/proc/self/fd/{each}")])
    print([os.isatty(each) for each in range(3)], oct(os.umask(0)))
    print(*(each for each in Path("/proc/self/status").read_text().split("\n") if "SigIgn" in each))
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.environ["PWD"] == os.getcwd())


def handles():
    """Counts each signal, so that one which comes twice shows."""
    seen = []
    for name in sys.argv[2:]:
        signal.signal(signal.Signals[name], lambda number, _: seen.append(number))
    ready()
    while not seen:
        time.sleep(0.01)
    time.sleep(0.5)
    print(*(signal.Signals(each).name for each in seen))


def cleans_up():
    atexit.register(print, "atexit")
    if sys.argv[2:] == ["handler"]:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("handler"))
    with open("buffered", "w") as file:
        file.write("kept")
        try:
            ready()  # @ready
            wait_for("never")
            Path("went on").touch()
        finally:
            print("finally")


def sleeps_among_threads():
    for _ in range(40):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    ready()
    time.sleep(600)


def stubborn():
    signal.signal(signal.SIGTERM, lambda *_: print("no", flush=True))
    ready()
    wait_for("never")


def waits():
    ready()
    wait_for("go")
    print("went on")


def leaves_children():
    for name, is_apart in (("child", False), ("daemon", True)):
        command = [sys.executable, __file__, "outlives", name]
        subprocess.Popen(command, start_new_session=is_apart, stdout=subprocess.DEVNULL)
        wait_for(f"{name} started")


def outlives():
    Path(f"{sys.argv[2]} started").touch()
    wait_for("go")
    # The agent would patch this module, with files that have gone by now.
    os.makedirs("pycuda", exist_ok=True)
    Path("pycuda/compiler.py").touch()
    sys.dont_write_bytecode, sys.path = True, [os.getcwd(), *sys.path]
    import pycuda.compiler  # noqa: F401

    Path(sys.argv[2]).touch()


def has_debug_agent():
    """Forks a process of that name, as the driver does, and signals the whole group."""
    if not (agent := os.fork()):
        threading.Thread(target=time.sleep, args=[60]).start()
        Path("/proc/self/comm").write_text("NvDebugAgent")
        time.sleep(60)
    # The exact mask, as some may be blocked from the start, and all are as a thread is made.
    blocked = {signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
    blocked |= signal.pthread_sigmask(signal.SIG_BLOCK, [])
    mask = f"SigBlk:\t{sum(1 << each - 1 for each in blocked):016x}"
    threads = Path(f"/proc/{agent}/task")
    while sum(mask in each.read_text() for each in threads.glob("*/status")) < 2:
        time.sleep(0.01)
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.killpg(0, signal.SIGTERM)
    time.sleep(0.3)
    print("agent lives:", os.waitpid(agent, os.WNOHANG) == (0, 0))


def asks():
    print("hello", input("name? "), len(getpass.getpass()), tuple(os.get_terminal_size()))


def own_group():
    os.setpgrp()
    print(os.getpgrp() == os.getpid())


def describes():
    own_group()
    print(tuple(os.get_terminal_size()), sys.argv[0])


globals()[sys.argv[1]]()

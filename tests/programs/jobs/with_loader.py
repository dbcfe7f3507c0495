"""A rank as torchrun starts it: it leads a process group, which has its data loader too."""

import os
import subprocess
import sys


def wait():
    print("ready", os.getpid(), flush=True) or sys.stdin.readline()  # @waits


if os.getpgrp() != os.getpid():
    os.setpgrp()
with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as loader:
    wait()
    print("the loader is", "alive" if loader.poll() is None else "dead")

"""Waits in the process group of `dap-cuda run`, with every signal blocked. Standard library only.

Given a signal's number, it answers whether it has had that signal too. Nothing else tells a signal
to the whole group, which the program has also had, from one to `dap-cuda run` alone.
"""

import os
import signal

# For a sender that goes through the processes one by one.
_SECONDS = 0.05

if __name__ == "__main__":
    while number := os.read(0, 1):
        os.write(1, bytes([signal.sigtimedwait(number, _SECONDS) is not None]))

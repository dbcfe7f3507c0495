"""Joins cuda-gdb to a server's link, and says when that link is lost.

It is a process of its own so that the program can be detached after the adapter's death. It runs
with `-I -S`, and can import only the standard library.
"""

import contextlib
import os
import re
import select
import signal
import socket
import sys
import time

CLOSED, SILENT = "closed", "silent"
_GRACE_SECONDS = 2.0
# The program may run for as long as it likes. Any other packet is answered at once.
_QUESTION = re.compile(rb"\$(?!vCont;|[cs]#|[CS][0-9a-f]{2}#)")
_EXIT = re.compile(rb"\$[WX][0-9a-f]+[;#]")


def relay(gdb: socket.socket, server: socket.socket, seconds: float) -> str:
    """Returns how the link was lost, or "" if its end was to be expected."""
    deadline: float | None = None
    has_exited, tail = False, b""
    while True:
        patience = None if deadline is None else max(deadline - time.monotonic(), 0)
        if not (ready := select.select([gdb, server], [], [], patience)[0]):
            return SILENT
        source, sink = (server, gdb) if server in ready else (gdb, server)
        try:
            data = source.recv(1 << 16)
        except OSError as error:
            if isinstance(error, TimeoutError):
                return SILENT
            data = b""
        if not data:
            return "" if source is gdb or has_exited else CLOSED
        if source is server:
            deadline, has_exited = None, has_exited or _EXIT.search(tail + data) is not None
            tail = data[-8:]
        elif deadline is None and _QUESTION.search(data):
            deadline = time.monotonic() + seconds
        try:
            sink.sendall(data)
        except TimeoutError:
            return SILENT
        except OSError:
            return "" if sink is gdb or has_exited else CLOSED


def hang_up(server: socket.socket, group: int, is_lost: bool) -> None:
    """Gives the command that holds the link a moment to end by itself."""
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + (0 if is_lost else _GRACE_SECONDS)
    with contextlib.suppress(OSError):
        while group and time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.01)
        # srun and others pass this one on to what they have started.
        for number in (signal.SIGTERM, signal.SIGKILL) if group else ():
            os.killpg(group, number)
            time.sleep(0.3)


def main(listener_fd: int, server_fd: int, group: int, seconds: float) -> None:
    listener, server = socket.socket(fileno=listener_fd), socket.socket(fileno=server_fd)
    server.settimeout(seconds)
    loss = ""
    # Its input ends if the adapter gives up before cuda-gdb has connected.
    if listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as gdb:
            if loss := relay(gdb, server, seconds):
                with contextlib.suppress(OSError):
                    os.write(1, loss.encode())
                # The adapter must have the cause before cuda-gdb makes up an exit.
                time.sleep(0.2)
    hang_up(server, group, loss == SILENT)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))

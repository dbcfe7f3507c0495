"""Runs in the editor's terminal and joins it to the program's. Standard library only."""

import contextlib
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import termios
import tty

# Before each message to the adapter: whether it is a window size and not typed input; its length.
HEADER = struct.Struct("!?H")


def relay(link: socket.socket) -> None:
    resized, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    signal.set_wakeup_fd(on_signal)
    signal.signal(signal.SIGWINCH, lambda *_: None)
    os.write(on_signal, b"\0")
    sources = [link.fileno(), 0, resized]
    while True:
        for source in select.select(sources, [], [])[0]:
            data = os.read(source, 4096)
            if source == link.fileno():
                if not data:
                    return
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            elif source == resized:
                if os.isatty(0):
                    size = fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))
                    link.sendall(HEADER.pack(True, len(size)) + size)
            elif data:
                link.sendall(HEADER.pack(False, len(data)) + data)
            else:
                sources.remove(0)


def main(path: str) -> None:
    with contextlib.ExitStack() as stack, contextlib.suppress(ConnectionError):
        if os.isatty(0):
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        link = stack.enter_context(socket.socket(socket.AF_UNIX))
        link.connect(path)
        relay(link)


if __name__ == "__main__":
    main(sys.argv[1])

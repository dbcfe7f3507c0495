"""Workers that run until the file argv[2] exists. argv[1] says how they start."""

import multiprocessing
import os
import signal
import sys
import threading
import time


def work(end):
    os.write(1, b"working\n")
    while not os.path.exists(end):
        time.sleep(0.02)  # @lap


def in_thread(end):
    thread = threading.Thread(target=work, args=(end,))
    thread.start()
    thread.join()


if __name__ == "__main__":
    how, end = sys.argv[1:]
    if how == "handler":
        signal.signal(signal.SIGURG, lambda *_: os.write(1, b"signalled\n"))
    context = multiprocessing.get_context("spawn" if how == "spawn" else "fork")
    worker = context.Process(target=in_thread if how == "thread" else work, args=(end,))
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)

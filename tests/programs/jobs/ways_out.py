"""How programs exit from signal handlers and through libraries."""

import argparse
import signal
import sys


class Exit(RuntimeError):
    pass


def as_click_does():
    try:
        raise Exit(1)
    except Exit:
        sys.exit(1)


def once(status, number, frame):
    signal.signal(number, signal.SIG_DFL)
    sys.exit(status)


def forgetful(number, frame):
    del number, frame
    sys.exit(3)


def parse(*words):
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int)
    parser.parse_args(words)  # @parses

"""A worker's call to the adapter that launched its job, to be given a debug session.

The worker sends a line about itself. If it is to be debugged, it is sent the process that will
trace it, agrees, and gets a last line when its breakpoints are set. Otherwise the link just closes.

Run as a script, this stands in for a native worker until then. So it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# In the order in which they are believed.
RANK_VARIABLES = (
    *("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"),
    *("MV2_COMM_WORLD_RANK", "SLURM_PROCID"),
)
_GPU_SIGNS = (b".nv_fatbin", b"libcuda.so", b"libcudart.so", b"nvrtcCreateProgram")
_PR_SET_PTRACER = 0x59616D61


def hand_over(hub: str, **facts: Any) -> dict[str, str] | None:
    """Waits for the debug session, and returns what it says. None if there will be none."""
    import json
    import socket

    ranks = {name: os.environ[name] for name in RANK_VARIABLES if name in os.environ}
    hello = json.dumps({"pid": os.getpid(), "ranks": ranks, **facts})
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as lines:
            link.settimeout(None)
            with short_path(hub) as address:
                link.connect(address)
            link.sendall(hello.encode() + b"\n")
            allow_tracing(json.loads(lines.readline())["tracer"])
            link.sendall(b"\n")
            return dict(json.loads(lines.readline()))
    except (OSError, ValueError):
        return None


def allow_tracing(pid: int) -> None:
    """Ubuntu's default rules let only ancestors trace a process. This adds those under `pid`."""
    try:
        import ctypes
    except ImportError:
        return
    # It lasts across exec, and fails harmlessly on a kernel without those rules.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


def has_gpu_code(path: str) -> bool:
    import mmap

    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:4] == b"\x7fELF" and any(data.rfind(sign) >= 0 for sign in _GPU_SIGNS)
    except (OSError, ValueError):
        return False


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """A name for a file that fits in a socket's address."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        is_short = len(os.fsencode(path)) < 100
        yield path if is_short else f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def _stand_in(hub: str, argv: list[str]) -> None:
    import signal

    hand_over(hub, is_native=True)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # os.environ would include what Python's start-up has added.
    with open("/proc/self/environ", "rb") as raw:
        pairs = [entry.partition(b"=") for entry in raw.read().split(b"\0") if entry]
    os.execve(argv[0], argv, {name: value for name, _, value in pairs})


if __name__ == "__main__":
    _stand_in(sys.argv[1], sys.argv[2:])

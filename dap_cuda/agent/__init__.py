"""Runs inside a debugged Python program, to reach what no breakpoint or variable can.

It starts debugpy, notes which of the user's files the program loads, and switches debug information
on in the libraries that compile kernels without NVRTC or behind a cache. The folder is copied and
loaded under another name, by any Python from 3.8, so it imports nothing of the adapter's.
"""

import os

PACKAGE = "_dap_cuda_agent"
# The adapter has a breakpoint on this function of the C library, which nothing else calls.
DOORBELL = "memfrob"
QUESTION, ANSWER = "dap-cuda?", "dap-cuda!"
# Under compute-sanitizer there is no debugger, and questions go here.
QUESTION_SOCKET = "questions.socket"
# If this exists, each array is to be an allocation of the driver's, and no part of a pool's.
OWN_ALLOCATIONS_FILE = "own-allocations"
# Holds the folder of the adapter's debugpy. Without it, Python code is not debugged.
DEBUGPY_FILE = "debugpy"
DEBUGPY_SOCKET, GATE_PIPE = "debugpy.socket", "gate"
# Where workers ask for a debug session. It exists only with "subProcess".
HUB_SOCKET = "workers.socket"
# If this exists, a worker with no debug session listens for a signal to ask again.
RECALL_FILE = "recall"
# Python and most programs leave it alone, and by default it is ignored.
RECALL_SIGNAL = "SIGURG"
# The agent's own DAP events, sent before debugpy's.
HELLO, FAILED = "agent/hello", "agent/failed"
# debugpy's id for a thread is this plus the system's.
FIRST_THREAD_ID = 1 << 30
# This macro says how much of the conditions that were put into a text is compiled.
GUARD_FORM = "DAPCUDA_GUARD_FORM"
# For a debug build. With no more than this, a block of 1,024 threads can be launched.
MAX_REGISTERS = 64
# By variable: the folder for this run, and the one that later runs share. Without it, compiles
# are left alone.
CACHES_FILE = "caches.json"
# With a process id after it, this link leads to the address of that process's `sys.modules`.
MODULES_FILE = "modules."
# With a process id after it, a line of JSON for each kernel that was recorded into a graph.
GRAPH_LOG = "graphs."
# Each entry is `exec` or `open`, a space, a modification time, a space, a path and a NUL.
LOADED_LOG = "loaded"
SOURCE_SUFFIXES = (
    *(".py", ".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inl"),
    *(".j2", ".jinja", ".jinja2", ".mako", ".tmpl", ".tpl", ".template", ".in"),
)


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def modified_ns(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0

"""Starts ipykernel on private sockets, behind the proxy that has Jupyter's."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import signal
import socket
import sys
import threading
from typing import Any, BinaryIO

from .. import debugger, handover, libraries, watch
from . import CHANNELS, rebuilding
from .audit_hooks import AuditHooks
from .cells import Cells
from .checking import CheckMagic
from .faults import Faults
from .interrupting import defer_interrupts
from .switch import Switch


def run(link: socket.socket, lines: BinaryIO, plan: dict[str, Any], command: list[str]) -> None:
    """`command` runs dap-cuda."""
    handover.allow_tracing(plan["proxy"])
    os.register_at_fork(after_in_child=lambda: _let_go(link, lines))
    with (hooks := AuditHooks()).holding_back():
        watch.start(libraries.RUNNERS)
        _load_debugpy(plan["debugpy"])
    rebuilding.start()
    faults = Faults(plan["dump_variables"])

    from ipykernel import kernelapp

    # Programs tell that they are in a notebook by this, and by the class's name in its config.
    if (usual := importlib.util.find_spec("ipykernel_launcher")) and usual.origin:
        sys.argv[0] = usual.origin

    class IPKernelApp(kernelapp.IPKernelApp):  # type: ignore[misc]
        def init_sockets(self) -> None:
            link.sendall(json.dumps(_connection_of(self)).encode() + b"\n")
            answer = json.loads(lines.readline() or b'{"error": "Its proxy has ended."}')
            if "error" in answer:
                sys.exit(f"dap-cuda: {answer['error']}")
            public = {f"{name}_port": port for name, port in answer["ports"].items()}
            private = {"transport": "ipc", "ip": plan["address"]}
            private.update({f"{name}_port": number for number, name in enumerate(CHANNELS, 1)})
            if hasattr(self, "curve_secretkey"):
                private["curve_secretkey"] = None
            before = {name: getattr(self, name) for name in private}
            _set(self, private)
            super().init_sockets()
            # The connection file and `%connect_info` are to tell of the public ones.
            _set(self, {**before, **public})

        def init_heartbeat(self) -> None:
            """The proxy's goes on at a stop."""

    app = IPKernelApp.instance()
    app.initialize()
    cells = Cells(app.shell, plan["cells"])
    Switch(app.kernel, cells, hooks, faults, plan["proxy"]).install()
    faults.install(app.shell, cells)
    CheckMagic(app.shell, cells, command, plan).install()
    _end_with_proxy(link)
    app.start()


def _set(app: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(app, name, value)


def _connection_of(app: Any) -> dict[str, Any]:
    keys = [getattr(app, f"curve_{each}key", None) for each in ("public", "secret")]
    # The proxy is in another folder, and the whole path may be too long for a socket's address.
    is_relative = app.transport == "ipc" and not app.ip.startswith(("/", "@"))
    return {
        "transport": app.transport,
        "ip": f"/proc/{os.getpid()}/cwd/{app.ip}" if is_relative else app.ip,
        "ports": {name: getattr(app, f"{name}_port") for name in CHANNELS},
        "key": app.session.key.decode(),
        "signature_scheme": app.session.signature_scheme,
        "curve": [each.decode() for each in keys if each],
    }


def _load_debugpy(folder: str) -> None:
    """Before ipykernel loads the interpreter's own, as a process can have only one."""
    with debugger._leaving_no_mark(is_late=True):
        # Each statement of a cell runs in a frame of its own, and a step must go on to the next.
        os.environ["PYDEVD_IPYTHON_COMPATIBLE_DEBUGGING"] = "1"
        defer_interrupts(debugger._load(folder))


def _let_go(link: socket.socket, lines: BinaryIO) -> None:
    """The proxy knows the kernel's end by this link's, so a forked child must not keep it open."""
    lines.close()
    link.close()


def _end_with_proxy(link: socket.socket) -> None:
    """Nothing could reach it any more, and Jupyter restarts only a kernel that has ended."""

    def wait() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGURG})
        try:
            link.recv(1)
        finally:
            shutil.rmtree(os.path.dirname(watch.RUN_FOLDER), ignore_errors=True)
            os.kill(os.getpid(), signal.SIGKILL)

    thread = threading.Thread(target=wait, name="dap-cuda", daemon=True)
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    thread.start()

"""The proxy's life, from the kernel's first word to its end. The other side is `launcher.py`."""

import asyncio
import contextlib
import fcntl
import importlib.util
import json
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dap_cuda.client.client import LOG_VARIABLE
from dap_cuda.errors import UserError
from dap_cuda.inspection.debugpy_files import debugpy_folder
from dap_cuda.jit.agent_link import install_agent
from dap_cuda.jit.cache import BuildCache
from dap_cuda.notebook.cells import Cells
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.notebook.reporter import StartReporter


async def serve(
    descriptor: int,
    dump_variables: Callable[[Path], dict[str, str]],
    start_reporter: StartReporter,
) -> None:
    os.set_inheritable(descriptor, False)
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=descriptor))

    def tell(message: dict[str, Any]) -> None:
        writer.write(json.dumps(message).encode() + b"\n")

    async def hear() -> Any:
        with contextlib.suppress(ConnectionError, ValueError):
            return json.loads(await reader.readline())
        return None

    if (hello := await hear()) is None:
        return
    # A scheduler or a logout signals each process. This one must outlast the kernel, to clean up.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, lambda: None)
    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="dap-cuda-", ignore_cleanup_errors=True)
        top = Path(stack.enter_context(scratch)).resolve()
        # A kernel may run for weeks, and systemd removes old temporary files that have no lock.
        stack.callback(os.close, lock := os.open(top, os.O_RDONLY))
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        kernel = KernelProcess(hello["pid"], hello["parent"], hello["cwd"], top / "run")
        # Numba and others know a notebook by this name.
        cells = Cells(top / f"ipykernel_{kernel.pid}")
        # Each notebook has its own, as only one process at a time can use it.
        key = os.path.join(kernel.cwd, os.environ.get("JPY_SESSION_NAME", ""))
        cache = BuildCache(kernel.folder, key, "notebook")
        stack.callback(cache.close)
        caches = cache.open()
        # Not the notebook's, whose modules could take the place of those that an adapter imports.
        os.chdir(kernel.folder)
        # Short enough for a socket's address, however long TMPDIR is.
        address = f"/proc/{os.getpid()}/cwd/channel"
        variables = {name: folders[0] for name, folders in caches.items()}
        log = os.path.expanduser(os.environ.get(LOG_VARIABLE, ""))
        tell(
            {
                "agent": install_agent(kernel.folder, caches, "")["PYTHONPATH"],
                "environment": variables,
                "dump_variables": dump_variables(kernel.folder),
                "debugpy": debugpy_folder(),
                "cloudpickle": _folder_of("cloudpickle"),
                "cells": str(cells.folder),
                "log": log and os.path.join(kernel.cwd, log),
                "address": address,
                "proxy": os.getpid(),
            }
        )
        # Only now, while the kernel imports its own.
        from dap_cuda.notebook.channels import Channels
        from dap_cuda.notebook.proxy import Proxy

        if (connection := await hear()) is None:
            return
        try:
            channels = await Channels.open(connection, address)
        except UserError as error:
            tell({"error": str(error)})
            return
        proxy = Proxy(channels, kernel, cells)
        await proxy.faults.start(start_reporter)
        tell({"ports": channels.ports})
        await proxy.serve(until=hear())


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    assert spec
    assert spec.origin
    return os.path.dirname(spec.origin)

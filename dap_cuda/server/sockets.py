"""Serving DAP to clients that connect. A debugger runs code, so only its own user may."""

import asyncio
import contextlib
import errno
import os
import signal
import socket
import stat
import sys
from collections.abc import Iterator

from dap_cuda.agent.handover import short_path
from dap_cuda.errors import UserError
from dap_cuda.server.connection import Connection
from dap_cuda.server.peers import user_of
from dap_cuda.server.writer import Writer

_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}


async def serve_socket(path: str) -> None:
    with _unix_listener(os.path.abspath(path)) as listener:
        await _serve(listener, path)


async def serve_port(host: str, port: int) -> None:
    if (address := _LOOPBACK.get(host)) is None:
        shown = port or 4711
        raise UserError(
            f"Refusing to listen on {host or 'every address'}: whoever reaches a debugger can run "
            f"any code as you. Serve on this machine alone with `--port {shown}`, and from the "
            f"other one forward it: `ssh -L {shown}:127.0.0.1:{shown} THIS_HOST`."
        )
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another, or 0 "
            "for any that is free."
        ) from None
    shown_address = f"[{address}]" if ":" in address else address
    with listener:
        await _serve(listener, f"{shown_address}:{listener.getsockname()[1]}")


@contextlib.contextmanager
def _unix_listener(path: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            with short_path(path) as address:
                _remove_if_stale(path, address)
                # The file gets the socket's mode, so it is never open to others.
                os.fchmod(listener.fileno(), 0o600)
                listener.bind(address)
            os.chmod(path, 0o600)
        except OSError as error:
            raise UserError(f"Cannot make the socket {path}: {error.strerror or error}.") from None
        made = os.stat(path)
        try:
            listener.listen()
            yield listener
        finally:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.lstat(path), made):
                    os.remove(path)


def _remove_if_stale(path: str, address: str) -> None:
    if not os.path.lexists(path):
        return
    found = os.lstat(path)
    if not stat.S_ISSOCK(found.st_mode) or found.st_uid != os.geteuid():
        raise UserError(f"{path} exists, and is not a socket of yours. Choose another path.")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(address) != errno.ECONNREFUSED:
            raise UserError(f"A server is already listening on {path}. Choose another path.")
    os.remove(path)


async def _serve(listener: socket.socket, name: str) -> None:
    clients: dict[asyncio.Task[None], asyncio.StreamReader] = {}

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if (user := user_of(writer.get_extra_info("socket"))) != os.geteuid():
            who = "a user who cannot be told" if user is None else f"user {user}"
            _log(f"Turned away {who}.")
            writer.transport.abort()
            return
        task = asyncio.create_task(Connection(reader, Writer(writer)).serve())
        clients[task] = reader
        task.add_done_callback(clients.pop)
        task.add_done_callback(lambda _: writer.close())

    is_ending = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, is_ending.set)
    server = await asyncio.start_server(accept, sock=listener)
    print(f"Listening on {name}", flush=True)
    await is_ending.wait()
    server.close()
    for reader in clients.values():
        reader.set_exception(ConnectionAbortedError())
    await asyncio.gather(*clients, return_exceptions=True)


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"dap-cuda: {text}", file=sys.stderr)

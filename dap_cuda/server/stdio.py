"""Serving DAP on standard input and output."""

import asyncio
import contextlib
import fcntl
import os
import signal
import stat

from dap_cuda.errors import UserError
from dap_cuda.server.greeting import greet
from dap_cuda.server.writer import Writer


async def serve_stdio() -> None:
    # Neither a terminal nor /dev/null is an editor, and the latter cannot even be waited for.
    if stat.S_ISCHR(os.fstat(0).st_mode):
        raise UserError(
            "With no command, dap-cuda speaks the Debug Adapter Protocol to the editor that "
            "started it. Try `dap-cuda demo`, or `dap-cuda --help`."
        )
    loop = asyncio.get_running_loop()
    # With the real descriptors moved aside, no stray print or child process can touch the stream.
    incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # An array goes through a wider pipe in far fewer turns.
    with contextlib.suppress(OSError):
        fcntl.fcntl(outgoing, fcntl.F_SETPIPE_SZ, 1 << 20)
    reader = asyncio.StreamReader()
    try:
        source, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), incoming
        )
        sink, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, outgoing)
    except ValueError:
        raise UserError("Standard input and output must be pipes or sockets.") from None
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, source.close)
    writer, first = Writer(asyncio.StreamWriter(sink, protocol, None, loop)), b""
    with contextlib.suppress(OSError):
        first = await reader.read(1 << 16)
    greet(writer, first)
    from dap_cuda.server.connection import Connection

    await Connection(reader, writer, first).serve()

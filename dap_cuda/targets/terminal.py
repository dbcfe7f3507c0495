"""The program's streams in a terminal of the editor's (`runInTerminal`).

That terminal belongs to a shell, so the program cannot take it over. It gets one of its own, and
a relay that runs in the editor's copies between the two, as ssh does.
"""

import asyncio
import contextlib
import fcntl
import os
import termios

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import script_command
from dap_cuda.targets import terminal_relay
from dap_cuda.targets.streams import Feed, Streams

OPEN_SECONDS = 30


class TerminalStreams(Streams):
    has_terminal = True
    _relay: asyncio.StreamWriter | None = None
    _listening: asyncio.Task[None] | None = None

    def open(self) -> None:
        self._master, slave = self._open_terminal(0, 1, 2)

        def lead_session() -> None:
            os.setsid()
            fcntl.ioctl(slave, termios.TIOCSCTTY, 0)

        self.enter_session = lead_session

    async def connect(self, cwd: str, kind: str) -> None:
        master = self._master
        connections: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]
        connections = asyncio.Queue()
        path = str(self._folder / "terminal")
        server = await asyncio.start_unix_server(lambda *ends: connections.put_nowait(ends), path)
        request = {
            "kind": kind.removesuffix("Terminal"),
            "title": "dap-cuda",
            "cwd": cwd,
            "args": script_command(terminal_relay.__file__, path),
        }
        try:
            await asyncio.wait_for(self._console.run_in_terminal(request), OPEN_SECONDS)
            reader, self._relay = await asyncio.wait_for(connections.get(), OPEN_SECONDS)
        except asyncio.TimeoutError:
            raise UserError(
                f"The editor's terminal did not start within {OPEN_SECONDS} s. "
                'Set "console" to "internalConsole".'
            ) from None
        finally:
            server.close()
        self._feed = Feed(os.dup(master))
        self._listening = asyncio.create_task(self._listen(reader, master, self._feed))
        self._pump(master, self._show)

    def write_input(self, data: bytes | None) -> None:
        raise UserError("The program is running, and reads its input from the terminal.")

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        try:
            await super().close()
        finally:
            if self._relay:
                self._relay.close()

    async def _show(self, data: bytes) -> None:
        # If the user closes the terminal, the program goes on without it.
        if self._relay and not self._relay.is_closing():
            with contextlib.suppress(ConnectionError):
                self._relay.write(data)
                await self._relay.drain()

    async def _listen(self, reader: asyncio.StreamReader, master: int, feed: Feed) -> None:
        header = terminal_relay.HEADER
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                is_size, length = header.unpack(await reader.readexactly(header.size))
                payload = await reader.readexactly(length)
                if is_size:
                    fcntl.ioctl(master, termios.TIOCSWINSZ, payload)
                else:
                    feed.write(payload)

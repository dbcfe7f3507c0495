"""As much of GDB's remote protocol as it takes to check a server, and to start or attach there.

cuda-gdb hangs on a server of another version, and would put a program's arguments through its own
command syntax. So the adapter speaks first, and cuda-gdb finds a process that is ready.
"""

import asyncio
import os
import re
import socket
from collections.abc import Mapping

from dap_cuda.errors import UserError
from dap_cuda.gdb.versions import Version

_PACKET = re.compile(rb"\$([^$#]*)#([0-9a-f]{2})")
_REPEAT = re.compile(rb"(.)((?:\*.)+)", re.DOTALL)
_MOST_BYTES = 1 << 20
# From this version a server gives a hash of its protocol instead, which cuda-gdb checks itself.
_FIRST_WITH_HASH = Version(13, 4)


class NotAServer(Exception):
    pass


class Greeting:
    """Raises TimeoutError or OSError when the link fails."""

    def __init__(self, link: socket.socket, seconds: float) -> None:
        self._link = link
        self._seconds = seconds
        # What came that was no packet, such as a login shell's chatter.
        self.stray = b""
        # The reason for the last answer, if that was an error and the server gave one.
        self.refusal = ""

    async def check_version(self, ours: str, route: str) -> None:
        """`ours` is cuda-gdb's, such as "13.0", or "" if it does not say."""
        features = await self._ask("qSupported:multiprocess+")
        if found := re.search(r"CUDAVersion=(\d+\.\d+)", features):
            theirs, option, does_match = found[1], f" --gdb-version {found[1]}", ours == found[1]
        elif "CUDAProtocolHash=" in features:
            theirs, option = f"{_FIRST_WITH_HASH} or later", " --gdb-version X.Y"
            does_match = (Version.parse(ours) or _FIRST_WITH_HASH) >= _FIRST_WITH_HASH
        else:
            raise UserError(
                f"The server behind {route} is a plain gdbserver, which cannot see the GPU. "
                "Run cuda-gdbserver there."
            )
        if ours and not does_match:
            raise UserError(
                f"cuda-gdb is version {ours} here, but cuda-gdbserver is version {theirs} there, "
                f"and the two must match. Run `dap-cuda setup{option}` and point "
                f'"debuggerPath" at what it installs, or use a {ours} server.'
            )

    async def has_process(self) -> bool:
        return _is_stop(await self._ask("?"))

    async def was_attached(self) -> bool:
        """Only a clear no makes the process ours to end."""
        return await self._ask("qAttached") != "0"

    async def attach(self, pid: int) -> bool:
        await self._ask("!")
        return _is_stop(await self._ask(f"vAttach;{pid:x}"))

    async def run(self, argv: list[str], cwd: str, env: Mapping[str, str | None]) -> bool:
        await self._ask("!")
        for name, value in env.items():
            if value is None:
                await self._ask(f"QEnvironmentUnset:{_hex(name)}")
            else:
                await self._ask(f"QEnvironmentHexEncoded:{_hex(f'{name}={value}')}")
        await self._ask(f"QSetWorkingDir:{_hex(cwd)}")
        return _is_stop(await self._ask(";".join(["vRun", *map(_hex, argv)])))

    async def _ask(self, text: str) -> str:
        reply = await asyncio.wait_for(self._exchange(text.encode()), self._seconds)
        self.refusal = reply[2:] if reply.startswith("E.") else ""
        return reply

    async def _exchange(self, payload: bytes) -> str:
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(self._link, b"$%b#%02x" % (payload, sum(payload) % 256))
        self.stray = b""
        while len(self.stray) < _MOST_BYTES:
            if not (data := await loop.sock_recv(self._link, 1 << 16)):
                raise ConnectionResetError
            self.stray += data
            for found in _PACKET.finditer(self.stray):
                # A terminal in the way echoes our own packet.
                if sum(found[1]) % 256 == int(found[2], 16) and found[1] != payload:
                    self.stray = b""
                    await loop.sock_sendall(self._link, b"+")
                    return _expand(found[1]).decode("latin-1")
        raise NotAServer


def _expand(payload: bytes) -> bytes:
    return _REPEAT.sub(lambda run: run[1] * (1 + sum(n - 29 for n in run[2][1::2])), payload)


def _hex(text: str) -> str:
    return os.fsencode(text).hex()


def _is_stop(reply: str) -> bool:
    return reply.startswith(("T", "S"))

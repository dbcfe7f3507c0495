"""A shell beside the server, for what the server does badly or not at all.

The server interrupts a whole process group, or nothing if the program does not lead one. It cannot
run py-spy. And if its link is cut while the program runs, it holds on to the program.
"""

import asyncio
import contextlib
import itertools
import os
import shlex
import signal
import socket
import subprocess

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import has_ended, start_apart

_END_SECONDS = 3.0
_TRACED = 'traced() { grep -qs "^TracerPid:.$t\\$" /proc/$p/status; }'
# As `would_take_sigint` does.
_INTERRUPT = (
    "interrupt() { s=INT; grep -Eqs '^SigBlk.*[2367abef]$|sigtimedwait' /proc/$p/status "
    "/proc/$p/wchan && s=STOP; traced && kill -$s $p; }"
)
# The server notices that its link is gone only when it has a stop to report.
_LET_GO = "traced && { kill -STOP $p; sleep 2; traced && kill -KILL $t; kill -CONT $p; }"
_KILL = "if traced; then kill -KILL -$p $t; elif [ ! -e /proc/$p ]; then kill -KILL -$p; fi"


class SideShell:
    def __init__(self, argv: list[str], cwd: str, seconds: float) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = start_apart(
                argv, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL, cwd=cwd
            )
        self._socket.setblocking(False)
        self.pid_there = 0
        self._seconds = seconds
        self._numbers = itertools.count()
        self._turn = asyncio.Lock()

    @property
    def ends(self) -> tuple[int, int]:
        return self._socket.fileno(), self._socket.fileno()

    async def adopt(self, pid: int, tracer: int, boot_id: bytes, is_attached: bool) -> bool:
        """Whether it sees the same process. If so, it tidies up after the server when it ends."""
        check = "traced && kill -0 $p && cat /proc/sys/kernel/random/boot_id"
        try:
            seen = await self._run(f"p={pid} t={tracer}; {_TRACED}; {_INTERRUPT}; {check}")
            if not (tracer and boot_id and boot_id in seen):
                return False
            last_act = shlex.quote(_LET_GO if is_attached else _KILL)
            traps = f"trap {last_act} EXIT; trap exit HUP PIPE TERM"
            self.pid_there = int(await self._run(f"{traps}; echo $$"))
        except (UserError, ValueError):
            return False
        return True

    async def interrupt(self) -> None:
        await self._run("interrupt")

    async def run(self, argv: list[str]) -> bytes:
        """Also looks beside the program's interpreter, where pip puts its commands."""
        python = '$(tr "\\0" "\\n" </proc/$p/cmdline | head -n 1)'
        path = f'$PATH:$(dirname "{python}"):$(dirname "$(readlink /proc/$p/exe)"):$HOME/.local/bin'
        return await self._run(f'(PATH="{path}"; exec {shlex.join(argv)}) 2>&1 </dev/null')

    async def close(self, is_still_needed: bool = False) -> None:
        # The watchdog may still have a use for it, so this is no shutdown.
        self._socket.close()
        if not (is_still_needed or await has_ended(self._process, _END_SECONDS)):
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGTERM)

    async def _run(self, script: str) -> bytes:
        async with self._turn:
            try:
                return await asyncio.wait_for(self._exchange(script), self._seconds)
            except (OSError, asyncio.TimeoutError):
                raise UserError("The shell beside cuda-gdbserver does not answer.") from None

    async def _exchange(self, script: str) -> bytes:
        loop = asyncio.get_running_loop()
        begin, end = (f"dap-cuda-{next(self._numbers)}." for _ in range(2))
        await loop.sock_sendall(self._socket, os.fsencode(f"echo {begin}; {script}; echo {end}\n"))
        said = bytearray()
        while not said.endswith(f"{end}\n".encode()):
            if not (data := await loop.sock_recv(self._socket, 1 << 16)):
                raise ConnectionResetError
            said += data
        return bytes(said[: -len(end) - 1].rpartition(f"{begin}\n".encode())[2])

"""The connection to a server: opening it, its errors, and handing it to cuda-gdb."""

import asyncio
import contextlib
import os
import re
import socket
import subprocess
from collections.abc import AsyncIterator

from dap_cuda.agent.handover import short_path
from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import has_ended, script_command, start_apart
from dap_cuda.targets.context import Context
from dap_cuda.targets.remote import relay
from dap_cuda.targets.remote.output import ServerOutput
from dap_cuda.targets.remote.packets import Greeting, NotAServer
from dap_cuda.targets.remote.route import Route

_SOCKET = "server.socket"
_HANG_UP_SECONDS = 3.0
_SSH_FAILED = 255
_SLOW = 'If it is only slow, raise "remoteTimeout".'


class Link:
    def __init__(self, route: Route, seconds: float, context: Context) -> None:
        self._route = route
        self._seconds = seconds
        self._context = context
        self.output = ServerOutput(context)
        # What becomes of the program if the link is lost.
        self.consequence = ""
        self.is_lost = False
        self._socket: socket.socket | None = None
        self._command: subprocess.Popen[bytes] | None = None
        self._relay: subprocess.Popen[bytes] | None = None

    async def open(self, cwd: str, version: str) -> Greeting:
        if self._route.address:
            await self._connect(*self._route.address)
        else:
            self._spawn(self._route.command_for(version), cwd)
        assert self._socket
        self._socket.setblocking(False)
        return Greeting(self._socket, self._seconds)

    @contextlib.asynccontextmanager
    async def explaining_failure(self, greeting: Greeting) -> AsyncIterator[None]:
        name = self._route.name
        try:
            yield
        except asyncio.TimeoutError:
            silence = f"No cuda-gdbserver answered through {name} within {self._seconds:g} s."
            raise await self.failure(silence, greeting, self._silence_hint) from None
        except (OSError, NotAServer):
            if self._command:
                await has_ended(self._command, 0.5)
            failure = f"The link to cuda-gdbserver through {name} could not be made."
            raise await self.failure(failure, greeting, self._failure_hint) from None

    async def failure(self, problem: str, greeting: Greeting, fix: str) -> UserError:
        """With all that the other side has said."""
        # Its standard error is another stream than the packets, and may be behind.
        await asyncio.sleep(0.2)
        stray = re.sub(r"[^\n -~]", "", greeting.stray[-200:].decode("latin-1")).strip("+\n ")
        parts = problem, self.output.last_words, greeting.refusal, stray, fix
        return UserError("\n".join(filter(None, parts)))

    def hand_over(self) -> str:
        """Returns the name for cuda-gdb to connect to, which needs no quoting."""
        assert self._socket
        folder = self._context.folder
        with socket.socket(socket.AF_UNIX) as listener, self._socket as link:
            with short_path(str(folder / _SOCKET)) as address:
                listener.bind(address)
            listener.listen()
            ends = listener.fileno(), link.fileno()
            group = self._command.pid if self._command else 0
            self._relay = start_apart(
                script_command(relay.__file__, *ends, group, self._seconds),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=ends,
                cwd=folder,
            )
        assert self._relay.stdout
        asyncio.get_running_loop().add_reader(self._relay.stdout, self._on_relay_word)
        return f"/proc/{self._relay.pid}/cwd/{_SOCKET}"

    async def close(self) -> None:
        process, self._relay = self._relay, None
        link, self._socket = self._socket, None
        if process:
            assert process.stdin
            assert process.stdout
            asyncio.get_running_loop().remove_reader(process.stdout)
            process.stdin.close()
            process.stdout.close()
            await has_ended(process, _HANG_UP_SECONDS)
        elif link:
            with link:
                group = self._command.pid if self._command else 0
                await asyncio.to_thread(relay.hang_up, link, group, False)
        await self.output.close()

    async def _connect(self, host: str, port: int) -> None:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), self._seconds)
        except asyncio.TimeoutError:
            raise UserError(
                f"{self._route.name} did not answer within {self._seconds:g} s. The machine may be "
                f"down, or behind a firewall. {_SLOW}"
            ) from None
        except (OSError, UnicodeError) as error:
            raise UserError(
                f"Cannot connect to {self._route.name}: {_reason(error)}. Check the address, and "
                "that cuda-gdbserver is waiting there."
            ) from None
        link = self._socket = socket.socket(fileno=os.dup(writer.get_extra_info("socket").fileno()))
        writer.transport.abort()
        # Or a dead host would go unnoticed for as long as the program runs.
        probe = max(int(self._seconds) // 4, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, probe)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, probe)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(self._seconds * 1000))

    def _spawn(self, argv: list[str], cwd: str) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs, self.output.open() as errors:
            try:
                self._command = start_apart(
                    argv, stdin=theirs, stdout=theirs, stderr=errors, cwd=cwd
                )
            except OSError as error:
                key = "ssh" if self._route.is_ssh else "target"
                raise UserError(f'Cannot run {argv[0]} for "{key}": {error.strerror}.') from None

    @property
    def _silence_hint(self) -> str:
        if self._route.address:
            return f"A server takes one debugger at a time. {_SLOW}"
        if self._route.is_ssh:
            return f"The machine may be down, or behind a firewall. {_SLOW}"
        return (
            f"The server must speak on stdio (`-`), with input passed on and no terminal. {_SLOW}"
        )

    @property
    def _failure_hint(self) -> str:
        if self._route.is_ssh and self._command and self._command.returncode == _SSH_FAILED:
            return f"`ssh {self._route.name}` must work with no prompt: use a key or an agent."
        return "" if self._command else "Check that the port is cuda-gdbserver's."

    def _on_relay_word(self) -> None:
        assert self._relay
        assert self._relay.stdout
        asyncio.get_running_loop().remove_reader(self._relay.stdout)
        if not (word := self._relay.stdout.read(64).decode()):
            return
        self.is_lost = True
        how = "it was closed, or the server has ended."
        if word == relay.SILENT:
            how = f"nothing came through it for {self._seconds:g} s. {_SLOW}"
        lost = f"The link to cuda-gdbserver through {self._route.name} is lost: {how}"
        self._context.end(f"{lost} {self.consequence}".strip())


def _reason(error: Exception) -> str:
    number = getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else str(getattr(error, "strerror", None) or error)

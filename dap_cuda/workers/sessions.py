"""A launched program's workers: giving each a child debug session, or saying that none gets one."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from dap_cuda.agent import HUB_SOCKET, RECALL_FILE
from dap_cuda.agent.handover import RANK_VARIABLES, short_path
from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.jit.agent_link import WORKERS_NOT_DEBUGGED
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.config import LaunchConfig, child_settings
from dap_cuda.targets import processes
from dap_cuda.targets.launch import LaunchTarget
from dap_cuda.targets.launchers import is_launcher
from dap_cuda.targets.worker import RESTART
from dap_cuda.workers.undebugged import Undebugged

CLAIM_SECONDS = 60
_END_SECONDS = 2.0
_LOOK_SECONDS = 2.0


class Hello(msgspec.Struct):
    """A worker's first line, or else a child debug session's."""

    pid: int = 0
    ranks: dict[str, str] = {}
    number: int | None = None
    is_native: bool = False
    # Set if it has only run these files, and may never use the GPU.
    files: list[str] | None = None
    # Whether it would ask again at a signal.
    is_listening: bool = False
    claim: int = 0
    tracer: int = 0


@dataclass
class Caller:
    hello: Hello
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def tell(self, message: dict[str, Any]) -> None:
        self.writer.write(json.dumps(message).encode() + b"\n")


class Workers:
    def __init__(
        self,
        config: LaunchConfig,
        target: LaunchTarget,
        kernels: Kernels,
        editor: Editor,
        breakpoints: LogicalBreakpoints,
        restart: Callable[[], None],
    ) -> None:
        self._restart = restart
        self._config = config
        self._target = target
        self._kernels = kernels
        self._editor = editor
        self._breakpoints = breakpoints
        self._undebugged = Undebugged(breakpoints, editor)
        self._hub = ""
        self._server: asyncio.Server | None = None
        self._tasks: set[asyncio.Task[object]] = set()
        self._awaited: dict[int, asyncio.Future[Caller]] = {}
        self._sessions: list[Caller] = []
        self._seen: set[int] = set()
        self._names: set[str] = set()
        self._ranks: set[int] = set()

    @property
    def had_sessions(self) -> bool:
        return bool(self._names)

    async def prepare(self, run_folder: Path) -> None:
        if self._config.no_debug:
            return
        if self._config.sub_process:
            self._hub = str(run_folder / HUB_SOCKET)
            if self._config.debug_python:
                (run_folder / RECALL_FILE).touch()
            listener = socket.socket(socket.AF_UNIX)
            with short_path(self._hub) as address:
                listener.bind(address)
            self._server = await asyncio.start_unix_server(
                self._accept, sock=listener, backlog=1024, limit=1 << 24
            )
        elif is_launcher(self._config.module or self._target.program):
            self._editor.warn_once(WORKERS_NOT_DEBUGGED)
        elif self._config.ranks:
            self._editor.say('"ranks" has no effect without "subProcess".')
        self._start(self._look_for_strays())

    def on_breakpoints_changed(self) -> None:
        if self._server:
            self._undebugged.recall()
        elif not (self._config.sub_process or self._config.no_debug) and self._target.pid:
            self._undebugged.mention_children_of(self._target.pid)

    def mention_missing_ranks(self) -> None:
        if self._hub and (missing := sorted(set(self._config.ranks) - self._ranks)):
            listed = ", ".join(map(str, missing))
            self._editor.say(f'No worker of rank {listed} used the GPU. Check "ranks".')

    async def close(self) -> None:
        """Has the child debug sessions end first, as cuda-gdb crashes if its program is killed."""
        server, self._server = self._server, None
        if server:
            server.close()
        for session in self._sessions:
            with contextlib.suppress(OSError, RuntimeError):
                session.writer.write_eof()
        if endings := [self._start(each.done.wait()) for each in self._sessions]:
            await asyncio.wait(endings, timeout=_END_SECONDS)
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Coroutine[None, None, object]) -> asyncio.Task[object]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._start(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, ValueError):
            caller = Caller(
                msgspec.convert(json.loads(await reader.readline()), Hello), reader, writer
            )
            if not caller.hello.claim:
                await self._serve_worker(caller)
            elif (awaited := self._awaited.pop(caller.hello.claim, None)) and not awaited.done():
                awaited.set_result(caller)
                await caller.done.wait()

    async def _serve_worker(self, worker: Caller) -> None:
        hello, rank = worker.hello, self._rank_of(worker.hello)
        is_chosen = not self._config.ranks or rank in self._config.ranks
        if hello.files is not None and not self._breakpoints.python_breakpoints_in(hello.files):
            if is_chosen:
                self._undebugged.add(hello.pid, hello.files, hello.is_listening)
            return
        self._undebugged.remove(hello.pid)
        self._seen.add(hello.pid)
        if not is_chosen:
            return
        name = f"worker {hello.pid}" if rank is None else f"rank {rank}"
        name += f" (process {hello.pid})" * (name in self._names)
        self._names.add(name)
        self._ranks.update([] if rank is None else [rank])
        try:
            session = await self._find_session(hello.pid, name)
        except UserError as error:
            self._editor.warn_once(f"Workers run on without a debugger. {error}")
            return
        self._sessions.append(session)
        try:
            worker.tell({"tracer": session.hello.tracer})
            if await worker.reader.readline():
                session.tell(
                    {"is_native": hello.is_native, "kernels": list(self._kernels.programs)}
                )
                if not (go := await session.reader.readline()) and self._server:
                    self._editor.say(f"The debug session of {name} did not start, so it runs on.")
                worker.writer.write(go)
                worker.writer.close()
                async for line in session.reader:
                    if json.loads(line) == RESTART and self._server:
                        self._restart()
        finally:
            self._sessions.remove(session)
            session.done.set()

    async def _find_session(self, pid: int, name: str) -> Caller:
        claimed: asyncio.Future[Caller] = asyncio.get_running_loop().create_future()
        self._awaited[pid] = claimed
        configuration = child_settings(self._config, pid) | {"name": name, "cwd": self._target.cwd}
        configuration |= {"processId": pid, "__parent": self._hub}
        self._start(self._ask_editor(configuration, claimed))
        try:
            return await asyncio.wait_for(claimed, CLAIM_SECONDS)
        except asyncio.TimeoutError:
            raise UserError(f"The editor opened no debug session in {CLAIM_SECONDS} s.") from None
        finally:
            self._awaited.pop(pid, None)

    async def _ask_editor(
        self, configuration: dict[str, Any], claimed: asyncio.Future[Caller]
    ) -> None:
        try:
            await self._editor.start_debugging(configuration)
        except UserError as error:
            if not claimed.done():
                claimed.set_exception(error)

    def _rank_of(self, hello: Hello) -> int | None:
        for name in RANK_VARIABLES:
            value = hello.ranks.get(name, "")
            # One that the whole job has inherited tells no worker from another.
            if (
                value.isascii()
                and value.isdecimal()
                and value != self._target.environment.get(name)
            ):
                return int(value)
        return hello.number

    async def _look_for_strays(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if not self._server:
                self.on_breakpoints_changed()
            family = processes.descendants(self._target.pid) if self._target.pid else ()
            for pid in filter(processes.has_started_cuda, set(family) - self._seen):
                self._seen.add(pid)
                self._editor.warn_once(
                    f"Process {pid} uses the GPU in a way that was not seen coming, so it is not "
                    'being debugged. Attach to it with "processId".'
                    if self._server
                    else WORKERS_NOT_DEBUGGED
                )

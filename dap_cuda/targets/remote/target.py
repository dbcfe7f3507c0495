"""Launching or attaching through a server."""

import asyncio
import contextlib
import os
import re
import signal
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.errors import UserError
from dap_cuda.gdb.breakpoints import (
    at_symbol,
)
from dap_cuda.gdb.commands import Gdb, c_call, console_word
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.cache import users_caches
from dap_cuda.linux.host_map import HostMap
from dap_cuda.protocol.config import AttachConfig, LaunchConfig, whole_number
from dap_cuda.sources.naming import NAME_PREFIX
from dap_cuda.targets import processes
from dap_cuda.targets.base import Target
from dap_cuda.targets.command_line import is_elf
from dap_cuda.targets.context import Context
from dap_cuda.targets.remote.forks import Forks
from dap_cuda.targets.remote.link import Link
from dap_cuda.targets.remote.packets import Greeting
from dap_cuda.targets.remote.places import Places
from dap_cuda.targets.remote.route import route_of
from dap_cuda.targets.remote.shell import SideShell
from dap_cuda.targets.signals import ending_signal

_C_LIBRARY = re.compile(rb"/(?:libc[.-]|ld-musl)")
_LOCAL_KEYS = ("console", "stdin", "subProcess", "ranks")
_SHARES_GROUP = (
    "This server can interrupt the program only together with its child processes, which that "
    'would end. So it cannot be paused, or detached while it runs. With "ssh" it can.'
)
_TO_ATTACH = (
    "It must be yours and have no other debugger, and kernel.yama.ptrace_scope must be 0 there. "
    "A container needs `--cap-add=SYS_PTRACE`."
)
_NO_SHELL = (
    'That needs "ssh", or a "command" that is ssh, `docker exec`, `kubectl exec` or '
    "`srun --jobid=N --overlap`."
)


class RemoteTarget(Target):
    def __init__(self, config: LaunchConfig | AttachConfig, context: Context) -> None:
        super().__init__(context)
        self._config = config
        self._route = route_of(config)
        self._places = Places(config)
        self.cwd, self.program = self._places.cwd, self._places.program
        self._env = self._places.environment()
        self._wanted = None
        if isinstance(config, AttachConfig) and (config.process_id != "" or config.ssh):
            self._wanted = whole_number(config.process_id, "processId", processes.LARGEST_PID)
        elif isinstance(config, LaunchConfig) and config.ssh:
            self._places.command_line(config)
        if isinstance(config, LaunchConfig):
            for key in filter(msgspec.to_builtins(config).get, _LOCAL_KEYS):
                context.console.say(f'"{key}" has no effect on a program behind a server.')
        self._link = Link(self._route, config.remote_timeout, context)
        self._shell: SideShell | None = None
        self._interrupts: set[asyncio.Task[None]] = set()
        self._has_our_environment = False
        self._map: HostMap | None = None
        self._is_map_fresh = False
        self._new_code: list[range] = []
        self.run_remotely = self._run_there
        self.never_stops = config.no_debug

    @property
    def source_roots(self) -> list[str]:
        return [*super().source_roots, *filter(os.path.isdir, self._config.source_map.values())]

    @property
    def running_file(self) -> str:
        # No file is mapped below the executable.
        files = (each.file for each in (self._map.mappings if self._map else ()))
        return next((each for each in files if each.startswith("/") and "/dev/" not in each), "")

    @property
    def may_have_gpu(self) -> bool:
        return True

    async def prepare(self, gdb: Gdb) -> None:
        version = await gdb.version()
        greeting = await self._link.open(self.cwd, version)
        async with self._link.explaining_failure(greeting):
            await greeting.check_version(version, self._route.name)
            await self._find_process(greeting)
            was_attached = await greeting.was_attached()
        # One that a server on a port has started belongs to whoever started that server.
        is_borrowed = isinstance(self._config, AttachConfig) and self._route.address is not None
        self.is_attached = self._watchdog.plan.detaches = was_attached or is_borrowed
        self._link.consequence = (
            "The program may be left stopped there, or with breakpoints in it." * self.is_attached
        )
        self._link.output.begin()
        await self._connect(gdb)
        maps = await self._read(gdb, "maps")
        self.is_at_start = not (was_attached or _C_LIBRARY.search(maps))
        self.shows_first_stop = not self.is_at_start and (
            isinstance(self._config, LaunchConfig) or self._config.stop_on_attach
        )
        self.executable = await gdb.executable()
        self.is_python = processes.is_python(self.executable, maps) or self.program.endswith(".py")
        self._learn_from(processes.parse_environment(await self._read(gdb, "environ")))
        await self._arrange_interrupts(gdb)
        self._watchdog.begin(gdb)

    async def insert_breakpoints(self, gdb: Gdb) -> None:
        await Forks(gdb, self.pid or 0).install()
        if self.is_at_start and not self._has_our_environment:
            action = partial(self._set_environment, gdb)
            await gdb.breakpoints.internal(at_symbol("__libc_start_main"), action, once=True)

    async def earlier_kernels(self, gdb: Gdb) -> list[str]:
        return [] if self.is_at_start else await gdb.source_files(NAME_PREFIX)

    async def start(self, gdb: Gdb) -> Stop | None:
        return self._stop

    async def examine(self, gdb: Gdb, stop: Stop) -> Stop:
        self._is_map_fresh = False
        if stop.focus or stop.breakpoint or stop.ends_step:
            return stop
        return replace(stop, focus=await Selector(gdb).current_focus())

    async def survey(self, gdb: Gdb, again: bool = False) -> None:
        if (again or not self._is_map_fresh) and (listing := await self._read(gdb, "maps")):
            self._map, self._new_code, self._is_map_fresh = HostMap(listing), [], True

    def on_host_code(self, start: int, end: int) -> None:
        self._new_code.append(range(start, end))

    def host_map(self) -> HostMap | None:
        return self._map

    def permissions_at(self, address: int) -> str | None:
        is_new = any(address in each for each in self._new_code)
        return "r-xp" if is_new else super().permissions_at(address)

    def interrupt(self, gdb: Gdb) -> asyncio.Future[Any]:
        if self._shell is None:
            return gdb.post("-exec-interrupt")
        task = asyncio.create_task(self._interrupt_from(self._shell))
        self._interrupts.add(task)
        task.add_done_callback(self._interrupts.discard)
        return task

    def guard(self, gdb: Gdb) -> None:
        """The plan is not known until the server has answered."""

    @property
    def is_dead(self) -> bool:
        return False  # Its process id means nothing here.

    def interrupt_call(self, gdb: Gdb) -> None:
        if self._shell:
            self.interrupt(gdb)
        elif gdb.handles and not self.why_no_interrupt:
            os.killpg(gdb.handles[0], signal.SIGINT)

    async def ask_to_end(self, gdb: Gdb, number: int | None) -> None:
        if number is None:
            number = ending_signal(await self._read(gdb, "status"), self.is_python)
        if number in set(signal.Signals):
            name = signal.Signals(number).name
            async with Selector(gdb).at(HostKey(1)):
                await gdb.console(f"handle {name} pass")
                await gdb.console(f"queue-signal {name}")

    async def end(self, gdb: Gdb) -> None:
        for task in self._interrupts:
            task.cancel()
        await self._watchdog.release(gdb, None if self._link.is_lost else self.pid)
        await self._link.close()
        if self._shell:
            await self._shell.close(is_still_needed=self._watchdog.is_at_work)

    async def on_exit(self) -> None:
        self.pid = None

    async def _find_process(self, greeting: Greeting) -> None:
        config, name = self._config, self._route.name
        if await greeting.has_process():
            if isinstance(config, LaunchConfig) and config.args:
                self._context.console.say('"args" is ignored: the server has started the program.')
        elif isinstance(config, LaunchConfig):
            argv = self._places.command_line(config)
            if not await greeting.run(argv, self._places.remote_cwd, self._env):
                fix = '"program", "python" and "cwd" must exist there, or be moved by "sourceMap".'
                raise await self._link.failure(f"{argv[0]} did not start on {name}.", greeting, fix)
            self._has_our_environment = True
        elif self._wanted is None:
            raise UserError(
                f'The server behind {name} has no process. Give "processId", or launch.'
            )
        elif not await greeting.attach(self._wanted):
            problem = f"Cannot attach to process {self._wanted} on {name}."
            is_missing = "No such process" in greeting.refusal + self._link.output.last_words
            raise await self._link.failure(problem, greeting, "" if is_missing else _TO_ATTACH)

    async def _connect(self, gdb: Gdb) -> None:
        # The relay keeps the time. After a time-out of its own, cuda-gdb goes on with wrong data.
        await gdb.send(f"-gdb-set remotetimeout {int(self._config.remote_timeout) + 10}")
        if os.path.isfile(self.program) and is_elf(self.program):
            await gdb.load_program(self.program)
        # Reading libraries through a slow link takes as long as it takes.
        if (reply := await gdb.post(f"-target-select remote {self._link.hand_over()}")).error:
            # That is all that it says when the server has refused its protocol's hash.
            is_mismatch = "doesn't support CUDA" in reply.error
            reason = "the two must have the same version." if is_mismatch else reply.error
            raise UserError(f"cuda-gdb cannot use the server behind {self._route.name}: {reason}")
        self._stop = await self.examine(gdb, Stop.parse(await gdb.first_stop()))
        if self._wanted not in (None, self.pid):
            raise UserError(
                f'That server is on process {self.pid}, not {self._wanted}. Check "processId".'
            )
        await self.survey(gdb)

    async def _arrange_interrupts(self, gdb: Gdb) -> None:
        assert self.pid
        plan, tracer = self._watchdog.plan, processes.tracer_in(await self._read(gdb, "status"))
        plan.pid, plan.is_remote, self.interrupters = self.pid, True, (tracer,)
        if self._route.shell:
            shell = self._shell = SideShell(
                list(self._route.shell), self.cwd, self._config.remote_timeout
            )
            boot_id = (await self._fetch(gdb, "/proc/sys/kernel/random/boot_id")).strip()
            if await shell.adopt(self.pid, tracer, boot_id, self.is_attached):
                plan.shell, self.interrupters = shell.ends, (tracer, shell.pid_there)
                return
            self._shell = None
            await shell.close()
        if self.is_at_start:
            return
        fields = (await self._read(gdb, "stat")).rpartition(b")")[2].split()
        if (group := int(fields[2]) if fields else self.pid) != self.pid:
            # The server interrupts the group that the program leads, so it is lent one.
            with contextlib.suppress(GdbError):
                async with Selector(gdb).at(HostKey(1)):
                    await gdb.call("setpgid", 0, 0)
                plan.last_commands = ["-thread-select 1", c_call("setpgid", 0, group)]
        elif self.is_attached and await self._read(gdb, f"task/{self.pid}/children"):
            self.why_no_interrupt, plan.may_interrupt = _SHARES_GROUP, False
            self._context.console.say(_SHARES_GROUP)

    async def _interrupt_from(self, shell: SideShell) -> None:
        try:
            await shell.interrupt()
        except UserError as error:
            self._context.end(f"The link through {self._route.name} is lost. {error}")

    async def _set_environment(self, gdb: Gdb, stop: Stop) -> None:
        """The server has started the program with its own."""
        try:
            for name, value in self._env.items():
                if value is None:
                    await gdb.call("unsetenv", name)
                else:
                    await gdb.call("setenv", name, value, 1)
        except GdbError as error:
            self._context.console.say(f"The program's environment could not be set: {error}")
            return
        self._learn_from({name: value or "" for name, value in self._env.items()})

    def _learn_from(self, environment: dict[str, str]) -> None:
        self.note_environment(environment)
        self.users_caches = users_caches(environment)

    async def _run_there(self, argv: list[str]) -> bytes:
        if self._shell is None:
            raise UserError(_NO_SHELL)
        return await self._shell.run(argv)

    async def _read(self, gdb: Gdb, name: str) -> bytes:
        return await self._fetch(gdb, f"/proc/{self.pid}/{name}")

    async def _fetch(self, gdb: Gdb, path: str) -> bytes:
        copy = self._context.folder / "fetched"
        try:
            await gdb.console(f"remote get {path} {console_word(str(copy))}")
        except GdbError:
            return b""
        return copy.read_bytes()

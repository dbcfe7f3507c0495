"""A running process on this machine, which the adapter only borrows."""

import asyncio
import os
from collections.abc import Mapping

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.cache import users_caches
from dap_cuda.linux import system
from dap_cuda.protocol.config import AttachConfig, whole_number
from dap_cuda.sources.naming import NAME_PREFIX
from dap_cuda.targets import processes
from dap_cuda.targets.base import Target
from dap_cuda.targets.context import Context
from dap_cuda.targets.environment import working_folder

_DEATH_CHECK_SECONDS = 0.5


class AttachTarget(Target):
    is_attached = True

    def __init__(self, config: AttachConfig, context: Context) -> None:
        super().__init__(context)
        self._wanted = whole_number(config.process_id, "processId", processes.LARGEST_PID)
        its_own = processes.link_of(self._wanted, "cwd")
        # A service runs in `/`, which is no place to look for sources.
        is_usable = its_own != "/" and os.access(its_own, os.R_OK | os.X_OK)
        self.cwd = working_folder(config.cwd or (its_own if is_usable else ""), config.program)
        self.program = config.program and os.path.join(self.cwd, config.program)
        self.shows_first_stop = config.stop_on_attach
        self.executable = processes.link_of(self._wanted, "exe")
        self.is_python = processes.is_python(
            self.executable, processes.read_proc(self._wanted, "maps")
        )
        self._env = processes.parse_environment(processes.read_proc(self._wanted, "environ"))
        self.note_environment(self._env)
        self.users_caches = users_caches(self._env)
        self._watchdog.plan.pid = self._wanted
        self._death_check: asyncio.Task[None] | None = None

    @property
    def is_dead(self) -> bool:
        # It can die before cuda-gdb has named it.
        return processes.is_dead(self._wanted)

    @property
    def debugger_arguments(self) -> list[str]:
        # cuda-gdb 13.0 crashes on the commands that attach.
        return ["-p", str(self._wanted)]

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        # cuda-gdb and the driver inside the program meet in a folder under TMPDIR.
        return {"TMPDIR": self._env.get("TMPDIR", "/tmp")}

    async def open(self) -> None:
        processes.check_attachable(self._wanted)

    def guard(self, gdb: Gdb) -> None:
        super().guard(gdb)
        self._death_check = asyncio.create_task(self._give_up_at_death(gdb))

    async def prepare(self, gdb: Gdb) -> None:
        if await gdb.process_id() is None:
            raise UserError(processes.why_refused(self._wanted))
        self._stop = Stop.parse(await gdb.first_stop())
        self.interrupters = (
            os.getpid(),
            processes.tracer_in(processes.read_proc(self._wanted, "status")),
        )

    async def earlier_kernels(self, gdb: Gdb) -> list[str]:
        return await gdb.source_files(NAME_PREFIX)

    async def start(self, gdb: Gdb) -> Stop | None:
        self._end_death_check()
        return self._stop

    async def end(self, gdb: Gdb) -> None:
        self._end_death_check()
        await (super().end(gdb) if self.is_dead else self._watchdog.release(gdb, self.pid))

    async def _give_up_at_death(self, gdb: Gdb) -> None:
        """cuda-gdb hangs if the process dies during the attach, and its parent cannot reap it."""
        await system.sleep(_DEATH_CHECK_SECONDS)
        while not self.is_dead:
            await system.sleep(_DEATH_CHECK_SECONDS)
        gdb.give_up(f"Process {self._wanted} ended while the debugger was attaching to it.")

    def _end_death_check(self) -> None:
        if self._death_check:
            self._death_check.cancel()

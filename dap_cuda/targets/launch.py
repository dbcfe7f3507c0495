"""A local program that the adapter starts, and so also ends."""

import asyncio
import contextlib
import json
import os
import resource
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import script_command
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import NO_PTRACE
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.agent_link import install_agent
from dap_cuda.jit.cache import CACHES_OFF, BuildCache
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.targets.base import Target
from dap_cuda.targets.command_line import command_line, find_program, is_python, reads_python_path
from dap_cuda.targets.context import Context
from dap_cuda.targets.environment import program_environment, working_folder
from dap_cuda.targets.guardian import RUN_VARIABLE
from dap_cuda.targets.launchers import catching_native_workers, is_launcher
from dap_cuda.targets.streams import ConsoleStreams, Streams
from dap_cuda.targets.terminal import TerminalStreams


class LaunchTarget(Target):
    is_at_start = True
    why_no_agent = "Python was started with -E, -I or -S"

    def __init__(self, config: LaunchConfig, context: Context) -> None:
        super().__init__(context)
        self._config = config
        self._folder, self._console = context.folder, context.console
        self.cwd = working_folder(config.cwd, config.program)
        self._env = program_environment(config, self.cwd)
        # When the host has an event of its own (a library loaded, a fork, a signal) while the GPU
        # stands at a breakpoint or an assert, cuda-gdb drops the GPU's.
        if config.launch_blocking and not config.no_debug:
            self._env.setdefault("CUDA_LAUNCH_BLOCKING", "1")
        self.blocks_launches = self._env.get("CUDA_LAUNCH_BLOCKING") == "1"
        self.program = find_program(config, self.cwd, self._env)
        self.is_python = is_python(config, self.program)
        self.why_no_debugpy = self._why_no_debugpy()
        self._cache = BuildCache(self._folder, self.cwd, config.debug_info)
        kind = ConsoleStreams if config.console == "internalConsole" else TerminalStreams
        self._streams: Streams = kind(self._folder, self._console, self._on_complaint)
        self._has_started = False
        self.lends_debugpy = self.debugs_workers and config.debug_python

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        # cuda-gdb and the driver inside the program meet in a folder under TMPDIR.
        return {"TMPDIR": self._env.get("TMPDIR", "/tmp")}

    async def prepare(self, gdb: Gdb) -> None:
        config = self._config
        argv = await command_line(config, self.program, self.cwd, self._env)
        self.executable = argv[0]
        is_script = not self.is_python and argv[0] != self.program
        self.is_one_of_many = is_script or is_launcher(config.module or self.program)
        if not config.python and (config.module or self.program.endswith(".py")):
            self._console.say(f'Running with {argv[0]}. Set "python" to use another interpreter.')
        if self.debugs_workers:
            argv = catching_native_workers(argv, self.cwd, self._env, self._folder)
        ours = {"PWD": self.cwd, RUN_VARIABLE: str(self._folder), **self._agent_environment()}
        await gdb.load_program(self.executable)
        await self._streams.open(self.cwd, config.console)
        plan = {
            "argv": argv,
            "cwd": self.cwd,
            "env": self._env | ours,
            "reader": os.getpid() if self.is_python else 0,
            "core_limit": resource.getrlimit(resource.RLIMIT_CORE),
            "streams": self._redirections(),
            "debugger_variables": list(gdb.environment),
        }
        plan_path = self._folder / "plan.json"
        plan_path.write_text(json.dumps(plan))
        wrapper = Path(__file__).with_name("exec_wrapper.py")
        words = script_command(wrapper, plan_path)
        await gdb.console(f"set exec-wrapper {shlex.join(words)}")
        if not (self.blocks_launches or config.no_debug):
            # As hidden stops, these at least are checked for a GPU stop that would be dropped.
            await gdb.send("-gdb-set stop-on-solib-events 1")
        await gdb.send(f"-inferior-tty-set {self._streams.terminal_path}")

    @property
    def debugs_workers(self) -> bool:
        return self._config.sub_process and not self._config.no_debug

    @property
    def environment(self) -> Mapping[str, str]:
        return self._env

    def _redirections(self) -> list[tuple[int, str]]:
        if not self._config.stdin:
            return self._streams.redirections
        path = os.path.join(self.cwd, os.path.expanduser(self._config.stdin))
        if os.path.isdir(path) or not os.access(path, os.R_OK):
            raise UserError(f'Cannot read "stdin" {path}. Name a file.')
        return [*self._streams.redirections, (0, path)]

    def _why_no_debugpy(self) -> str:
        if not self.is_python:
            return 'To debug Python code, launch its .py file as "program", or use "module".'
        if self._config.no_debug or not self._config.debug_python:
            return 'Python code takes no breakpoints, as "debugPython" is false.'
        if not reads_python_path(self._config):
            return "Python was started with -E, -I or -S, which keeps debugpy out."
        return ""

    def _agent_environment(self) -> dict[str, str]:
        captures = self._config.debug_info != "off" and not self._config.no_debug
        caches = self._cache.open() if captures else {}
        variables = {name: folders[0] for name, folders in caches.items()}
        is_wanted = captures or not self.why_no_debugpy
        if self.debugs_workers:
            # One worker's binary would spare another the compile that its debug session must see.
            variables |= dict([CACHES_OFF["PyTorch"]])
        if self.debugs_workers or (
            is_wanted and self.is_python and reads_python_path(self._config)
        ):
            self.agent_folder = self._folder
            variables |= install_agent(self._folder, caches, self._env.get("PYTHONPATH", ""))
        return variables

    async def start(self, gdb: Gdb) -> Stop | None:
        try:
            await gdb.send("-exec-run")
        except GdbError as error:
            # The cause, if it is one that we know, is in what the program printed.
            await self._streams.close()
            raise UserError(f"{self.executable} did not start: {error}") from None
        self._has_started = True
        self._custody.amend(pid=self.pid or 0, kills_family=bool(self.pid))
        return None

    def _on_complaint(self, problem: str) -> None:
        # Once the program is traced, a refusal of ptrace is about some tool that it runs.
        if not (self._has_started and problem == NO_PTRACE):
            self._context.end(problem)

    async def end(self, gdb: Gdb) -> None:
        # cuda-gdb crashes if a program that uses the GPU is killed under it.
        with self._ending():
            await gdb.close()
        self._custody.dismiss()

    async def on_exit(self) -> None:
        with self._ending():
            pass
        await self.close()

    @contextlib.contextmanager
    def _ending(self) -> Iterator[None]:
        """On leaving, kills whatever is left of the processes that the program started."""
        import psutil

        leader, self.pid = self.pid, None
        family: list[psutil.Process] = []
        if leader:
            with contextlib.suppress(psutil.Error):
                family = psutil.Process(leader).children(recursive=True)
        try:
            yield
        finally:
            # cuda-gdb made the program a session leader. An orphan that has left that session
            # still has the variable.
            for process in psutil.process_iter() if leader else ():
                with contextlib.suppress(OSError, psutil.Error):
                    is_kin = process in family or os.getsid(process.pid) == leader
                    if is_kin or process.environ().get(RUN_VARIABLE) == str(self._folder):
                        process.kill()

    async def close(self) -> None:
        await self._streams.close()
        await asyncio.to_thread(self._cache.close)

    def write_input(self, data: bytes | None) -> None:
        if self._config.stdin:
            raise UserError('The program is running, and reads its input from "stdin".')
        self._streams.write_input(data)

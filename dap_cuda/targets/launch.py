"""A local program that the adapter starts, and so also ends."""

import asyncio
import contextlib
import json
import os
import resource
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from dap_cuda.cuda.host_map import HostMap, host_map_of
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import NO_PTRACE
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.agent_link import install_agent
from dap_cuda.jit.cache import BuildCache
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.targets.base import Console, Target
from dap_cuda.targets.command_line import command_line, find_program, is_python, reads_python_path
from dap_cuda.targets.environment import program_environment, working_folder
from dap_cuda.targets.streams import ConsoleStreams, Streams
from dap_cuda.targets.terminal import TerminalStreams

_RUN_VARIABLE = "DAP_CUDA_RUN"


class LaunchTarget(Target):
    is_live = True

    def __init__(
        self,
        config: LaunchConfig,
        run_folder: Path,
        console: Console,
        on_problem: Callable[[str], None],
    ) -> None:
        self._config = config
        self._folder = run_folder
        self._console = console
        self.cwd = working_folder(config.cwd, config.program)
        self._env = program_environment(config, self.cwd)
        # When the host has an event of its own (a library loaded, a fork, a signal) while the GPU
        # stands at a breakpoint or an assert, cuda-gdb drops the GPU's.
        if config.launch_blocking and not config.no_debug:
            self._env.setdefault("CUDA_LAUNCH_BLOCKING", "1")
        self.blocks_launches = self._env.get("CUDA_LAUNCH_BLOCKING") == "1"
        self.program = find_program(config, self.cwd, self._env)
        self.executable = ""
        self.is_python = is_python(config, self.program)
        self.why_no_debugpy = self._why_no_debugpy()
        self._cache = BuildCache(run_folder, self.cwd, config.debug_info)
        kind = ConsoleStreams if config.console == "internalConsole" else TerminalStreams
        self._streams: Streams = kind(run_folder, console, self._on_complaint)
        self._on_problem = on_problem
        self._has_started = False

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        # cuda-gdb and the driver inside the program meet in a folder under TMPDIR.
        return {"TMPDIR": self._env.get("TMPDIR", "/tmp")}

    async def prepare(self, gdb: Gdb) -> None:
        config = self._config
        argv = await command_line(config, self.program, self.cwd, self._env)
        self.executable = argv[0]
        if self.is_python and not config.python:
            self._console.say(f'Running with {argv[0]}. Set "python" to use another interpreter.')
        ours = {"PWD": self.cwd, _RUN_VARIABLE: str(self._folder), **self._agent_environment()}
        await gdb.load_program(self.executable)
        await self._streams.open(self.cwd, config.console)
        plan = {
            "argv": argv,
            "cwd": self.cwd,
            "env": self._env | ours,
            "reader": os.getpid() if self.is_python else 0,
            "core_limit": resource.getrlimit(resource.RLIMIT_CORE),
            "streams": self._streams.redirections,
            "debugger_variables": list(gdb.environment),
        }
        plan_path = self._folder / "plan.json"
        plan_path.write_text(json.dumps(plan))
        wrapper = Path(__file__).with_name("exec_wrapper.py")
        words = [sys.executable, "-I", "-S", str(wrapper), str(plan_path)]
        await gdb.console(f"set exec-wrapper {shlex.join(words)}")
        if not (self.blocks_launches or config.no_debug):
            # As hidden stops, these at least are checked for a GPU stop that would be dropped.
            await gdb.send("-gdb-set stop-on-solib-events 1")
        await gdb.send(f"-inferior-tty-set {self._streams.terminal_path}")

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
        if is_wanted and self.is_python and reads_python_path(self._config):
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
        return None

    def _on_complaint(self, problem: str) -> None:
        # Once the program is traced, a refusal of ptrace is about some tool that it runs.
        if not (self._has_started and problem == NO_PTRACE):
            self._on_problem(problem)

    @contextlib.contextmanager
    def ending(self) -> Iterator[None]:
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
                    if is_kin or process.environ().get(_RUN_VARIABLE) == str(self._folder):
                        process.kill()

    async def close(self) -> None:
        await self._streams.close()
        await asyncio.to_thread(self._cache.close)

    def write_input(self, data: bytes | None) -> None:
        self._streams.write_input(data)

    def host_map(self) -> HostMap | None:
        return host_map_of(self.pid)

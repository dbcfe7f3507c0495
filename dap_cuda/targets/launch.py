"""A local program that the adapter starts, and so also ends."""

import asyncio
import json
import os
import resource
import shlex
import signal
from collections.abc import Mapping
from contextlib import suppress

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import script_command
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import NO_BACK_END
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.agent_link import install_agent
from dap_cuda.jit.cache import CACHES_OFF, BuildCache
from dap_cuda.mi.quoting import on_console
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.targets import exec_wrapper
from dap_cuda.targets.base import Target
from dap_cuda.targets.command_line import command_line, find_program, is_python, reads_python_path
from dap_cuda.targets.context import Context
from dap_cuda.targets.debug_agents import DebugAgents
from dap_cuda.targets.environment import program_environment, shell_folder, working_folder
from dap_cuda.targets.family import Family
from dap_cuda.targets.launchers import catching_native_workers, is_launcher
from dap_cuda.targets.processes import read_proc, tracer_in
from dap_cuda.targets.signals import ending_signal, signal_process
from dap_cuda.targets.streams import CallerStreams, ConsoleStreams, Streams
from dap_cuda.targets.terminal import TerminalStreams
from dap_cuda.targets.watchdog import RUN_VARIABLE

_KILLED = 128 + signal.SIGKILL


class LaunchTarget(Target):
    is_at_start = True
    why_no_agent = "Python was started with -E, -I or -S"

    def __init__(self, config: LaunchConfig, context: Context) -> None:
        super().__init__(context)
        self._config = config
        self._folder, self._console = context.folder, context.console
        self.cwd = working_folder(config.cwd, config.program)
        self._env = program_environment(config, self.cwd)
        self.note_environment(self._env)
        self.program = find_program(config, self.cwd, self._env)
        self.is_python = is_python(config, self.program)
        self.why_no_debugpy = self._why_no_debugpy()
        self._cache = BuildCache(self._folder, self.cwd, config.debug_info)
        self.has_caller = bool(config.caller)
        self._streams = _kind_of_streams(config)(self._folder, self._console, self._on_complaint)
        self._plan_path = self._folder / "plan.json"
        self._family = Family(self._folder)
        self._is_job_ending = False
        self._debug_agents: DebugAgents | None = None
        self.lends_debugpy = self.debugs_workers and config.debug_python

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        # cuda-gdb and the driver inside the program meet in a folder under TMPDIR.
        return {"TMPDIR": self._env.get("TMPDIR", "/tmp")}

    async def open(self) -> None:
        self._streams.open()
        self.enter_session = self._streams.enter_session

    async def prepare(self, gdb: Gdb) -> None:
        config = self._config
        self.executable, argv = await command_line(config, self.program, self.cwd, self._env)
        is_script = not self.is_python and self.executable != self.program
        self.is_one_of_many = is_script or is_launcher(config.module or self.program)
        if not config.python and (not self.program or self.program.endswith(".py")):
            self._console.say(f'Running with {argv[0]}. Set "python" to use another interpreter.')
        if self.debugs_workers:
            argv = catching_native_workers(argv, self.cwd, self._env, self._folder)
        ours = {"PWD": shell_folder(self._env, self.cwd), RUN_VARIABLE: str(self._folder)}
        self._whole_environment = self._env | ours | self._agent_environment()
        await gdb.load_program(self.executable)
        if config.capture:
            # Or the driver's memory would lie just about where the captured arrays must go.
            await gdb.send("-gdb-set disable-randomization off")
        await self._streams.connect(self.cwd, config.console)
        plan = {
            "executable": self.executable,
            "argv": argv,
            "cwd": self.cwd,
            "env": self._whole_environment,
            "reader": os.getpid() if self.is_python else 0,
            "core_limit": resource.getrlimit(resource.RLIMIT_CORE),
            "streams": self._redirections(),
            "caller": config.caller,
            "has_terminal": self._streams.has_terminal,
            "debugger_variables": list(gdb.environment),
        }
        self._plan_path.write_text(json.dumps(plan))
        words = script_command(exec_wrapper.__file__, self._plan_path)
        await gdb.console(f"set exec-wrapper {shlex.join(words)}")

    @property
    def debugs_workers(self) -> bool:
        return self._config.sub_process and not self._config.no_debug

    @property
    def has_agent_in_children(self) -> bool:
        return self.debugs_workers

    @property
    def environment(self) -> Mapping[str, str]:
        return self._env

    def _redirections(self) -> list[tuple[int, str, int]]:
        if not self._config.stdin:
            return self._streams.redirections
        path = os.path.join(self.cwd, os.path.expanduser(self._config.stdin))
        if os.path.isdir(path) or not os.access(path, os.R_OK):
            raise UserError(f'Cannot read "stdin" {path}. Name a file.')
        return [*self._streams.redirections, (0, path, os.O_RDONLY)]

    def _why_no_debugpy(self) -> str:
        if self._config.capture:
            return "A replay runs only the kernel."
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
        is_wanted = captures or not self.why_no_debugpy or self._config.capture
        if self.debugs_workers:
            # One worker's binary would spare another the compile that its debug session must see.
            variables |= dict([CACHES_OFF["PyTorch"]])
        if self.has_agent_in_children or (
            is_wanted and self.is_python and reads_python_path(self._config)
        ):
            self.agent_folder = self._folder
            variables |= install_agent(self._folder, caches, self._env.get("PYTHONPATH", ""))
        return variables

    async def start(self, gdb: Gdb) -> Stop | None:
        # The adapter may die before it hears of the program itself.
        self._watchdog.amend(starter=gdb.handles[0] if gdb.handles else 0)
        try:
            await gdb.send("-exec-run")
        except GdbError as error:
            # The cause may be in what the exec wrapper printed.
            await self._streams.drain()
            raise UserError(f"{self.executable} did not start: {error}") from None
        self.interrupters = (os.getpid(), tracer_in(read_proc(self.pid or 0, "status")))
        if self.has_caller and self.pid:
            self._debug_agents = DebugAgents(self.pid)
        return None

    def on_started(self, pid: int) -> None:
        super().on_started(pid)
        plan = self._watchdog.plan
        # A later process, such as one attached to in the console, is not ours to kill.
        if plan.starter and not plan.pid:
            self._family.begin(pid, plan.starter)
            self._watchdog.amend(pid=pid)

    def _on_complaint(self, problem: str) -> None:
        """The driver speaks on the program's own streams. So the words alone prove nothing."""
        maps = read_proc(self.pid or 0, "maps") if problem == NO_BACK_END else b""
        if b"/libcuda.so" in maps and b"/libcudadebugger.so" not in maps:
            # With a GPU, the driver now waits for that library, and then fails.
            is_stuck = self.has_called_driver and self.may_have_gpu
            (self._context.end if is_stuck else self._console.warn_once)(problem)

    async def ask_to_end(self, gdb: Gdb, number: int | None) -> None:
        if not self.pid:
            return
        if number is None:
            self._is_job_ending = True
            self._family.look()
            number = ending_signal(read_proc(self.pid, "status"), self.is_python)
        self.is_sent_sigint = number == signal.SIGINT
        signal_process(self.pid, number)

    async def after_exit(self, stop: Stop) -> None:
        await super().after_exit(stop)
        self.pid = None
        if self._is_job_ending:
            await self._family.ask_to_end()
        # SIGKILL gave the program no chance to end its children.
        elif not ("exited-signalled" in stop.reasons and stop.exit_code == _KILLED):
            self._family.leave_alone()
            self._watchdog.amend(starter=0)

    async def end(self, gdb: Gdb) -> None:
        self._family.look()
        if self.enter_session and self._streams.has_terminal and self.exit_code is not None:
            # As cuda-gdb exits, SIGHUP goes to the foreground group, which may hold children.
            role = exec_wrapper.TAKE_TERMINAL
            words = script_command(exec_wrapper.__file__, self._plan_path, role)
            with suppress(UserError):
                gdb.post(on_console(f"shell {shlex.join(words)}"))
        try:
            # First, as cuda-gdb crashes if a program that uses the GPU is killed under it.
            await gdb.close()
        finally:
            self.pid = None
            self._family.kill()
            if self._debug_agents:
                self._debug_agents.close()
        self._watchdog.dismiss()

    async def on_exit(self) -> None:
        await self._streams.drain()

    async def close(self) -> None:
        await self._streams.close()
        await asyncio.to_thread(self._cache.close)

    def write_input(self, data: bytes | None) -> None:
        if self._config.stdin:
            raise UserError('The program is running, and reads its input from "stdin".')
        self._streams.write_input(data)


def _kind_of_streams(config: LaunchConfig) -> type[Streams]:
    if config.caller:
        return CallerStreams
    return ConsoleStreams if config.console == "internalConsole" else TerminalStreams

"""Finds where a rank is, or where it has faulted, and lets it run on."""

import asyncio
import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from dap_cuda.agent.watch_format import DUMP, FAULT
from dap_cuda.cli.watching import dumps, launches
from dap_cuda.cli.watching.agent_files import AgentFiles
from dap_cuda.cli.watching.launches import LaunchLog
from dap_cuda.cli.watching.member import Member, Process, users_files
from dap_cuda.cli.watching.stops import (
    add_python,
    debugger_stop,
    empty_stop,
    python_stack,
    show_place,
)
from dap_cuda.client.client import Body
from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import run_probe
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.ranks import Ending
from dap_cuda.protocol.report import Frame, Stop, is_failure
from dap_cuda.ranks.merging import is_on_gpu, is_users
from dap_cuda.ranks.words import at
from dap_cuda.targets import processes
from dap_cuda.targets.core import is_whole_dump

_DUMP_SECONDS = 60
# With no launch for this long, a busy GPU may be stuck in a kernel.
_QUIET_SECONDS = 1.0
_PROBE_SECONDS = 10
# For the program to get its CUDA error, and begin to fail by itself.
_ERROR_SECONDS = 1.0
_MOST_PLACES = 3


class Looker:
    def __init__(
        self, files: AgentFiles, kernels: Kernels, remark: Callable[[str], None], ending: set[int]
    ) -> None:
        """`ending` are the processes that have raised an exception, or are exiting."""
        self._files, self._kernels, self._remark = files, kernels, remark
        self._ending = ending
        self._debuggers = asyncio.Semaphore(len(os.sched_getaffinity(0)))

    def subject_of(self, member: Member) -> int:
        """Of a rank's processes, the one that uses the GPU, or else the one that does the work."""
        family = [each.pid for each in member.process.family()]
        on_gpu = list(filter(processes.has_started_cuda, family))
        pid = next(iter(on_gpu), member.process.pid)
        with contextlib.suppress(psutil.Error):
            while not (on_gpu or member.has_agent) and (inner := psutil.Process(pid).children()):
                if not Process(pid).is_shell:
                    break
                pid = inner[-1].pid
        return pid

    async def look(self, member: Member, is_deep: bool) -> Stop:
        """Unless `is_deep`, the process is not held for a moment."""
        pid = self.subject_of(member)
        stack, log = await self._python(pid), LaunchLog(self._files, pid)
        stop = None
        if is_deep and not is_python(pid):
            stop = await self._attach(pid)
        elif is_deep and await self._may_be_in_kernel(pid, log):
            stop = await self._attach(pid)
            stop = stop if stop and stop.focus else None
        if stop and stop.focus and is_failure(stop):
            await self._end(Process(pid))
        stop = stop or empty_stop("", False)
        stop.title = stop.title if stop.is_fault else "Where the program is"
        return completed(stop, pid, stack, log)

    async def fault(self, member: Member, process: Process) -> None:
        """The driver has begun a dump."""
        pid, stop = process.pid, empty_stop("GPU fault", True)
        member.join()
        member.end(Ending("fault", stop.title, True))
        member.claim_first()
        stack, log = await self._python(pid), LaunchLog(self._files, pid)
        raw = await self._take_dump(process)
        ending = asyncio.create_task(self._end(process))
        # From the exception, if that came first.
        stack = stack or (member.record.stop.python_stack if member.record.stop else [])
        # Saved before the slow part, as the launcher may soon kill the watcher.
        kept = await self._keep(member, raw, stop) if raw else None
        stop.dump, stop.detail = kept, "" if raw else "The driver did not finish its dump."
        member.show(completed(stop, pid, stack, log))
        member.save()
        if raw and (opened := await self._open(raw)):
            opened.dump, opened.is_fault = kept, True
            member.end(Ending("fault", opened.title, True), completed(opened, pid, stack, log))
            if kept and member.run:
                dumps.add_files((member.run.path / kept).parent, users_files(opened))
        await ending
        if raw:
            raw.unlink()

    async def _end(self, process: Process) -> None:
        """Without its abort, the driver may let the program go on as if the kernel had worked."""
        with contextlib.suppress(OSError):
            self._files.path(FAULT, process.pid).touch()
        await asyncio.sleep(_ERROR_SECONDS)
        if process.pid not in self._ending:
            process.send_signal(signal.SIGABRT)

    async def _python(self, pid: int) -> list[Frame]:
        try:
            return (await python_stack(pid))[0] if is_python(pid) else []
        except UserError as error:
            if not (processes.is_dead(pid) or pid in self._ending):
                self._remark(f"The Python stack of process {pid} cannot be read. {error}")
            return []

    async def _take_dump(self, process: Process) -> Path | None:
        pid = process.pid
        path, deadline = self._files.path(DUMP, pid), time.monotonic() + _DUMP_SECONDS
        while time.monotonic() < deadline:
            is_alive = process.is_alive
            if is_whole_dump(path):
                # Before the dump goes, which is what the agent waits for at exit.
                with contextlib.suppress(OSError):
                    self._files.path(FAULT, pid).touch()
                return Path(shutil.move(path, path.with_name(f"{pid}-{time.monotonic_ns()}")))
            if not is_alive:
                break
            await asyncio.sleep(0.05)
        return None

    async def _ask_debugger(self, config: Body) -> Stop:
        # A job's kernel strings need not be under its working folder.
        folders = sorted({os.path.dirname(each.path) for each in self._kernels.files_used()})
        async with self._debuggers:
            return await debugger_stop(config | {"sourceFolders": folders})

    async def _open(self, raw: Path) -> Stop | None:
        try:
            stop = await self._ask_debugger({"coreFile": str(raw), "cwd": os.getcwd()})
        except UserError as error:
            self._remark(f"A GPU core dump could not be read here. {error}")
            return None
        return stop if is_on_gpu(stop) else None

    async def _keep(self, member: Member, raw: Path, stop: Stop) -> str | None:
        """Returns its path within the run's folder."""
        with member.writing():
            if (run := member.join()) and (place := run.claim_dump()):
                kept = await asyncio.to_thread(dumps.keep, raw, place, self._kernels)
                dumps.add_files(place, users_files(stop))
                return str(kept.relative_to(run.path))
        return None

    async def _may_be_in_kernel(self, pid: int, log: LaunchLog) -> bool:
        """An attach holds the process for seconds, so a job that gets on is spared it."""
        if not processes.has_started_cuda(pid):
            return False
        await asyncio.sleep(_QUIET_SECONDS)
        is_quiet = LaunchLog(self._files, pid).count == log.count
        return is_quiet and not await asyncio.to_thread(_are_gpus_idle)

    async def _attach(self, pid: int) -> Stop | None:
        """A dump on request would be quicker, but the driver then fails the program's kernels."""
        try:
            return await self._ask_debugger({"processId": pid})
        except UserError as error:
            if not processes.is_dead(pid):
                self._remark(f"A stack cannot be read. {error}")
            return None


def _are_gpus_idle() -> bool:
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    return set(run_probe(query, _PROBE_SECONDS)[0].split()) == {"0"}


def completed(stop: Stop, pid: int, stack: list[Frame], log: LaunchLog) -> Stop:
    logged = log.read()
    stop.pid, stop.launches = pid, launches.listed(logged)
    places = launches.places_of(stop.frames[-1].name, logged) if is_on_gpu(stop) else []
    if places and None not in places and len(places) <= _MOST_PLACES:
        stop.detail += f" The kernel was launched{' or'.join(map(at, places))}."
        if len(places) == 1 and not (stop.place and is_users(stop.place)):
            show_place(stop, places[0])
    elif stack and stop.is_fault and not (stop.place and is_users(stop.place)):
        stop.detail += " Python runs ahead of the GPU, so an earlier line may have launched it."
    stop.detail = stop.detail.strip()
    return add_python(stop, stack)


def is_python(pid: int) -> bool:
    return processes.is_python(processes.link_of(pid, "exe"), processes.read_proc(pid, "maps"))

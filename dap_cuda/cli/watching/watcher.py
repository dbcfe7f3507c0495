"""Waits for something to go wrong in the job's processes on this host, and reports it."""

import asyncio
import contextlib
import itertools
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path

import psutil

from dap_cuda.agent.watch_format import ALL, ASK, DUMP
from dap_cuda.cli.headless.screen import Screen
from dap_cuda.cli.headless.text import describe_ending
from dap_cuda.cli.watching import endings
from dap_cuda.cli.watching.agent_files import AgentFiles
from dap_cuda.cli.watching.command import JOB_FAILED, JOB_SUCCEEDED
from dap_cuda.cli.watching.compiles import serve_compiles
from dap_cuda.cli.watching.following import Follower
from dap_cuda.cli.watching.looking import Looker
from dap_cuda.cli.watching.member import Member, Process
from dap_cuda.cli.watching.members import Members
from dap_cuda.cli.watching.progress import SAMPLES, Progress
from dap_cuda.cli.watching.starting import LOOK, PROGRAM, STATUS, Settings
from dap_cuda.cli.watching.telling import Teller
from dap_cuda.jit import cache
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.ranks import Ending
from dap_cuda.protocol.report import as_json, is_failure
from dap_cuda.ranks.folder import Look, RunFolder
from dap_cuda.ranks.words import named

_TICK_SECONDS = 0.1
_NATIVE_SECONDS = 0.5
# Each watcher of a job reads one file on the shared disk this often.
SHARED_SECONDS = 2.0
_ANSWER_SECONDS = 3.0


class Watcher:
    def __init__(self, settings: Settings, teller: Teller, kernels: Kernels, pid: int) -> None:
        self._settings, self._teller, self._root = settings, teller, Process(pid)
        self._files = AgentFiles(Path(settings.folder))
        self.members = Members(Path(settings.out), teller.cannot_write)
        self._follower = Follower(self._files, self.members, self._root)
        self._follower.knows_root_status = settings.caller is None
        self._looker = Looker(self._files, kernels, teller.remark, self._follower.ending)
        self._faults: dict[int, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._has_ended = asyncio.Event()
        self._timing_out: asyncio.Task[None] | None = None
        self.has_faulted = False

    @property
    def status(self) -> int | None:
        return self._follower.root_status

    @property
    def has_parent(self) -> bool:
        return self._follower.knows_root_status

    @property
    def has_timed_out(self) -> bool:
        return self._timing_out is not None

    async def run(self, commands: asyncio.StreamReader | None) -> None:
        self._start(self._every(_TICK_SECONDS, self._tick))
        self._start(self._every(SHARED_SECONDS, self._answer_others))
        if commands:
            self._start(self._obey(commands))
            self._start(self._every(_NATIVE_SECONDS, self._find_native))
        if self._settings.stall:
            self._start(self._look_at_stalls(self._settings.stall))
        if self._settings.timeout:
            asyncio.get_running_loop().call_later(self._settings.timeout, self._on_timeout)
        await self._has_ended.wait()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._tick()
        await asyncio.gather(*self._faults.values(), *filter(None, [self._timing_out]))
        self._follower.follow()
        self._follower.finish(self.has_timed_out)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._teller.remark(f"The watcher failed inside ({error!r}). The job runs on.")
            self._has_ended.set()

    async def _every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await work()
            await asyncio.sleep(seconds)

    async def _obey(self, commands: asyncio.StreamReader) -> None:
        async for line in commands:
            word, _, number = line.decode().strip().partition(" ")
            if word == LOOK:
                self._start(self._look_at_job("request"))
            elif word == STATUS:
                self._follower.root_status = int(number)
                self._has_ended.set()
        # `dap-cuda watch` was killed, and the job may run on.
        self._follower.knows_root_status = False

    async def _find_native(self) -> None:
        self._follower.find_native()

    async def _tick(self) -> None:
        if not (self._follower.knows_root_status or self._root.is_alive):
            self._has_ended.set()
        self._follower.follow()
        for pid in set(self._files.pids_with(DUMP)) - self._faults.keys():
            self._faults[pid] = asyncio.create_task(self._on_fault(Process(pid)))

    async def _on_fault(self, process: Process) -> None:
        self.has_faulted = True
        member = self._follower.member_for(process)
        await self._looker.fault(member, process)
        member.save()
        self._teller.fault(member)

    async def _answer_others(self) -> None:
        for member in self.members:
            member.follow_retry()
            look = member.run.wanted_look() if member.run and not member.is_over else None
            if look and look.id != member.record.look and not member.has_failed:
                await self._look(look)
                if look.reason == "timeout" and self._settings.timeout:
                    self._on_timeout()

    async def _look_at_stalls(self, seconds: float) -> None:
        progress = Progress(self._files, seconds, self._follower)
        while True:
            await asyncio.sleep(seconds / SAMPLES)
            members = self._running()
            pids = [self._looker.subject_of(each) for each in members]
            if any(found := await asyncio.gather(*map(progress.has_stalled, pids))):
                progress.mark_reported()
                ranks = [each.identity.rank for each in itertools.compress(members, found)]
                where = "" if ranks[0] is None else f" in {named([e or 0 for e in ranks])}"
                text = f"There has been no progress for {seconds:g} s{where}."
                self._teller.remark(text, is_new=True)
                await self._look_at_job("stall")

    def _on_timeout(self) -> None:
        if not (self._timing_out or self._has_ended.is_set()):
            self._timing_out = asyncio.create_task(self._time_out())

    async def _time_out(self) -> None:
        if self._running():
            await self._look_at_job("timeout")
        if not self._teller.is_whole(list(self.members)):
            # Or the other hosts' ranks would fail before their watchers have looked.
            await asyncio.sleep(SHARED_SECONDS + _ANSWER_SECONDS)
        family = self._root.family()
        self._root.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + self._settings.kill_after
        for number in (signal.SIGTERM, signal.SIGKILL):
            awaited = [Process(e.pid) for e in family[: 1 if number == signal.SIGTERM else None]]
            while any(each.is_alive for each in awaited) and time.monotonic() < deadline:
                await asyncio.sleep(_TICK_SECONDS)
            for process in family:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)

    def _running(self) -> list[Member]:
        return [e for e in self.members if e.process.is_alive and not e.has_failed]

    async def _look_at_job(self, reason: str) -> None:
        look = Look.new(reason)
        runs: dict[Path, tuple[Member, RunFolder]] = {}
        for member in self._running():
            runs |= {run.path: (member, run)} if (run := member.join()) else {}
        for member, run in runs.values():
            with member.writing():
                run.ask_for(look)
        await self._look(look)
        self._teller.look(list(self.members), reason != "timeout")

    async def _look(self, look: Look) -> None:
        async with self._turn:
            members = [each for each in self._running() if each.record.look != look.id]
            await asyncio.gather(*(self._look_at(each, look) for each in members))

    async def _look_at(self, member: Member, look: Look) -> None:
        pid, answers = member.process.pid, self._follower.answers
        before, deadline = answers.get(pid), time.monotonic() + _ANSWER_SECONDS
        is_asked = self._files.send(ASK, pid, ALL)
        stop = await self._looker.look(member, is_deep=look.reason != "failure")
        while is_asked and answers.get(pid) == before and time.monotonic() < deadline:
            await asyncio.sleep(_TICK_SECONDS)
        member.record.look = look.id
        self._follower.notice_failing_exit(member)
        if is_failure(stop):
            self.has_faulted = True
            self._follower.end(member, Ending("fault", stop.title, True), stop)
        elif not member.has_failed and (stop.frames or stop.python_stack):
            member.show(stop)
            is_final = look.reason in ("failure", "timeout")
            member.keeps_stack_until = (time.monotonic() + endings.ENDING_SECONDS) * is_final
        if look.reason == "timeout" and self._settings.timeout:
            member.end(endings.TIMED_OUT)
        member.save()


async def watch_job(settings: Settings) -> int:
    screen = Screen(settings.is_json, settings.is_verbose, runs_program=True)
    teller = Teller(screen, settings.out)
    for text in settings.remarks:
        teller.remark(text)
    kernels, server = await serve_compiles(Path(settings.folder), settings.listener, teller.remark)
    commands, pid = None, settings.caller
    if pid is None:
        protocol = asyncio.StreamReaderProtocol(commands := asyncio.StreamReader())
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        pid = int((await commands.readline()).decode().removeprefix(PROGRAM))
    watcher = Watcher(settings, teller, kernels, pid)
    with contextlib.closing(server):
        await watcher.run(commands)
    if commands and watcher.status is None and watcher.has_parent:
        return 1
    report = teller.end(watcher.members, watcher.status, watcher.has_faulted, watcher.has_timed_out)
    screen.ending(describe_ending(report) if commands else "", bool(report.stops))
    if settings.is_json:
        screen.document(as_json(report))
    if kernels.programs and not any(each.identity.rank for each in watcher.members):
        cache.prune()
    has_failed = watcher.status or watcher.has_faulted or watcher.has_timed_out
    return JOB_FAILED if has_failed else JOB_SUCCEEDED

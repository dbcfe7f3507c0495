"""Follows a program and its workers to their end, and reports their stops."""

import asyncio
import contextlib
import os
import re
import signal
from argparse import Namespace
from collections.abc import Coroutine

from dap_cuda.agent.replay_format import CANNOT_REPLAY
from dap_cuda.cli.headless import runs
from dap_cuda.cli.headless.caller import (
    ENDING_SIGNALS,
    PASSED_SIGNALS,
    Caller,
    ignored_signals,
    stay_beside,
)
from dap_cuda.cli.headless.captures import Captures
from dap_cuda.cli.headless.gathering import Gatherer
from dap_cuda.cli.headless.job import Job, job_of
from dap_cuda.cli.headless.screen import Screen
from dap_cuda.cli.headless.secrets import mask_stop, masked
from dap_cuda.cli.headless.text import describe_ending
from dap_cuda.client.client import Body, Client, RequestFailed, request_of
from dap_cuda.errors import UserError
from dap_cuda.jit.agent_link import WORKERS_NOT_DEBUGGED
from dap_cuda.protocol.config import CHECKS
from dap_cuda.protocol.framing import Message
from dap_cuda.protocol.report import VERSION, Outcome, Report, Stop, as_json, is_failure
from dap_cuda.targets.exec_wrapper import initial_environment
from dap_cuda.targets.signals import CRASHES, signal_process

NO_FAULT, PROGRAM_FAILED, TOOL_FAILED = 0, 1, 2
MOST_STOPS = 20
_GIVING_UP = ("timeout", "interrupted")
_PAUSE_SECONDS = 30
_LAUNCHERS = ("run", "check", "replay")
# The adapter's advice names keys of a configuration.
_OPTIONS = {
    "cwd": "--cwd",
    "sourceMap": "--source-map",
    "logFile": "--log",
    "processId": "--pid",
    "killAfter": "--kill-after",
    "tritonInterpreter": "--triton-interpreter",
    "captureLaunch": "--capture",
    "maxKeptMiB": "--max-kept-mib",
}


class Follower(Client):
    """The client of one debug session: the program's, or a worker's."""

    def __init__(self, runner: "Runner", config: Body) -> None:
        super().__init__(timeout=None, env=initial_environment())
        self.config = config
        self.enter_session = stay_beside if "__caller" in config or self.is_worker else None
        self.pid: int | None = None
        self.start_method = ""
        # Resolved once its place has been reported for the last time.
        self.last_look: asyncio.Future[None] | None = None
        # The thread of a stop that it is kept at until the others have had their last look.
        self.held: int | None = None
        self._runner = runner
        # Why the first breakpoint was refused. The run's error says it, so a remark need not.
        self._refusal = ""
        self._writes: list[str] = []

    @property
    def rank(self) -> int | None:
        found = re.match(r"rank (\d+)", self.config["name"]) if self.is_worker else None
        return int(found[1]) if found else None

    @property
    def was_running(self) -> bool:
        return self.start_method == "attach"

    @property
    def is_worker(self) -> bool:
        return "__parent" in self.config

    def is_kept(self, event: Message) -> bool:
        return event["event"] in ("initialized", "stopped", "terminated")

    def on_received(self, message: Message) -> None:
        body, name = message.get("body", {}), message.get("event")
        if message["type"] == "request":
            self.respond(message)
            self._runner.add_worker(message["arguments"]["configuration"])
        elif message.get("command") in ("setBreakpoints", "setDataBreakpoints"):
            results = body.get("breakpoints", [])
            self._refusal = next((each["message"] for each in results if self._ends_run(each)), "")
        elif name == "output":
            self._runner.captures.note(body.get("data", {}))
            if not self._is_said_elsewhere(body):
                self._runner.on_output(self, body["category"], body["output"])
        elif name == "process":
            self.pid, self.start_method = body["systemProcessId"], body["startMethod"]
            self._runner.on_started()
        elif name == "exited" and not self.is_worker:
            self.pid = None
            self._runner.on_exit(body["exitCode"])

    async def set_all(
        self, lines: dict[str, list[Body]], functions: list[Body], writes: list[str]
    ) -> None:
        await self._set_writes(writes)
        for path, wanted in lines.items():
            for result in await self.set_breakpoints(path, *wanted):
                if self._ends_run(result):
                    place = f"{path}:{result['line']}"
                    raise UserError(f"There can be no breakpoint at {place}. {result['message']}")
        body = await self.request("setFunctionBreakpoints", {"breakpoints": functions})
        # A program that is already running may never end, and so never be asked why.
        if request_of(self.config) == "attach" and not self.is_worker:
            for function, result in zip(functions, body["breakpoints"], strict=True):
                if not result["verified"]:
                    note = f"No function named {function['name']} is loaded yet. Waiting for one."
                    self._runner.on_output(self, "console", note)

    async def _set_writes(self, writes: list[str]) -> None:
        if writes == self._writes:
            return
        self._writes = writes
        wanted = [{"dataId": each, "accessType": "write"} for each in writes]
        body = await self.request("setDataBreakpoints", {"breakpoints": wanted})
        for place, result in zip(writes, body["breakpoints"], strict=True):
            if self._ends_run(result):
                raise UserError(f"There can be no breakpoint on {place}. {result['message']}")

    def _is_said_elsewhere(self, output: Body) -> bool:
        if output["category"] == "telemetry":
            return True
        is_in_report = bool({"role", "exitCode"} & output.get("data", {}).keys())
        return is_in_report or bool(self._refusal and self._refusal in output["output"])

    def _ends_run(self, result: Body) -> bool:
        return result.get("reason") == "failed" and not self.is_worker


class Runner:
    def __init__(self, job: Job, screen: Screen, report: Report) -> None:
        self._job = job
        self._screen = screen
        self.report = report
        self.captures = Captures(job.config.get("captureLaunch"))
        self._ignored = ignored_signals()
        self._caller = Caller(screen.is_json) if job.is_local_launch else None
        address = {"__caller": self._caller.address} if self._caller else {}
        self._root = Follower(self, job.config | address)
        # Signals that came while the program was starting, before its process id was known.
        self._early_signals: list[int] = []
        self._followers: set[Follower] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._hits = self._findings = 0
        # One stop is reported at a time.
        self._turn = asyncio.Lock()
        self._outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        # Why the program is being ended, and whether it has been asked to yet.
        self._giving_up: Outcome | None = None
        self._has_asked = False
        self.was_told_to_end = False

    async def run(self) -> None:
        for number in PASSED_SIGNALS if self._caller else set(ENDING_SIGNALS) - self._ignored:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        self._screen.activity = (
            "Starting" if request_of(self._job.config) == "launch" else "Opening"
        )
        self._screen.failure.add_done_callback(lambda failure: self._fail(failure.result()))
        self._start(self._follow(self._root))
        try:
            outcome = await self._outcome
        finally:
            self._screen.activity = "Ending"
            await self._close()
            if self._caller:
                self._caller.close()
        is_let_go = self._root.start_method.startswith("attach") and outcome in _GIVING_UP
        self.report.outcome = "detached" if is_let_go else outcome
        self.report.captures += self.captures.folders
        if outcome != "error" and (why := self.captures.why_none()):
            self.report.error = why
        if self._job.config.get("capture") and self.report.exit_code == CANNOT_REPLAY:
            self.report.error, self.report.exit_code = "The launch was not replayed.", None
        if outcome == "exited" and self.report.error:
            self.report.outcome = "error"

    def on_started(self) -> None:
        while self._early_signals and self._root.pid:
            self._on_signal(self._early_signals.pop(0))

    def on_exit(self, code: int) -> None:
        if not self._has_asked:
            self.report.exit_code = code

    def _on_signal(self, number: int) -> None:
        caller, pid = self._caller, self._root.pid
        self.was_told_to_end |= number in ENDING_SIGNALS and number not in self._ignored
        if caller and caller.has_handed_over and not self._root.start_method:
            self._early_signals.append(number)
            return
        has_reached = bool(caller and caller.group.has_reached(pid, number))
        if number == signal.SIGINT and number not in self._ignored:
            self._give_up("interrupted", 0 if has_reached else number)
        elif caller and pid:
            if not has_reached:
                signal_process(pid, number)
        elif pid and self._root.start_method == "launch":
            self._giving_up = self._giving_up or "interrupted"
            self._start(self._ask_to_end(self._giving_up, number))
        elif number in ENDING_SIGNALS and number not in self._ignored:
            self._end("interrupted")

    def add_worker(self, config: Body) -> None:
        self._start(self._follow(Follower(self, config)))

    def on_output(self, follower: Follower, category: str, text: str) -> None:
        if category in ("stdout", "stderr"):
            self._screen.program_output(category, text)
            return
        text = (f"{follower.config['name']}: " if follower.is_worker else "") + text.rstrip("\n")
        if text == WORKERS_NOT_DEBUGGED and self._job.config.get("subProcess") is False:
            return
        if category == "important" and not follower.is_worker:
            self._fail(text)
        else:
            self._remark(text)

    def _remark(self, text: str) -> None:
        text = masked(_with_option_names(text))
        self.report.messages.append(text)
        self._screen.remark(text)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(
                str(error) if isinstance(error, UserError) else f"It failed inside: {error!r}"
            )

    def _fail(self, problem: str) -> None:
        if not self._outcome.done():
            self.report.error = masked(_with_option_names(problem))
            self._outcome.set_result("error")

    def _end(self, outcome: Outcome) -> None:
        if not self._outcome.done():
            self._outcome.set_result(outcome)

    async def _close(self) -> None:
        """The parent goes first, so that no worker is let go to run on."""
        if self._root in self._followers:
            with contextlib.suppress(UserError):
                await self._root.request("disconnect")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _follow(self, follower: Follower) -> None:
        async with follower:
            self._followers.add(follower)
            try:
                await self._begin(follower)
                while (event := await follower.event("stopped", "terminated"))[
                    "event"
                ] == "stopped":
                    async with self._turn:
                        await self._on_stop(follower, event["body"])
                if follower is self._root:
                    self._end((self._has_asked and self._giving_up) or "exited")
            except UserError as error:
                if not follower.is_worker:
                    raise
                # A pool may end a worker at any moment, and the job goes on.
                self.on_output(follower, "console", str(error))
            finally:
                self._followers.discard(follower)
                if follower.last_look and not follower.last_look.done():
                    follower.last_look.set_result(None)

    async def _begin(self, follower: Follower) -> None:
        traits = {"adapterID": "dap-cuda", "supportsStartDebuggingRequest": True}
        await follower.request("initialize", traits)
        # As in an editor, where its box is ticked at first.
        if "checks" not in self._job.config:
            await follower.request("setExceptionBreakpoints", {"filters": ["launch"]})
        await follower.request(
            request_of(follower.config), follower.config | {"limitOutput": False}
        )
        if self._hits < self._most_stops:
            await follower.set_all(self._job.lines, self._job.functions, self._job.writes)
        else:
            await follower.set_all(self._job.logpoints, [], [])
        if follower is self._root:
            # A progress line would write over the output and the prompts of the program.
            self._screen.activity = "" if self._caller else "Running; Ctrl-C reports where it is"
        await follower.request("configurationDone")
        if follower is self._root and self._job.timeout:
            asyncio.get_running_loop().call_later(self._job.timeout, self._give_up, "timeout")

    @property
    def _most_stops(self) -> int:
        return self._job.max_stops or (1 if self._root.was_running else MOST_STOPS)

    async def _on_stop(self, follower: Follower, event: Body) -> None:
        if self._outcome.done():
            return
        if self._has_asked:
            await self._let_end(follower, event["threadId"])
            return
        sent = event.get("signal")
        is_hit = event["reason"] not in ("exception", "pause")
        is_passed = (sent and sent not in CRASHES) or (is_hit and self._hits >= self._most_stops)
        if follower.last_look or not is_passed:
            stop = await self._report(follower, event)
            self._hits += is_hit
            self._findings += stop.check in CHECKS
            if outcome := self._outcome_of(follower, stop, event.get("faultKind"), is_hit):
                self._end(outcome)
                return
            if follower.last_look and not follower.last_look.done():
                follower.last_look.set_result(None)
            elif is_hit and self._hits == self._most_stops:
                self._remark(
                    f"That was stop {self._hits}, so breakpoints are now off (--max-stops)."
                )
        if self._giving_up:
            follower.held = event["threadId"]
            return
        if is_hit and self._hits >= self._most_stops:
            await follower.set_all(self._job.logpoints, [], [])
        await follower.request("continue", {"threadId": event["threadId"]})

    def _outcome_of(
        self, follower: Follower, stop: Stop, kind: str | None, is_hit: bool
    ) -> Outcome | None:
        if "coreFile" in follower.config:
            return "dump"
        if stop.check in CHECKS and not self._root.was_running:
            if self._findings < self._most_stops:
                return None
            self._screen.remark(f"That was finding {self._findings}, and the last (--max-stops).")
        # After a crash on the host, the program's own handlers and exit status still count.
        is_on_gpu = is_failure(stop) and kind not in ("signal", "api")
        is_attached = self._root.start_method.startswith("attach")
        if is_on_gpu and (kind == "gpu" or not is_attached):
            return "faulted"
        is_done = is_on_gpu or (self._root.was_running and self._hits >= self._most_stops)
        return "detached" if is_done or (self._root.was_running and not is_hit) else None

    async def _report(self, follower: Follower, event: Body) -> Stop:
        activity, self._screen.activity = self._screen.activity, "Looking at a stop"
        stop = await Gatherer(follower, event).stop(self._job.prints, follower.pid, follower.rank)
        mask_stop(stop)
        is_last = stop.is_fault or stop.reason == "pause"
        if self._job.dump_folder and is_last:
            self._screen.activity = "Writing the core dump"
            try:
                body = await follower.request("cuda/dump", {"folder": self._job.dump_folder})
                stop.dump = body["path"]
            except RequestFailed as error:
                self._remark(str(error))
        self._screen.activity = activity
        self.report.stops.append(stop)
        self._screen.report(stop)
        return stop

    def _give_up(self, outcome: Outcome, number: int | None = None) -> None:
        """A second Ctrl-C kills at once. `number` is the signal to ask with, as in `terminate`."""
        if self._outcome.done() or (self._giving_up and outcome == "timeout"):
            return
        if self._giving_up or not self._root.pid:
            self._end(outcome)
            return
        self._giving_up = outcome
        workers = [each for each in self._followers if each.is_worker and each.pid]
        # At once, as the terminal's SIGINT is about to stop them.
        for follower in workers or [self._root]:
            follower.last_look = asyncio.get_running_loop().create_future()
        self._start(self._look_last(workers or [self._root], outcome, number))

    async def _look_last(
        self, followers: list[Follower], outcome: Outcome, number: int | None
    ) -> None:
        self._screen.activity = "Pausing; Ctrl-C again ends at once"
        looks = []
        async with self._turn:
            for follower in followers:
                with contextlib.suppress(UserError):
                    await follower.request("pause", {"threadId": 1})
                    looks += [follower.last_look] if follower.last_look else []
        if looks:
            await asyncio.wait(looks, timeout=_PAUSE_SECONDS)
        await self._ask_to_end(outcome, number)

    async def _ask_to_end(self, outcome: Outcome, number: int | None) -> None:
        async with self._turn:
            if self._root.start_method != "launch":
                self._end(outcome)
            if self._outcome.done():
                return
            self._has_asked, self._screen.activity = True, ""
            await self._root.request("terminate", {"signal": number})
            for follower in list(self._followers):
                if follower.held is not None:
                    await self._let_end(follower, follower.held)

    async def _let_end(self, follower: Follower, thread: int) -> None:
        """`terminate` sees to that for the program, but not for its workers."""
        follower.held = None
        if follower.is_worker:
            with contextlib.suppress(UserError):
                await follower.set_all({path: [] for path in self._job.lines}, [], [])
                await follower.request("continue", {"threadId": thread})


async def headless(arguments: Namespace) -> int:
    report = Report(VERSION, "error", [], None, [], None)
    screen = Screen(arguments.json, arguments.verbose, arguments.command in _LAUNCHERS)
    progress = asyncio.create_task(screen.show_progress())
    try:
        await _run_all(job_of(arguments), arguments.command == "check", screen, report)
    except UserError as error:
        report.outcome, report.error = "error", str(error)
    finally:
        progress.cancel()
        await asyncio.wait([progress])
    if report.error:
        screen.remark(report.error)
    screen.ending(describe_ending(report), bool(report.stops))
    if arguments.json:
        screen.document(as_json(report))
    if screen.failure.done() and not report.error:
        screen.remark(screen.failure.result())
        return TOOL_FAILED
    return _status(report)


async def _run_all(job: Job, always_announces: bool, screen: Screen, report: Report) -> None:
    jobs, position = runs.runs_of(job), runs.input_position()
    if always_announces or jobs[1:]:
        screen.remark(runs.announcement(jobs))
    done: list[Job] = []
    for number, each in enumerate(jobs, 1):
        if jobs[1:]:
            screen.remark(f"Run {number} of {len(jobs)}, for {runs.purpose(each)}.")
        if number > 1 and position is not None:
            os.lseek(0, position, os.SEEK_SET)
        part = Report(VERSION, "error", report.stops, None, report.messages, None, report.captures)
        await (runner := Runner(each, screen, part)).run()
        is_cut_short = part.outcome in (*_GIVING_UP, "error") or runner.was_told_to_end
        # The report ends as the first run that went wrong did.
        if number == 1 or is_cut_short or (report.outcome, report.exit_code) == ("exited", 0):
            report.outcome, report.exit_code = part.outcome, part.exit_code
            report.error = part.error
        if part.outcome == "exited" and not is_cut_short:
            done.append(each)
        if is_cut_short:
            break
    if job.checks and (done or not report.error):
        screen.remark(runs.summary(report, done, [each for each in jobs if each not in done]))


def _with_option_names(text: str) -> str:
    text = text.replace('Set "python" to use', "Put its path before the script to use")
    return re.sub(r'"(\w+)"', lambda key: _OPTIONS.get(key[1], key[0]), text)


def _status(report: Report) -> int:
    if report.outcome == "error":
        return TOOL_FAILED
    if report.outcome == "exited":
        has_finding = any(each.check in CHECKS for each in report.stops)
        return PROGRAM_FAILED if report.exit_code or has_finding else NO_FAULT
    has_failed = report.outcome in _GIVING_UP
    return PROGRAM_FAILED if has_failed or any(s.is_fault for s in report.stops) else NO_FAULT

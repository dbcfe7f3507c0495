"""Follows the sanitizer's log, and holds the program still while the editor shows a finding."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from dap_cuda.control.execution import Execution
from dap_cuda.control.focus_view import FocusView
from dap_cuda.editor.editor import Editor
from dap_cuda.jit.agent_link import AgentLink
from dap_cuda.sanitizer.choice import no_debugger
from dap_cuda.sanitizer.findings import Finding, Findings
from dap_cuda.sanitizer.questions import serve_questions
from dap_cuda.sanitizer.records import Parser, Record, Remark
from dap_cuda.sanitizer.views import FindingView
from dap_cuda.targets.sanitized import SanitizedTarget
from dap_cuda.targets.sanitizer_tools import MOST_RECORDS

_POLL_SECONDS = 0.02
_CHUNK = 1 << 18
_MOST_REMARKS = 10
_POOLED = (
    "A CUDA graph or a MemPool needs PyTorch's pool, so from here on, memory that the pool hands "
    "out again counts as set."
)


@dataclass
class SanitizerRun:
    """To `Execution` the program is running all the while, as it is at a stop of debugpy's."""

    target: SanitizedTarget
    findings: Findings
    agent: AgentLink
    view_of: Callable[[Finding], FindingView]
    # Whether the user still asks for this check.
    is_wanted: Callable[[], bool]
    execution: Execution
    focus: FocusView
    editor: Editor
    on_problem: Callable[[str], None]

    def __post_init__(self) -> None:
        self.shown: FindingView | None = None
        self._is_left = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._records = 0
        self._remarks: set[str] = set()
        self._until_end = contextlib.ExitStack()
        self.target.on_asked_to_end = self.resume
        self.agent.answers["findings"] = self._wait_for_findings
        self.agent.answers["pooled"] = lambda: self.editor.warn_once(_POOLED)

    @property
    def no_debugger(self) -> str:
        return no_debugger(self.target.check)

    async def start(self) -> None:
        """Comes before the program starts."""
        server = await serve_questions(self.target.log.parent, self.agent)
        self._until_end.callback(server.close)
        following = asyncio.create_task(self._follow())
        following.add_done_callback(self._on_followed)
        self._until_end.callback(following.cancel)
        if not self.target.has_caller:
            self.editor.say(self.no_debugger)

    def close(self) -> None:
        self.shown = None
        self._until_end.close()

    def announce(self) -> None:
        if self.shown:
            self.focus.show_finding(self.shown.fault, self.shown.focus)

    def resume(self) -> None:
        if self.shown:
            self.focus.show_continued_id(self.shown.focus.thread_id)
        self.shown = None
        self.target.release()
        self._is_left.set()

    async def _follow(self) -> None:
        parser = Parser()
        with self.target.log.open("rb") as log:
            while True:
                is_whole = self.target.has_ended.is_set()
                if data := log.read(_CHUNK):
                    await self._take(list(parser.feed(data)))
                    await asyncio.sleep(0)
                elif is_whole:
                    break
                else:
                    self._caught_up.set()
                    await asyncio.sleep(_POLL_SECONDS)
        await self._take(list(parser.finish()))
        self.findings.mention_libraries()
        self.target.may_exit.set()

    def _on_followed(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.on_problem(f"dap-cuda failed inside ({error!r}), reading compute-sanitizer's log.")

    async def _take(self, entries: list[Record | Remark]) -> None:
        if self.target.check == "init":
            self.findings.bulk_copies.look()
        for entry in entries:
            if isinstance(entry, Remark):
                self._pass_on(entry)
                continue
            is_wanted = self.is_wanted() and not self.target.never_stops
            if is_wanted and (finding := self.findings.consider(entry)):
                await self._show(finding)
            self._records += 1
            if self._records == MOST_RECORDS:
                self.editor.say(
                    f"compute-sanitizer has reported {MOST_RECORDS:,} accesses, and reports no "
                    "more. The rest of this run is not checked."
                )

    async def _show(self, finding: Finding) -> None:
        async def show() -> None:
            if not self._is_left.is_set():
                self.shown = self.view_of(finding)
                self.announce()

        self.target.hold()
        self._is_left.clear()
        self.execution.submit(show)
        await self._is_left.wait()

    def _pass_on(self, remark: Remark) -> None:
        text, gist = f"compute-sanitizer says: {remark.text}", re.sub(r"\d\w*", "", remark.text)
        if remark.is_fatal:
            self.on_problem(f"The check {self.target.check} cannot go on. {text}")
        elif gist not in self._remarks and len(self._remarks) < _MOST_REMARKS:
            self._remarks.add(gist)
            self.editor.say(text)

    async def _wait_for_findings(self) -> None:
        # Twice, for what is still on its way from the program to the log.
        for _ in range(2):
            self._caught_up.clear()
            await self._caught_up.wait()

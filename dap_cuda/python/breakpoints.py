"""Keeps debugpy's breakpoints and exception filters in step with the user's."""

import asyncio
import re
from collections import defaultdict
from functools import partial

from dap_cuda.agent import PACKAGE
from dap_cuda.breakpoints.log_messages import split_log_message
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.breakpoints.table import FUNCTIONS, BreakpointTable
from dap_cuda.python.link import Body, DebugpyLink
from dap_cuda.sources.sides import Side

FILTERS = {
    "raised": "Python: raised exceptions",
    "uncaught": "Python: uncaught exceptions",
    "userUnhandled": "Python: exceptions that leave your code",
}


class PythonBreakpoints:
    def __init__(
        self, link: DebugpyLink, table: BreakpointTable, breakpoints: LogicalBreakpoints
    ) -> None:
        self._link = link
        self._table = table
        self._breakpoints = breakpoints
        self._sent: dict[str, list[LogicalBreakpoint]] = {}
        self._filters: list[str] = []
        self._has_failed = False
        self._by_id: dict[int, LogicalBreakpoint] = {}
        # Those that are mainly the GPU's, and that debugpy would move to another line.
        self._withdrawn: set[LogicalBreakpoint] = set()
        self._unanswered: set[asyncio.Future[Body]] = set()

    @property
    def are_settled(self) -> bool:
        return not self._unanswered

    async def settled(self) -> None:
        while self._unanswered:
            await asyncio.wait(self._unanswered)

    def sync(self) -> None:
        if self._has_failed:
            self.fail_all()
        if not self._link.is_up:
            return
        groups: dict[str, list[LogicalBreakpoint]] = defaultdict(list)
        for logical in self._breakpoints.by_id.values():
            if logical.context.side is not Side.NATIVE and logical not in self._withdrawn:
                groups[logical.spec.path].append(logical)
        for group in {*groups, *self._sent}:
            if groups[group] != self._sent.get(group, []):
                self._sent[group] = groups[group]
                self._send(group, groups[group])
        if (filters := sorted(self._table.filters & FILTERS.keys())) != self._filters:
            self._filters = filters
            self._await(self._link.post("setExceptionBreakpoints", {"filters": filters}))

    def on_hit(self, ids: list[int]) -> list[int]:
        """Takes debugpy's ids, and returns the editor's."""
        logicals = [self._by_id[each] for each in ids if each in self._by_id]
        for logical in logicals:
            logical.is_bound = logical.has_stopped = True
            self._breakpoints.publish(logical)
        return [each.user.id for each in logicals]

    def _send(self, group: str, logicals: list[LogicalBreakpoint]) -> None:
        wanted = {"breakpoints": list(map(_request_for, logicals))}
        if group == FUNCTIONS:
            answer = self._link.post("setFunctionBreakpoints", wanted)
        else:
            answer = self._link.post("setBreakpoints", {"source": {"path": group}} | wanted)
        answer.add_done_callback(partial(self._on_answer, logicals))
        self._await(answer)

    def _await(self, answer: asyncio.Future[Body]) -> None:
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)

    def _on_answer(self, logicals: list[LogicalBreakpoint], answer: asyncio.Future[Body]) -> None:
        error = answer.exception()
        refusals = [{"message": str(error)}] * len(logicals)
        results: list[Body] = refusals if error else answer.result()["breakpoints"]
        for logical, result in zip(logicals, results, strict=True):
            self._by_id[result.get("id", -1)] = logical
            side, line = logical.context.side, result.get("line")
            if line and logical.context.line_as_loaded:
                line += logical.spec.line - logical.context.line_as_loaded
            if side is not Side.PYTHON and line not in (None, logical.spec.line):
                self._withdrawn.add(logical)
            elif result.get("verified") and side is not Side.EITHER:
                logical.is_bound, logical.line = True, line
            elif side is Side.PYTHON:
                logical.failure = _explain(result.get("message", ""))
            if logical.user.id in self._breakpoints.by_id:
                self._breakpoints.publish(logical)
        self.sync()

    def fail_all(self) -> None:
        for logical in self._breakpoints.by_id.values():
            if logical.context.side is Side.PYTHON:
                logical.is_bound, logical.failure = False, self._link.problem
                self._breakpoints.publish(logical)
        self._has_failed = True


def _request_for(logical: LogicalBreakpoint) -> Body:
    spec = logical.spec
    fields = {
        **(
            {"name": spec.function}
            if spec.function
            else {"line": logical.context.line_as_loaded or spec.line}
        ),
        "condition": spec.condition,
        "hitCondition": re.sub(r"^=+", "", spec.hit_condition),
        "logMessage": spec.log_message and _as_agent_call(spec.log_message),
    }
    return {key: value for key, value in fields.items() if value}


def _as_agent_call(message: str) -> str:
    """debugpy alone would lose the whole line to one expression that fails."""
    # It finds the end of an expression by counting braces, even those in strings.
    pairs = split_log_message(message, is_python=True)
    parts = repr(pairs).replace("{", "\\x7b").replace("}", "\\x7d")
    return f"{{__import__('sys').modules['{PACKAGE}.expressions'].log_line(*{parts})}}"


def _explain(message: str) -> str:
    if "justMyCode" in message:
        return 'This file is a library\'s. Set "justMyCode" to false to stop in it.'
    return message

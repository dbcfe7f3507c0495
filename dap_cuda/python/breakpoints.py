"""Keeps debugpy's breakpoints and exception filters in step with the user's."""

import asyncio
import re
from collections import defaultdict
from functools import partial

from dap_cuda.agent import PACKAGE
from dap_cuda.breakpoints.log_messages import split_log_message
from dap_cuda.breakpoints.logical import Binder, Binding
from dap_cuda.breakpoints.table import FUNCTIONS, BreakpointTable
from dap_cuda.python.link import Body, DebugpyLink
from dap_cuda.sources.sides import Side

FILTERS = {
    "raised": "Python: raised exceptions",
    "uncaught": "Python: uncaught exceptions",
    "userUnhandled": "Python: exceptions that leave your code",
}


class PythonBreakpoints:
    def __init__(self, link: DebugpyLink, table: BreakpointTable, binder: Binder) -> None:
        self._link = link
        self._table = table
        self._binder = binder
        self._sent: dict[str, list[Binding]] = {}
        self._filters: list[str] = []
        self._has_failed = False
        self._by_id: dict[int, Binding] = {}
        # Those that are mainly the GPU's, and that debugpy would move to another line.
        self._withdrawn: set[Binding] = set()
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
        groups: dict[str, list[Binding]] = defaultdict(list)
        for binding in self._binder.bindings.values():
            if binding.aim.side is not Side.NATIVE and binding not in self._withdrawn:
                groups[binding.wish.path].append(binding)
        for group in {*groups, *self._sent}:
            if groups[group] != self._sent.get(group, []):
                self._sent[group] = groups[group]
                self._send(group, groups[group])
        if (filters := sorted(self._table.filters & FILTERS.keys())) != self._filters:
            self._filters = filters
            self._await(self._link.post("setExceptionBreakpoints", {"filters": filters}))

    def on_hit(self, ids: list[int]) -> list[int]:
        """Takes debugpy's ids, and returns the editor's."""
        bindings = [self._by_id[each] for each in ids if each in self._by_id]
        for binding in bindings:
            binding.is_bound = binding.has_stopped = True
            self._binder.publish(binding)
        return [each.user.id for each in bindings]

    def _send(self, group: str, bindings: list[Binding]) -> None:
        wanted = {"breakpoints": list(map(_request_for, bindings))}
        if group == FUNCTIONS:
            answer = self._link.post("setFunctionBreakpoints", wanted)
        else:
            answer = self._link.post("setBreakpoints", {"source": {"path": group}} | wanted)
        answer.add_done_callback(partial(self._on_answer, bindings))
        self._await(answer)

    def _await(self, answer: asyncio.Future[Body]) -> None:
        self._unanswered.add(answer)
        answer.add_done_callback(self._unanswered.discard)

    def _on_answer(self, bindings: list[Binding], answer: asyncio.Future[Body]) -> None:
        error = answer.exception()
        refusals = [{"message": str(error)}] * len(bindings)
        results: list[Body] = refusals if error else answer.result()["breakpoints"]
        for binding, result in zip(bindings, results, strict=True):
            self._by_id[result.get("id", -1)] = binding
            side, line = binding.aim.side, result.get("line")
            if side is not Side.PYTHON and line not in (None, binding.wish.line):
                self._withdrawn.add(binding)
            elif result.get("verified") and side is not Side.EITHER:
                binding.is_bound, binding.line = True, line
            elif side is Side.PYTHON:
                binding.failure = _explain(result.get("message", ""))
            if binding.user.id in self._binder.bindings:
                self._binder.publish(binding)
        self.sync()

    def fail_all(self) -> None:
        for binding in self._binder.bindings.values():
            if binding.aim.side is Side.PYTHON:
                binding.is_bound, binding.failure = False, self._link.problem
                self._binder.publish(binding)
        self._has_failed = True


def _request_for(binding: Binding) -> Body:
    wish = binding.wish
    fields = {
        **({"name": wish.function} if wish.function else {"line": wish.line}),
        "condition": wish.condition,
        "hitCondition": re.sub(r"^=+", "", wish.hit_condition),
        "logMessage": wish.log_message and _as_agent_call(wish.log_message),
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

"""Threads, stacks and variables that come from a report, where there is no debugger to ask."""

from collections.abc import Callable
from typing import Any, Protocol

from dap_cuda.handlers.registry import Function
from dap_cuda.protocol.dap import (
    Scope,
    ScopesArguments,
    StackFrame,
    StackTraceArguments,
    Thread,
    Variable,
    VariablesArguments,
)
from dap_cuda.session.session import Session


class ReportView(Protocol):
    def threads(self) -> list[Thread]: ...
    def stack(self, thread_id: int, /) -> list[StackFrame]: ...
    def scopes(self, frame_id: int, /) -> list[Scope]: ...
    def variables(self, reference: int, /) -> list[Variable]: ...


def answered_by(report: Callable[[Session], ReportView]) -> dict[str, Function[Any]]:
    async def threads(session: Session, arguments: object) -> dict[str, Any]:
        return {"threads": report(session).threads()}

    async def stack(session: Session, arguments: StackTraceArguments) -> dict[str, Any]:
        frames = report(session).stack(arguments.thread_id)
        page = frames[arguments.start_frame :][: arguments.levels or None]
        return {"stackFrames": page, "totalFrames": len(frames)}

    async def scopes(session: Session, arguments: ScopesArguments) -> dict[str, Any]:
        return {"scopes": report(session).scopes(arguments.frame_id)}

    async def variables(session: Session, arguments: VariablesArguments) -> dict[str, Any]:
        return {"variables": report(session).variables(arguments.variables_reference)}

    return {"threads": threads, "stackTrace": stack, "scopes": scopes, "variables": variables}

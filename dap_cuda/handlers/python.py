"""What the standard requests do while the editor shows a stop of debugpy's."""

import re
from functools import partial
from typing import Any

import msgspec

from dap_cuda.cuda.coordinates import LOGICAL, PHYSICAL
from dap_cuda.errors import UserError
from dap_cuda.handlers import console
from dap_cuda.handlers.registry import Later, at_python_stop
from dap_cuda.protocol.dap import (
    CompletionsArguments,
    ContinueArguments,
    EvaluateArguments,
    NoArguments,
    ThreadArguments,
)
from dap_cuda.session.session import Session

_FORWARDED = ("stackTrace", "scopes", "variables", "exceptionInfo", "setVariable", "setExpression")
# `cuda` alone, or `cuda - 1`, is Python.
_COMMAND = re.compile(
    rf"\s*(?:(?:{'|'.join(console.DASH_COMMANDS)})(?: |$)|info cuda"
    rf"|cuda +(?:{'|'.join(LOGICAL + PHYSICAL)})\b)"
)


async def forward(command: str, session: Session, arguments: Any) -> Later:
    views = session.thawed_python().views
    # debugpy's defaults are not ours, so none is left out.
    fields = msgspec.structs.fields(arguments)
    body = {each.encode_name: getattr(arguments, each.name) for each in fields}
    return Later(views.ask_in_frame(command, body))


for _command in _FORWARDED:
    at_python_stop(_command)(partial(forward, _command))


@at_python_stop("threads")
async def threads(session: Session, arguments: NoArguments) -> Later:
    return Later(session.require_debuggee().python.views.threads())


@at_python_stop("evaluate")
async def evaluate(session: Session, arguments: EvaluateArguments) -> dict[str, Any] | Later:
    if arguments.context == "repl" and _COMMAND.match(arguments.expression):
        answer: dict[str, Any] | Later = await console.evaluate(session, arguments)
        return answer
    session.require_debuggee().python.entering.end()
    return await forward("evaluate", session, arguments)


@at_python_stop("completions")
async def completions(session: Session, arguments: CompletionsArguments) -> Later:
    column = arguments.column + (not session.editor.traits.columns_start_at1)
    line = None if arguments.line is None else session.editor.line_in(arguments.line)
    counted_from_one = msgspec.structs.replace(arguments, column=column, line=line)
    return await forward("completions", session, counted_from_one)


@at_python_stop("continue")
async def resume(session: Session, arguments: ContinueArguments) -> dict[str, Any]:
    session.require_debuggee().python.resume()
    return {"allThreadsContinued": True}


async def step(command: str, session: Session, arguments: ThreadArguments) -> None:
    python = session.require_debuggee().python
    try:
        python.step(command, arguments.thread_id)
    except UserError:
        python.stops.show_again()
        raise


for _command in ("next", "stepIn", "stepOut"):
    at_python_stop(_command)(partial(step, _command))


@at_python_stop("pause")
async def pause(session: Session, arguments: NoArguments) -> None:
    """It is stopped already."""

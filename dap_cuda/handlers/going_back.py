"""Restart Frame, Step Back and Reverse Continue."""

from collections.abc import Awaitable, Callable

from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.errors import UserError
from dap_cuda.handlers.execution import still_stopped
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.protocol.dap import ScopesArguments, ThreadArguments
from dap_cuda.session.session import Session


@request("restartFrame", ScopesArguments, Policy.RESUME, supportsRestartFrame=True)
async def restart_frame(session: Session, arguments: ScopesArguments) -> None:
    _require_native_stop(session)
    debuggee = session.require_debuggee()
    thread = debuggee.stacks.handles.get(arguments.frame_id).thread
    await _go(session, debuggee.going_back.restart, thread)


@request("stepBack", ThreadArguments, Policy.RESUME, supportsStepBack=True)
async def step_back(session: Session, arguments: ThreadArguments) -> None:
    _require_native_stop(session)
    debuggee = session.require_debuggee()
    await _go(session, debuggee.going_back.step_back, debuggee.threads.key_of(arguments.thread_id))


@request("reverseContinue", ThreadArguments, Policy.RESUME)
async def reverse_continue(session: Session, arguments: ThreadArguments) -> None:
    _require_native_stop(session)
    debuggee = session.require_debuggee()
    thread = debuggee.threads.key_of(arguments.thread_id)
    await _go(session, debuggee.going_back.reverse_continue, thread)


def _require_native_stop(session: Session) -> None:
    if session.is_at_python_stop:
        session.require_debuggee().python.stops.show_again()
        raise UserError("Only a kernel's launch can be run again, from a stop in that kernel.")
    session.stopped()


async def _go(
    session: Session, go: Callable[[ThreadKey], Awaitable[None]], thread: ThreadKey
) -> None:
    try:
        await go(thread)
    except UserError:
        await still_stopped(session, session.require_debuggee())
        raise

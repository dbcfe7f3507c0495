"""Continue, step and pause."""

import contextlib
from functools import partial
from typing import Any

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.control.run_state import RunState
from dap_cuda.control.stepping import BY_INSTRUCTION, StepKind
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.protocol.dap import ContinueArguments, NoArguments, StepArguments
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.session import Session


@request("continue", ContinueArguments, Policy.RESUME)
async def resume(session: Session, arguments: ContinueArguments) -> dict[str, Any]:
    debuggee = session.require_debuggee()
    try:
        await debuggee.going_back.note_leaving(debuggee.execution.require_stopped().thread)
        await debuggee.execution.resume(_cursor(session, debuggee, arguments.thread_id))
    except UserError:
        await still_stopped(session, debuggee)
        raise
    return {"allThreadsContinued": True}


def _cursor(
    session: Session, debuggee: Debuggee, thread_id: int | None
) -> tuple[GpuKey, LogicalBreakpoint] | None:
    """The thread and the goal, if this is a Run to Cursor on the GPU."""
    user = session.breakpoints.take_cursor()
    if user and (goal := debuggee.breakpoints.by_id.get(user.id)):
        with contextlib.suppress(UserError):
            thread = debuggee.threads.key_of(thread_id) if thread_id else debuggee.threads.focus
            return (thread, goal) if isinstance(thread, GpuKey) else None
    return None


async def step(kind: StepKind, session: Session, arguments: StepArguments) -> None:
    debuggee = session.require_debuggee()
    if arguments.granularity == "instruction":
        kind = BY_INSTRUCTION.get(kind, kind)
    try:
        thread = debuggee.threads.key_of(arguments.thread_id)
        if not await debuggee.python.steps_in_python(thread):
            if arguments.granularity != "instruction":
                await _refuse_python_line(debuggee, thread)
            await debuggee.going_back.note_leaving(thread)
            await debuggee.execution.step(kind, thread)
    except UserError:
        await still_stopped(session, debuggee)
        raise


async def _refuse_python_line(debuggee: Debuggee, thread: ThreadKey) -> None:
    """With no debugpy, the step would be one in the interpreter, whose frames are not shown."""
    python, info = debuggee.python, debuggee.execution.require_stopped()
    if python.link.is_up or isinstance(thread, GpuKey) or not python.frozen.is_merging:
        return
    if (await debuggee.stacks.top(thread, info)).python:
        why = debuggee.target.why_no_debugpy or "debugpy is not running in the program."
        raise UserError(
            f"Python's lines cannot be stepped here. {why} Continue to a breakpoint in a kernel "
            "or in C, or type -native in the console to step in the interpreter."
        )


request("next", StepArguments, Policy.RESUME, supportsSteppingGranularity=True)(
    partial(step, "next")
)
request("stepIn", StepArguments, Policy.RESUME)(partial(step, "step"))
request("stepOut", StepArguments, Policy.RESUME)(partial(step, "finish"))


@request("pause", NoArguments, Policy.URGENT)
async def pause(session: Session, arguments: NoArguments) -> None:
    session.require_debuggee().execution.pause()


async def still_stopped(session: Session, debuggee: Debuggee) -> None:
    """nvim-dap takes the thread for running as soon as it asks, even if the answer is no."""
    if session.editor.is_nvim_dap and debuggee.execution.state is RunState.STOPPED:
        await debuggee.focus.move_to(debuggee.threads.focus, debuggee.execution.require_stopped())

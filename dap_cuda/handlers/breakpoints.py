"""Breakpoints, exception filters and exception details."""

from dataclasses import replace
from typing import Any

from dap_cuda.breakpoints import gpu_data, launch_conditions
from dap_cuda.breakpoints.exception_filters import API_ERRORS, KERNEL_LAUNCH
from dap_cuda.breakpoints.table import DATA, FUNCTIONS, INSTRUCTIONS, BreakpointSpec
from dap_cuda.control.run_state import RunState
from dap_cuda.cuda.faults import ENDS_PROGRAM
from dap_cuda.cuda.memory import ADDRESS_LIMIT, Location
from dap_cuda.debuginfo.compiled_texts import program_named_by
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.protocol.config import CHECKS
from dap_cuda.protocol.dap import (
    Breakpoint,
    SetBreakpointsArguments,
    SetDataBreakpointsArguments,
    SetExceptionBreakpointsArguments,
    SetFunctionBreakpointsArguments,
    SetInstructionBreakpointsArguments,
    ThreadArguments,
)
from dap_cuda.python.breakpoints import FILTERS as PYTHON_FILTERS
from dap_cuda.session.session import Session

FILTERS = {
    **{str(name): label for name, label in CHECKS.items()},
    API_ERRORS: "CUDA API errors",
    KERNEL_LAUNCH: "Kernel launches",
    **PYTHON_FILTERS,
}
DEFAULT_FILTERS = ("uncaught", "launch")


@request(
    "setBreakpoints",
    SetBreakpointsArguments,
    supportsConditionalBreakpoints=True,
    supportsHitConditionalBreakpoints=True,
    supportsLogPoints=True,
)
async def set_breakpoints(session: Session, arguments: SetBreakpointsArguments) -> dict[str, Any]:
    source = arguments.source
    path = program_named_by(source) or source.path
    if source.source_reference and session.debuggee:
        path = session.debuggee.places.texts.program_for(source.source_reference) or path
    if not path or "\0" in path:
        raise UserError("Breakpoints need a source file, or a kernel's compiled text.")
    specs = [
        BreakpointSpec(
            path=path,
            line=session.editor.line_in(each.line),
            condition=(each.condition or "").strip(),
            hit_condition=(each.hit_condition or "").strip(),
            log_message=each.log_message or "",
        )
        for each in arguments.breakpoints
    ]
    return await _replace(session, path, specs)


@request(
    "setFunctionBreakpoints", SetFunctionBreakpointsArguments, supportsFunctionBreakpoints=True
)
async def set_function_breakpoints(
    session: Session, arguments: SetFunctionBreakpointsArguments
) -> dict[str, Any]:
    specs = [
        BreakpointSpec(
            function=each.name.strip(),
            condition=(each.condition or "").strip(),
            hit_condition=(each.hit_condition or "").strip(),
        )
        for each in arguments.breakpoints
    ]
    return await _replace(session, FUNCTIONS, specs)


@request(
    "setInstructionBreakpoints",
    SetInstructionBreakpointsArguments,
    supportsInstructionBreakpoints=True,
)
async def set_instruction_breakpoints(
    session: Session, arguments: SetInstructionBreakpointsArguments
) -> dict[str, Any]:
    specs = [
        BreakpointSpec(
            address=(Location.parse(each.instruction_reference).address + each.offset)
            % ADDRESS_LIMIT,
            condition=(each.condition or "").strip(),
            hit_condition=(each.hit_condition or "").strip(),
        )
        for each in arguments.breakpoints
    ]
    return await _replace(session, INSTRUCTIONS, specs)


@request("setDataBreakpoints", SetDataBreakpointsArguments)
async def set_data_breakpoints(
    session: Session, arguments: SetDataBreakpointsArguments
) -> dict[str, Any]:
    specs = [
        BreakpointSpec(
            data_id=gpu_data.full_id(each.data_id),
            access=each.access_type,
            condition=(each.condition or "").strip(),
            hit_condition=(each.hit_condition or "").strip(),
        )
        for each in arguments.breakpoints
    ]
    return await _replace(session, DATA, specs)


@request(
    "setExceptionBreakpoints",
    SetExceptionBreakpointsArguments,
    exceptionBreakpointFilters=[
        {"filter": name, "label": label, "default": name in DEFAULT_FILTERS}
        for name, label in FILTERS.items()
    ],
)
async def set_exception_breakpoints(
    session: Session, arguments: SetExceptionBreakpointsArguments
) -> None:
    chosen = set(arguments.filters)
    if unknown := sorted(chosen - FILTERS.keys()):
        raise UserError(f"Unknown filter '{unknown[0]}'. The filters are {', '.join(FILTERS)}.")
    session.breakpoints.filters = chosen
    if session.debuggee:
        await session.debuggee.breakpoints_changed()


@request("exceptionInfo", ThreadArguments, Policy.READ, supportsExceptionInfoRequest=True)
async def exception_info(session: Session, arguments: ThreadArguments) -> dict[str, Any]:
    debuggee, info = session.stopped()
    if info.fault is None:
        raise UserError("This stop is not an exception.")
    outlook = ENDS_PROGRAM if info.is_fatal and debuggee.target.is_live else ""
    return {
        "exceptionId": info.fault.id,
        "description": f"{info.fault.explanation} {outlook}".strip(),
        "breakMode": "always",
        **({"details": {"message": info.fault.more}} if info.fault.more else {}),
    }


async def _replace(session: Session, group: str, specs: list[BreakpointSpec]) -> dict[str, Any]:
    parts = [(each, *launch_conditions.split(each.condition)) for each in specs]
    specs = [replace(each, launches=launches, condition=rest) for each, launches, rest in parts]
    # One with a condition counts for each thread.
    specs = [replace(e, condition=e.condition or "1") if e.recorded else e for e in specs]
    users = session.breakpoints.replace(group, specs)
    if session.debuggee:
        await session.debuggee.breakpoints_changed()
        if session.debuggee.execution.state is RunState.STOPPED:
            session.breakpoints.note_added([each for each in users if each.shown is None])
    for user in users:
        if session.debuggee:
            user.shown = session.debuggee.breakpoints.status(user)
        else:
            line = session.editor.line_out(user.spec.line) if user.spec.path else None
            user.shown = Breakpoint(user.id, False, line, "Waiting for the program.", "pending")
    return {"breakpoints": [user.shown for user in users]}

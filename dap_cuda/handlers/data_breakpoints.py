"""What can take a data breakpoint, and `-break-write`, which sets one for a single stop."""

import re
from collections.abc import Awaitable
from typing import Any

from dap_cuda.breakpoints.gpu_data import Span
from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import assigns
from dap_cuda.gdb.process import GdbGone
from dap_cuda.handlers.registry import Later, request
from dap_cuda.handlers.variables import frame_for
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.spans import Spans
from dap_cuda.inspection.data.variables import Node
from dap_cuda.protocol.dap import DataBreakpointInfoArguments
from dap_cuda.python.arrays import LiveFrame
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.session import Session

_SHAPE = re.compile(r"(.*?)(?:\s+shape=(\d{1,14}(?:,\d{1,14})*))?\s*", re.DOTALL)


@request("dataBreakpointInfo", DataBreakpointInfoArguments, supportsDataBreakpoints=True)
async def data_breakpoint_info(
    session: Session, arguments: DataBreakpointInfoArguments
) -> dict[str, Any] | Later:
    async def answer(offer: Awaitable[tuple[str, bool]]) -> dict[str, Any]:
        try:
            id, is_on_gpu = await offer
        except GdbGone:
            raise
        except UserError as error:
            return {"dataId": None, "description": str(error)}
        access = ["write"] if is_on_gpu else ["write", "read", "readWrite"]
        name = id.rpartition(" at ")[0] if is_on_gpu else arguments.name
        return {"dataId": id, "description": name, "accessTypes": access, "canPersist": False}

    if session.is_at_python_stop:
        return Later(answer(_offer_at_python_stop(session, arguments)))
    return await answer(_offer(session, arguments))


async def break_write(session: Session, text: str, frame_id: int | None) -> dict[str, Any] | Later:
    found = _SHAPE.fullmatch(text.strip())
    if not (found and found[1]):
        raise UserError("Write it like `-break-write out[3, 7]`.")
    expression, debuggee = found[1], session.require_debuggee()
    shape = tuple(map(int, found[2].split(","))) if found[2] else None

    async def set_once(id: str) -> dict[str, Any]:
        debuggee.breakpoints.add_temporary(BreakpointSpec(data_id=id, access="write"))
        await debuggee.breakpoints_changed()
        return {
            "result": f"The next write to {expression} stops the program.",
            "variablesReference": 0,
        }

    async def at_python_stop(frame: LiveFrame) -> dict[str, Any]:
        id = await _offer_in_python(debuggee, frame, expression, shape)
        async with session.lock:
            return await set_once(id)

    if session.is_at_python_stop:
        return Later(at_python_stop(_live_frame(session, frame_id)))
    elements = await _spans(debuggee).of_expression(
        await frame_for(session, frame_id), expression, shape
    )
    if elements is None:
        raise UserError(f"{expression} is in the host's memory. Set a data breakpoint on it.")
    return await set_once(await _offer_on_gpu(debuggee, expression, elements))


async def _offer(session: Session, arguments: DataBreakpointInfoArguments) -> tuple[str, bool]:
    debuggee, name = session.stopped()[0], arguments.name
    variables, spans = debuggee.variables, _spans(debuggee)
    if not debuggee.target.is_live:
        raise UserError("A core dump cannot run, so it has no breakpoints.")
    node = (
        variables.handles.get(arguments.variables_reference)
        if arguments.variables_reference
        else None
    )
    if isinstance(node, Node) and not node.frame.speaks_python:
        value = await variables.child(node, name)
        name, elements = value.alias or value.expression or name, await spans.of_value(value)
    elif isinstance(node, Node) or node is None:
        frame = node.frame if node else await frame_for(session, arguments.frame_id)
        if assigns(name):
            raise UserError("An assignment cannot be watched.")
        if (elements := await spans.of_expression(frame, name)) is None:
            value = await variables.value_of(frame, name, may_call=False)
    elif row := await _row_of(node, name):
        name, elements = row
    else:
        raise UserError("Only a variable in memory can be watched.")
    if elements is None:
        return await debuggee.addresses.offer(value), False
    return await _offer_on_gpu(debuggee, name, elements), True


async def _row_of(node: object, name: str) -> tuple[str, Elements] | None:
    """An element of an array in a Triton or a frozen Python frame."""
    from dap_cuda.inspection.python_values.frames import Children

    return node.place_of(name) if isinstance(node, Children) else None


async def _offer_at_python_stop(
    session: Session, arguments: DataBreakpointInfoArguments
) -> tuple[str, bool]:
    frame, expression = _live_frame(session, arguments.frame_id), arguments.name
    if reference := arguments.variables_reference:
        rows = (await frame.views.ask("variables", {"variablesReference": reference}))["variables"]
        named = (each.get("evaluateName") for each in rows if each["name"] == arguments.name)
        expression = next(filter(None, named), expression)
    return await _offer_in_python(session.require_debuggee(), frame, expression, None), True


async def _offer_in_python(
    debuggee: Debuggee, frame: LiveFrame, expression: str, shape: tuple[int, ...] | None
) -> str:
    elements = await _spans(debuggee).of_expression(frame, expression, shape)
    assert elements
    return debuggee.addresses.on_gpu.offer(Span(expression, *Spans.extent(expression, elements)))


async def _offer_on_gpu(debuggee: Debuggee, name: str, elements: Elements) -> str:
    await _spans(debuggee).require_global(name, elements)
    return debuggee.addresses.on_gpu.offer(Span(name, *Spans.extent(name, elements)))


def _live_frame(session: Session, frame_id: int | None) -> LiveFrame:
    folder = session.require_debuggee().target.agent_folder
    assert folder
    return LiveFrame(session.thawed_python().views, folder, frame_id)


def _spans(debuggee: Debuggee) -> Spans:
    return Spans(debuggee.arrays, debuggee.variables, debuggee.memory)

"""Scopes and variables."""

from typing import Any

from dap_cuda.cuda.coordinates import parse_coordinates
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.inspection.data.expressions import RESULT
from dap_cuda.inspection.data.thread_scopes import FOCUS_ROWS, CudaScope, RegisterScope
from dap_cuda.inspection.data.variables import Node
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.dap import (
    ScopesArguments,
    SetExpressionArguments,
    SetVariableArguments,
    Variable,
    VariablesArguments,
)
from dap_cuda.session.session import Session


@request("scopes", ScopesArguments, Policy.READ)
async def scopes(session: Session, arguments: ScopesArguments) -> dict[str, Any]:
    debuggee, _ = session.stopped()
    frame = debuggee.stacks.handles.get(arguments.frame_id)
    # This request is the only sign that the user has clicked on a thread.
    debuggee.threads.visit(frame.thread)
    return {"scopes": debuggee.variables.scopes(frame)}


@request("variables", VariablesArguments, Policy.READ)
async def variables(session: Session, arguments: VariablesArguments) -> dict[str, Any]:
    debuggee, _ = session.stopped()
    return {"variables": await debuggee.variables.expand(arguments)}


@request("setVariable", SetVariableArguments, supportsSetVariable=True)
async def set_variable(session: Session, arguments: SetVariableArguments) -> dict[str, Any]:
    debuggee, info = session.stopped()
    node = debuggee.variables.handles.get(arguments.variables_reference)
    debuggee.gdb.assignments += isinstance(node, RegisterScope | Node)
    if isinstance(node, RegisterScope):
        text = await node.assign(debuggee.selector, arguments.name, arguments.value)
        debuggee.values.objects.invalidate()
        session.editor.variables_changed()
        return {"value": text}
    if isinstance(node, Node):
        changed = await debuggee.variables.assign(
            await debuggee.variables.child(node, arguments.name), arguments.value
        )
        session.editor.variables_changed()
        return body_of(changed, "value")
    if not isinstance(node, CudaScope):
        raise UserError("These rows only show. Move the focus to a thread, and change it there.")
    if arguments.name not in FOCUS_ROWS:
        raise UserError(
            f"{arguments.name} is fixed. Set {', '.join(FOCUS_ROWS)} to move the focus."
        )
    wanted = parse_coordinates(f"{FOCUS_ROWS[arguments.name]} {arguments.value}")
    await debuggee.focus.move(wanted, node.thread, info)
    return {"value": arguments.value}


@request("setExpression", SetExpressionArguments, supportsSetExpression=True)
async def set_expression(session: Session, arguments: SetExpressionArguments) -> dict[str, Any]:
    debuggee, _ = session.stopped()
    frame = await frame_for(session, arguments.frame_id)
    value = await debuggee.variables.value_of(frame, arguments.expression, may_call=True)
    if value.expression.startswith(RESULT):
        raise UserError("That expression calls or assigns, so it names nothing that can be set.")
    debuggee.gdb.assignments += 1
    changed = await debuggee.variables.assign(value, arguments.value)
    session.editor.variables_changed()
    return body_of(changed, "value")


async def frame_for(session: Session, frame_id: int | None) -> FrameRef:
    """With no frame given, the top one of the focused thread."""
    debuggee, info = session.stopped()
    if frame_id:
        return debuggee.stacks.handles.get(frame_id)
    return await debuggee.stacks.top(debuggee.threads.focus, info)


def body_of(variable: Variable, value_key: str) -> dict[str, Any]:
    body = {
        value_key: variable.value,
        "type": variable.type,
        "variablesReference": variable.variables_reference,
        "indexedVariables": variable.indexed_variables,
        "namedVariables": variable.named_variables,
        "memoryReference": variable.memory_reference,
    }
    return {key: value for key, value in body.items() if value is not None}

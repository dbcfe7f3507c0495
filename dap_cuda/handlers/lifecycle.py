"""Starting and ending a debug session."""

from typing import Any

from dap_cuda.handlers.registry import Policy, all_capabilities, request
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.protocol.dap import InitializeArguments, NoArguments, RestartArguments
from dap_cuda.session.execution import State
from dap_cuda.session.notices import KILLED
from dap_cuda.session.session import Session


@request("initialize", InitializeArguments, supportsCancelRequest=True)
async def initialize(session: Session, arguments: InitializeArguments) -> dict[str, Any]:
    session.editor.traits = arguments
    # Breakpoints are welcome before launch or after it, so no client has to wait for the other.
    session.editor.event("initialized")
    return all_capabilities()


@request("launch", dict[str, Any], Policy.START)
async def launch(session: Session, arguments: dict[str, Any]) -> None:
    await session.open(arguments, LaunchConfig)


@request("attach", dict[str, Any], Policy.START)
async def attach(session: Session, arguments: dict[str, Any]) -> None:
    await session.open(arguments, AttachConfig)


@request("configurationDone", NoArguments, Policy.START, supportsConfigurationDoneRequest=True)
async def configuration_done(session: Session, arguments: NoArguments) -> None:
    await session.configuration_done()


@request("restart", RestartArguments, Policy.START, supportsRestartRequest=True)
async def restart(session: Session, arguments: RestartArguments) -> None:
    await session.restart(arguments.arguments)


@request("terminate", NoArguments, Policy.URGENT, supportsTerminateRequest=True)
async def terminate(session: Session, arguments: NoArguments) -> None:
    debuggee = session.debuggee
    is_alive = debuggee and debuggee.target.pid and debuggee.execution.state is not State.GONE
    is_killed = is_alive and debuggee and not debuggee.target.is_attached
    session.end(exit_code=KILLED if is_killed else None)


@request("disconnect", NoArguments, Policy.FINAL)
async def disconnect(session: Session, arguments: NoArguments) -> None:
    session.end()
    await session.close()

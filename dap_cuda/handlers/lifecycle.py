"""Starting and ending a debug session."""

from typing import Annotated, Any

from msgspec import Meta

from dap_cuda.handlers.breakpoints import DEFAULT_FILTERS
from dap_cuda.handlers.jobs import open_job
from dap_cuda.handlers.registry import Policy, all_capabilities, request
from dap_cuda.protocol.base import Struct
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.protocol.dap import InitializeArguments, NoArguments, RestartArguments
from dap_cuda.session.session import Session


class TerminateArguments(Struct):
    # Not in DAP: the signal to ask with, or 0 if the client has already sent one.
    signal: Annotated[int, Meta(ge=0, le=64)] | None = None


@request("initialize", InitializeArguments, supportsCancelRequest=True)
async def initialize(session: Session, arguments: InitializeArguments) -> dict[str, Any]:
    session.editor.introduce(arguments)
    if not session.editor.client.sets_filters:
        session.breakpoints.filters = set(DEFAULT_FILTERS)
    # Breakpoints are welcome before launch or after it, so no client has to wait for the other.
    session.editor.event("initialized")
    return all_capabilities()


@request("launch", dict[str, Any], Policy.START)
async def launch(session: Session, arguments: dict[str, Any]) -> None:
    await session.open(arguments, LaunchConfig)


@request("attach", dict[str, Any], Policy.START)
async def attach(session: Session, arguments: dict[str, Any]) -> None:
    if (left := await open_job(session, arguments)) is not None:
        await session.open(left, AttachConfig)


@request("configurationDone", NoArguments, Policy.START, supportsConfigurationDoneRequest=True)
async def configuration_done(session: Session, arguments: NoArguments) -> None:
    await session.configuration_done()


@request("restart", RestartArguments, Policy.START, supportsRestartRequest=True)
async def restart(session: Session, arguments: RestartArguments) -> None:
    await session.restart(arguments.arguments)


@request("terminate", TerminateArguments, Policy.URGENT, supportsTerminateRequest=True)
async def terminate(session: Session, arguments: TerminateArguments) -> None:
    await session.terminate(arguments.signal)


@request("disconnect", NoArguments, Policy.FINAL)
async def disconnect(session: Session, arguments: NoArguments) -> None:
    session.end()
    await session.close()

"""Threads, their stacks, and sources."""

from typing import Any

from dap_cuda.control.run_state import RunState
from dap_cuda.debuginfo.compiled_texts import source_of
from dap_cuda.handlers.registry import Later, Policy, request
from dap_cuda.inspection.stand_ins import can_be_opened, with_stand_in
from dap_cuda.inspection.thread_names import is_vscode
from dap_cuda.protocol.dap import NoArguments, SourceArguments, StackTraceArguments
from dap_cuda.session.session import Session

# VS Code reads this many to choose one.
_SEARCHED_FRAMES = 20


@request("threads", NoArguments)
async def threads(session: Session, arguments: NoArguments) -> dict[str, Any]:
    debuggee = session.debuggee
    if debuggee is None or debuggee.execution.state is RunState.EXITED:
        return {"threads": []}
    if debuggee.execution.state is RunState.STOPPED:
        return {"threads": await debuggee.threads.at_stop()}
    return {"threads": debuggee.threads.last_host}


@request("stackTrace", StackTraceArguments, Policy.READ, supportsDelayedStackTraceLoading=True)
async def stack_trace(session: Session, arguments: StackTraceArguments) -> dict[str, Any]:
    debuggee, info = session.stopped()
    thread = debuggee.threads.key_of(arguments.thread_id)
    frames, total = await debuggee.stacks.page(
        thread, info, arguments.start_frame, arguments.levels
    )
    if is_vscode(session.editor) and frames and not any(map(can_be_opened, frames)):
        # With any real source in the stack, that is the better frame to select.
        stack, _ = await debuggee.stacks.page(thread, info, 0, _SEARCHED_FRAMES)
        if not any(map(can_be_opened, stack)):
            frames = [with_stand_in(each, debuggee.places.texts, session.editor) for each in frames]
    return {"stackFrames": frames} | ({} if total is None else {"totalFrames": total})


@request("source", SourceArguments)
async def source(session: Session, arguments: SourceArguments) -> dict[str, Any] | Later:
    reference = (
        arguments.source and arguments.source.source_reference
    ) or arguments.source_reference
    views = session.require_debuggee().python.views
    if reference in views.sources and session.is_at_python_stop:
        return Later(views.ask("source", {"sourceReference": reference}))
    text, kind = session.require_debuggee().places.texts.content(reference)
    # JSON cannot hold the bytes that are not UTF-8.
    return {"content": text.encode("utf-8", "replace").decode(), "mimeType": kind}


@request("loadedSources", NoArguments, supportsLoadedSourcesRequest=True)
async def loaded_sources(session: Session, arguments: NoArguments) -> dict[str, Any]:
    programs = session.debuggee.kernels.programs.values() if session.debuggee else ()
    return {"sources": [source_of(each) for each in programs]}

"""The cuda/* requests that give an editor's views ready to draw."""

from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.debuginfo.compiled_texts import source_of
from dap_cuda.errors import UserError
from dap_cuda.handlers.block_map import map_block
from dap_cuda.handlers.inline_values import inline_values
from dap_cuda.handlers.registry import Policy, at_python_stop, request
from dap_cuda.handlers.variables import frame_for
from dap_cuda.protocol.cuda import Coordinates, Focus
from dap_cuda.protocol.views import (
    BlockMapBody,
    CompiledLine,
    CompiledLinesArguments,
    CompiledLinesBody,
    FrameChoice,
    InlineValuesBody,
    LocateBody,
    ThreadChoice,
)
from dap_cuda.session.session import Session
from dap_cuda.sources.compiled_lines import written_line


@request("cuda/locate", ThreadChoice, Policy.READ)
async def locate(session: Session, arguments: ThreadChoice) -> LocateBody:
    debuggee, _ = session.stopped()
    thread, focus = await _chosen(session, arguments)
    thread_id = debuggee.threads.id_of(thread)
    if focus is None or not isinstance(thread, GpuKey):
        return LocateBody(thread_id, None)
    (kernel,) = await debuggee.grid.kernels(Coordinates(kernel=focus.kernel))
    return LocateBody(thread_id, focus, kernel, thread.describe(kernel), thread.condition(kernel))


@request("cuda/blockMap", ThreadChoice, Policy.READ)
async def block_map(session: Session, arguments: ThreadChoice) -> BlockMapBody:
    debuggee, info = session.stopped()
    _, focus = await _chosen(session, arguments)
    for kernel in await debuggee.grid.kernels() if focus is None else ():
        focus = focus or await debuggee.selector.find(Coordinates(kernel=kernel.kernel))
    return BlockMapBody(
        await map_block(debuggee, info, focus.kernel, focus.block) if focus else None
    )


@request("cuda/inlineValues", FrameChoice, Policy.READ)
async def inline(session: Session, arguments: FrameChoice) -> InlineValuesBody:
    debuggee, _ = session.stopped()
    frame = await frame_for(session, arguments.frame_id)
    return await inline_values(debuggee, frame, session.editor)


@at_python_stop("cuda/inlineValues")
async def no_inline_values(session: Session, arguments: FrameChoice) -> InlineValuesBody:
    return InlineValuesBody([])


@request("cuda/compiledLines", CompiledLinesArguments, Policy.READ)
async def compiled_lines(session: Session, arguments: CompiledLinesArguments) -> CompiledLinesBody:
    editor, places = session.editor, session.require_debuggee().places
    if "\0" in arguments.path:
        raise UserError("A path cannot hold a NUL character.")
    line = editor.line_in(arguments.line)
    found = places.compiled_from(arguments.path, line) if arguments.path else []
    if (arguments.frame_id or not arguments.path) and not session.is_at_python_stop:
        frame = await frame_for(session, arguments.frame_id)
        running = places.program_at(frame.file)
        found = [each for each in found if each[0] is running] or found
        if running and not arguments.path:
            line = editor.line_out(written_line(frame.line))
            return CompiledLinesBody([CompiledLine(source_of(running), line, "")])
    return CompiledLinesBody(
        [CompiledLine(source_of(each), editor.line_out(at.line), at.note) for each, at in found]
    )


async def _chosen(session: Session, arguments: ThreadChoice) -> tuple[ThreadKey, Focus | None]:
    debuggee, _ = session.stopped()
    threads = debuggee.threads
    thread = threads.key_of(arguments.thread_id) if arguments.thread_id else threads.focus
    return thread, await debuggee.focus.locate(thread)

"""Expressions, and the debug console with its commands and completion."""

import contextlib
import os
import re
from typing import Any

from dap_cuda.breakpoints.addresses import NOT_ON_GPU
from dap_cuda.control.run_state import RunState
from dap_cuda.cuda.coordinates import LOGICAL, PHYSICAL, GpuKey, full, parse_coordinates
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.gdb.process import GdbError
from dap_cuda.handlers import arrays
from dap_cuda.handlers.capturing import capture_command
from dap_cuda.handlers.recording import record_command
from dap_cuda.handlers.registry import Later, Policy, request
from dap_cuda.handlers.variables import body_of, frame_for
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.dap import CompletionItem, CompletionsArguments, EvaluateArguments
from dap_cuda.session.session import Session

DASH_COMMANDS = (
    "-compiled",
    "-native",
    "-halt",
    "-exec",
    "-stdin",
    "-eof",
    "-source",
    "-capture",
    "-record",
    *arrays.COMMANDS,
)
_COMMANDS = ("cuda", *DASH_COMMANDS)
_COMMAND = re.compile(rf"\s*({'|'.join(_COMMANDS)})(?: (.*))?", re.DOTALL)
_GDB_HABIT = re.compile(r"\s*(?:bt|backtrace|p|print|x|info|help|break|set|list|ptype)(?:[ /]|$)")
# The commands that read or write memory, and do not resume the program.
_READING = re.compile(
    r"\s*(?:p|pr|pri|prin|print|inspect|printf|call|output|x|disp\w*|dump|append|find|bt|backtrace"
    r"|where|set\s+var\w*|i(?:nfo?)?\s+(?:lo|ar)\w*)\b(?!-)"
)
_WATCH = re.compile(
    r"(?:wa|rw|aw)\w*\s+(?:-l\w*\s+)?(.+?)(?:\s+(?:if|thread|mask)\s.*)?", re.DOTALL
)
_REMOVAL = re.compile(r"(?:d|del\w*|dis|disa|disab\w*|cl|cle\w*)(?:\s+(.*))?", re.DOTALL)


@request("evaluate", EvaluateArguments, supportsEvaluateForHovers=True)
async def evaluate(session: Session, arguments: EvaluateArguments) -> dict[str, Any] | Later:
    is_console = arguments.context == "repl"
    typed = _COMMAND.fullmatch(arguments.expression) if is_console else None
    if typed and typed[1] in arrays.COMMANDS:
        return await arrays.run_command(session, typed[1], typed[2] or "", arguments.frame_id)
    if is_console and (answer := await _console_command(session, arguments)) is not None:
        return {"result": answer, "variablesReference": 0}
    debuggee, _ = session.stopped()
    frame = await frame_for(session, arguments.frame_id)
    may_call = arguments.context != "hover"
    try:
        variable = await debuggee.variables.evaluate(frame, arguments.expression, may_call)
    except GdbError as error:
        if is_console and _GDB_HABIT.match(arguments.expression):
            raise UserError(f"{error} For a command of cuda-gdb's, put -exec first.") from None
        raise
    # Not for a watch, which the editor would answer by evaluating it again.
    if is_console and has_effects(arguments.expression):
        session.editor.variables_changed()
    return body_of(variable, "result")


@request(
    "completions",
    CompletionsArguments,
    Policy.READ,
    supportsCompletionsRequest=True,
    completionTriggerCharacters=[".", ">", " "],
)
async def completions(session: Session, arguments: CompletionsArguments) -> dict[str, Any]:
    lines = arguments.text.split("\n")
    line = 1 if arguments.line is None else session.editor.line_in(arguments.line)
    cursor = max(arguments.column - session.editor.traits.columns_start_at1, 0)
    typed = lines[min(max(line, 1), len(lines)) - 1][:cursor]
    word = re.split(r"\W", typed)[-1]
    stem = typed[: len(typed) - len(word)]
    candidates = [name[len(stem) :] for name in (*_COMMANDS, "across") if name.startswith(typed)]
    if typed.startswith("cuda "):
        candidates += [*LOGICAL, *PHYSICAL, "program"]
    elif session.debuggee and session.debuggee.execution.state is RunState.STOPPED:
        candidates += await _complete_in_program(session, arguments.frame_id, stem, word)
    labels = dict.fromkeys(name for name in candidates if name and name.startswith(word))
    return {"targets": [CompletionItem(label, len(word)) for label in labels]}


async def _complete_in_program(
    session: Session, frame_id: int | None, stem: str, word: str
) -> list[str]:
    debuggee, _ = session.stopped()
    is_command = stem.startswith("-exec ")
    # Every symbol of every library matches an empty word.
    if not (word or is_command or stem.endswith((".", "->"))):
        return []
    operand = re.sub(r"^\s*(?:across(?: \w+:)?|-summary|-compare|-save \S+) ", "", stem)
    prefix = stem.removeprefix("-exec ") if is_command else f"print {operand}"
    frame = await frame_for(session, frame_id)
    async with debuggee.selector.at(frame.thread, max(frame.level, 0)) as gdb:
        matches = await gdb.complete(prefix + word)
    names = (match[len(prefix) :] for match in matches if match.startswith(prefix))
    return [name.partition("(")[0] for name in names if "@" not in name]


async def _console_command(session: Session, arguments: EvaluateArguments) -> str | None:
    """None when the text is an expression."""
    debuggee = session.require_debuggee()
    match = _COMMAND.fullmatch(arguments.expression)
    command, rest = (match[1], match[2] or "") if match else ("", arguments.expression)
    if command == "-eof":
        debuggee.target.write_input(None)
        return ""
    is_running = debuggee.execution.state.is_running and not session.is_at_python_stop
    if command == "-stdin" or (not command and is_running):
        debuggee.target.write_input(rest.encode("utf-8", "replace") + b"\n")
        return ""
    if command == "cuda":
        return await _cuda(session, rest, arguments.frame_id)
    if command == "-compiled":
        return await _toggle_compiled(session)
    if command == "-native":
        return await _toggle_native(session)
    if command == "-source":
        return await _locate_source(session, rest.strip(), arguments.frame_id)
    if command == "-capture":
        return await capture_command(session, rest)
    if command == "-record":
        return await record_command(session, rest)
    if command == "-halt":
        debuggee.execution.pause(is_native=True)
        return ""
    if command == "-exec":
        return await _exec(session, rest, arguments.frame_id)
    if rest.startswith("info cuda"):
        return await _exec(session, rest, arguments.frame_id)
    return None


async def _cuda(session: Session, text: str, frame_id: int | None) -> str:
    debuggee, info = session.stopped()
    thread = (await frame_for(session, frame_id)).thread
    # An editor's prompt for coordinates adds the word, and its user may type it too.
    text = re.sub(r"^\s*cuda\b", "", text)
    if text.split()[:1] == ["program"]:
        if not (programs := await debuggee.programs.resident()):
            raise UserError("No Triton kernel that has a breakpoint is on the GPU.")
        block = thread.block if isinstance(thread, GpuKey) else next(iter(programs)).block
        text = f"block {text.strip().removeprefix('program') or full(block)}"
    # cuda-gdb's users ask with `cuda block thread`.
    if set(text.split()) <= {*LOGICAL, *PHYSICAL}:
        focus = await debuggee.focus.locate(thread)
    else:
        focus = (await debuggee.focus.move(parse_coordinates(text), thread, info)).focus
        thread = debuggee.threads.focus
    if focus is None or not isinstance(thread, GpuKey):
        return "The focus is on a host thread. Move it with `cuda block 0 thread 0`."
    return (
        f"kernel {focus.kernel} {thread.describe()} "
        f"(device {focus.device} sm {focus.sm} warp {focus.warp} lane {focus.lane})"
    )


async def _toggle_compiled(session: Session) -> str:
    debuggee, info = session.stopped()
    places = debuggee.places
    places.shows_compiled = not places.shows_compiled
    await debuggee.focus.move_to(debuggee.threads.focus, info)
    shown = "the compiled text" if places.shows_compiled else "the strings you wrote"
    return f"Frames now show {shown}. Type -compiled again to go back."


async def _locate_source(session: Session, given: str, frame_id: int | None) -> str:
    debuggee, info = session.stopped()
    path = os.path.normpath(os.path.join(debuggee.target.cwd, os.path.expanduser(given)))
    if not given or not os.path.exists(path):
        problem = f"There is no {path}. " if given else ""
        raise UserError(f"{problem}Give -source a missing source's file or folder.")
    thread = (await frame_for(session, frame_id)).thread

    async def missing() -> list[str]:
        frames, _ = await debuggee.stacks.page(thread, info, 0, 0)
        sources = (each.source for each in frames if each.source)
        return list(dict.fromkeys(each.name or "" for each in sources if each.presentation_hint))

    before = await missing()
    await debuggee.look_for_sources(path)
    after = await missing()
    if before and before == after:
        raise UserError(f"{path} does not hold the text that was built as {' or '.join(after)}.")
    await debuggee.focus.move_to(thread, info)
    return f'Sources are now looked for in {path} too. To keep that, set "cwd" or "sourceMap".'


async def _toggle_native(session: Session) -> str:
    debuggee, info = session.stopped()
    frozen = debuggee.python.frozen
    frozen.shows_interpreter = not frozen.shows_interpreter
    await debuggee.focus.move_to(debuggee.threads.focus, info)
    shown = "the interpreter's C frames" if frozen.shows_interpreter else "Python's frames"
    return f"Stacks now show {shown}. Type -native again to go back."


async def _exec(session: Session, command: str, frame_id: int | None) -> str:
    debuggee, info = session.stopped()
    if removal := _REMOVAL.fullmatch(command.strip()):
        words = (removal[1] or "").split()
        if not words or any(
            not word.isdecimal() or int(word) in debuggee.gdb.breakpoints for word in words
        ):
            raise UserError(
                "That would remove breakpoints of the editor's or the adapter's. Give the number "
                "of one that you set with `-exec break`, or use the editor."
            )
    frame = await frame_for(session, frame_id)
    if watch := _WATCH.fullmatch(command.strip()):
        await _refuse_gpu_memory(session, frame, watch[1])
    fence = debuggee.evaluator.fenced() if _READING.match(command) else contextlib.nullcontext()
    async with debuggee.selector.at(frame.thread, max(frame.level, 0)), fence:
        output = await debuggee.execution.run_command(command)
    if debuggee.execution.state is RunState.STOPPED:
        debuggee.values.objects.invalidate()
        session.editor.variables_changed()
        if (thread := await debuggee.selector.current_thread()) != frame.thread:
            await debuggee.focus.move_to(thread, info)
    return output.rstrip("\n")


async def _refuse_gpu_memory(session: Session, frame: FrameRef, expression: str) -> None:
    """cuda-gdb would watch the host's zeros, or single-step the GPU with no way to pause."""

    async def rewritten(text: str) -> str:
        return text

    evaluator = session.stopped()[0].evaluator
    is_on_gpu = isinstance(frame.thread, GpuKey)
    if is_on_gpu or re.search(
        "@global|@constant", await evaluator.run(frame, expression, rewritten)
    ):
        raise UserError(NOT_ON_GPU)

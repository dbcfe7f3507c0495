"""Whole arrays: their requests and console commands, which work at both kinds of stop."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from dap_cuda.errors import UserError
from dap_cuda.handlers.data_breakpoints import break_write
from dap_cuda.handlers.memory import MAX_READ
from dap_cuda.handlers.registry import Later, Policy, request
from dap_cuda.handlers.variables import frame_for
from dap_cuda.inspection.data.arrays import AnyFrame
from dap_cuda.inspection.data.subscripts import split_outside_brackets
from dap_cuda.protocol.cuda import ArrayBody, ReadArrayArguments
from dap_cuda.protocol.views import ArrayViewArguments, ArrayViewBody
from dap_cuda.python.arrays import LiveFrame
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.session import Session

if TYPE_CHECKING:
    from dap_cuda.inspection.data.comparison import Comparison

_FILE_AND_EXPRESSION = re.compile(r'\s*(?:"([^"]+)"|(\S+))\s+(\S.*)', re.DOTALL)
_QUOTED_FILE = re.compile(r"""(.+?)[\s,]+(["'])([^"']+\.npy)\2""", re.DOTALL)
_TOLERANCE = re.compile(r"[\s,]+(rtol|atol)\s*=\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)$", re.IGNORECASE)

T = TypeVar("T")


async def _in_frame(
    session: Session, frame_id: int | None, work: Callable[[Debuggee, AnyFrame], Awaitable[T]]
) -> T | Later:
    debuggee = session.require_debuggee()
    if session.is_at_python_stop and (folder := debuggee.target.agent_folder):
        return Later(work(debuggee, LiveFrame(session.thawed_python().views, folder, frame_id)))
    return await work(debuggee, await frame_for(session, frame_id))


@request("cuda/readArray", ReadArrayArguments, Policy.READ)
async def read_array(session: Session, arguments: ReadArrayArguments) -> ArrayBody | Later:
    async def read(debuggee: Debuggee, frame: AnyFrame) -> ArrayBody:
        array = await debuggee.arrays.read(
            frame, arguments.expression, MAX_READ, arguments.shape, arguments.start
        )
        return ArrayBody(array.dtype, list(array.shape), array.data)

    return await _in_frame(session, arguments.frame_id, read)


@request("cuda/arrayView", ArrayViewArguments, Policy.READ)
async def array_view(session: Session, arguments: ArrayViewArguments) -> ArrayViewBody | Later:
    async def view(debuggee: Debuggee, frame: AnyFrame) -> ArrayViewBody:
        from dap_cuda.inspection.data import array_reports

        expression, shape = arguments.expression, arguments.shape
        if reference := arguments.reference.strip():
            comparison = await _compared(debuggee, frame, expression, reference, shape)
            return await asyncio.to_thread(comparison.view, arguments.slice)
        cutout = await debuggee.arrays.cut_out(frame, expression, shape, arguments.slice)
        return await asyncio.to_thread(array_reports.view, cutout)

    return await _in_frame(session, arguments.frame_id, view)


async def _summary(text: str, debuggee: Debuggee, frame: AnyFrame) -> str:
    from dap_cuda.inspection.data import array_reports

    if not text.strip():
        raise UserError("Write it like `-summary x@1000`.")
    return await asyncio.to_thread(array_reports.summarise, await debuggee.arrays.read(frame, text))


async def _save(text: str, debuggee: Debuggee, frame: AnyFrame) -> str:
    from dap_cuda.inspection.data import array_reports

    if not (words := _FILE_AND_EXPRESSION.fullmatch(text)):
        raise UserError("Write it like `-save x.npy x@1000`.")
    array = await debuggee.arrays.read(frame, words[3])
    path = _path_of(debuggee, (words[1] or words[2]).removesuffix(".npy") + ".npy")
    return await asyncio.to_thread(array_reports.save, array, path)


async def _compare(text: str, debuggee: Debuggee, frame: AnyFrame) -> str:
    text, tolerances = text.strip(), {}
    while found := _TOLERANCE.search(text):
        text, tolerances[found[1].lower()] = text[: found.start()], float(found[2])
    if quoted := _QUOTED_FILE.fullmatch(text):
        operands = [quoted[1], quoted[3]]
    elif len(operands := split_outside_brackets(text, ",")) == 1:
        operands = split_outside_brackets(text, " ")
    operands = [each.strip() for each in operands if each.strip()]
    if len(operands) != 2:
        raise UserError(
            "Write it like `-compare out expected`, `-compare out, a @ b` or "
            "`-compare out expected.npy rtol=1e-3 atol=0`."
        )
    comparison = await _compared(debuggee, frame, operands[0], operands[1], None, **tolerances)
    return "\n".join(await asyncio.to_thread(comparison.describe))


async def _compared(
    debuggee: Debuggee,
    frame: AnyFrame,
    expression: str,
    reference: str,
    shape: list[int] | None,
    **tolerances: float,
) -> "Comparison":
    from dap_cuda.inspection.data import comparison

    if reference.endswith(".npy"):
        expected = await asyncio.to_thread(comparison.load, _path_of(debuggee, reference))
    else:
        expected = await debuggee.arrays.read_here_or_in_python(frame, reference)
    actual = await debuggee.arrays.read(frame, expression, shape=shape, like=expected.shape)
    return await asyncio.to_thread(comparison.compare, actual, expected, **tolerances)


def _path_of(debuggee: Debuggee, name: str) -> str:
    return os.path.join(debuggee.target.cwd, os.path.expanduser(name))


_READING = {"-summary": _summary, "-save": _save, "-compare": _compare}
COMMANDS = (*_READING, "-break-write")


async def run_command(
    session: Session, command: str, text: str, frame_id: int | None
) -> dict[str, Any] | Later:
    async def answer(debuggee: Debuggee, frame: AnyFrame) -> dict[str, Any]:
        return {"result": await _READING[command](text, debuggee, frame), "variablesReference": 0}

    if command not in _READING:
        return await break_write(session, text, frame_id)
    return await _in_frame(session, frame_id, answer)

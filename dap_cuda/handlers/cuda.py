"""The cuda/* requests."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from dap_cuda.cuda import residency
from dap_cuda.cuda.coordinates import GpuKey, given
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.paging import thread_page
from dap_cuda.errors import UserError
from dap_cuda.handlers.dumping import save_dump
from dap_cuda.handlers.registry import Policy, request
from dap_cuda.handlers.variables import frame_for
from dap_cuda.inspection.data.folding import standing_out
from dap_cuda.protocol.cuda import (
    AcrossArguments,
    AcrossBody,
    ChangeCudaFocusArguments,
    Coordinates,
    Dim3,
    DumpArguments,
    DumpBody,
    FocusBody,
    GpuThread,
    ListArguments,
    NsightDim3,
)
from dap_cuda.session.session import Session

_TABLES: dict[str, Callable[[Grid, Coordinates], Awaitable[Sequence[Any]]]] = {
    "devices": Grid.devices,
    "contexts": Grid.contexts,
    "sms": Grid.sms,
    "warps": Grid.warps,
    "kernels": Grid.kernels,
    "blocks": Grid.blocks,
}
# With no filter, these lists cover only the focused thread's part of the GPU, as in cuda-gdb.
_AROUND_FOCUS = {
    "warps": ("device", "sm"),
    "lanes": ("device", "sm", "warp"),
    "launchTrace": ("kernel",),
}


@request("cuda/focus", Coordinates)
async def focus(session: Session, wanted: Coordinates) -> FocusBody:
    debuggee, info = session.stopped()
    if not given(wanted):
        return await debuggee.focus.current()
    return await debuggee.focus.move(wanted, debuggee.threads.focus, info)


@request("cuda/evaluateAcross", AcrossArguments, Policy.READ)
async def evaluate_across(session: Session, arguments: AcrossArguments) -> AcrossBody:
    debuggee, _ = session.stopped()
    team = await debuggee.across.team(await frame_for(session, arguments.frame_id), arguments.scope)
    values = await debuggee.across.evaluate(team, arguments.expression)
    for position, mark in standing_out(values).items():
        values[position].mark = mark
    return AcrossBody(values, team.summary(values))


@request("cuda/dump", DumpArguments)
async def dump(session: Session, arguments: DumpArguments) -> DumpBody:
    debuggee, _ = session.stopped()
    if not arguments.folder or "\0" in arguments.folder:
        raise UserError('cuda/dump needs the path of a "folder".')
    place = Path(debuggee.target.cwd, os.path.expanduser(arguments.folder))
    return DumpBody(str(await save_dump(debuggee, place)))


@request("changeCudaFocus", ChangeCudaFocusArguments)
async def change_cuda_focus(
    session: Session, arguments: ChangeCudaFocusArguments
) -> dict[str, Any]:
    asked = arguments.focus
    if asked is None:
        raise UserError('changeCudaFocus needs "focus".')
    now = (await focus(session, Coordinates())).focus
    wanted = Coordinates(
        block=_merged(asked.block_idx, now.block if now else (0, 0, 0)),
        thread=_merged(asked.thread_idx, now.thread if now else (0, 0, 0)),
        sm=asked.sm,
        warp=asked.warp,
        lane=asked.lane,
    )
    now = (await focus(session, wanted)).focus
    if now is None:
        raise UserError(residency.NO_KERNEL)
    block, thread = (NsightDim3(*index) for index in (now.block, now.thread))
    return {"focus": {"type": "software", "blockIdx": block, "threadIdx": thread}}


async def listing(word: str, session: Session, arguments: ListArguments) -> dict[str, Any]:
    debuggee, _ = session.stopped()
    where = Coordinates(**{part: getattr(arguments, part) for part in given(arguments)})
    if word in _AROUND_FOCUS and not given(where):
        if (current := (await debuggee.focus.current()).focus) is None:
            return {word: [], "total": 0}
        where = Coordinates(**{part: getattr(current, part) for part in _AROUND_FOCUS[word]})
    if word in ("threads", "lanes"):
        page, total = await thread_page(debuggee.grid, where, arguments.start, arguments.count)
        return {word: [await _with_source(session, row) for row in page], "total": total}
    if word == "launchTrace":
        kernels = await debuggee.grid.kernels(where)
        rows: Sequence[Any] = kernels and await debuggee.grid.launch_trace(kernels[0].kernel)
    else:
        rows = await _TABLES[word](debuggee.grid, where)
    return {word: rows[arguments.start : arguments.start + arguments.count], "total": len(rows)}


for _word in (*_TABLES, "threads", "lanes", "launchTrace"):
    request(f"cuda/{_word}", ListArguments, Policy.READ)(partial(listing, _word))


def _merged(asked: NsightDim3 | None, current: Dim3) -> list[int] | None:
    if asked is None:
        return None
    pairs = zip((asked.x, asked.y, asked.z), current, strict=True)
    return [old if new is None else new for new, old in pairs]


async def _with_source(session: Session, row: GpuThread) -> GpuThread:
    debuggee, info = session.stopped()
    position = await debuggee.waits.position_of(GpuKey.of(row))
    site = position.site if position else await debuggee.stacks.fault_site(row, info)
    file, line_number = (site.file, site.line) if site else (row.path or "", row.line or 0)
    if program := await debuggee.programs.of(GpuKey.of(row)):
        statement = program.build.layout.sites[program.site]
        file, line_number = statement.path, statement.line
    place = debuggee.places.locate(file, line_number)
    path = place.source.path if place.source and not place.source.source_reference else None
    line = session.editor.line_out(place.line) if path else None
    return msgspec.structs.replace(row, path=path, line=line)

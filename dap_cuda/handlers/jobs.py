"""What the requests do in the folder of a watched job."""

import asyncio
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import IN_JOB, Later, in_job, request
from dap_cuda.handlers.reported_stacks import answered_by
from dap_cuda.jit.bundle import MANIFEST
from dap_cuda.protocol.config import AttachConfig, parse_config
from dap_cuda.protocol.dap import EvaluateArguments, ThreadArguments
from dap_cuda.protocol.ranks import OpenRankArguments, RankBody
from dap_cuda.session.session import Session

if TYPE_CHECKING:
    from dap_cuda.ranks.views import JobView

_OPENING = re.compile(r"\s*-(attach|dump)(?:\s+(\d{1,9}))?\s*", re.ASCII)


async def open_job(session: Session, raw: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the configuration that is still to be opened, if there is one."""
    given, cwd = raw.get("coreFile"), raw.get("cwd") or ""
    if session.debuggee or not (given and isinstance(given, str) and isinstance(cwd, str)):
        return raw
    folder = Path(os.path.abspath(os.path.join(cwd, os.path.expanduser(given))))
    if not os.path.isdir(folder) or os.path.exists(folder / MANIFEST):
        return raw
    from dap_cuda.ranks.reading import read_latest
    from dap_cuda.ranks.views import JobView

    if (ranks := await asyncio.to_thread(read_latest, folder)) is None:
        return raw
    stops = [each.stop for each in ranks.records.values()]
    if ranks.size == 1 and stops[0] and stops[0].dump and os.path.exists(stops[0].dump):
        return raw | {"coreFile": stops[0].dump}
    config, warnings = parse_config(raw, AttachConfig)
    for warning in warnings:
        session.editor.say(warning)
    session.job = JobView(ranks, config, session.editor, session.numbers)
    if session.is_configured:
        session.job.show()
    return None


def _view(session: Session) -> "JobView":
    if session.job is None:
        raise UserError("This debug session is not of a folder that `dap-cuda watch` has made.")
    return session.job


@request("cuda/openRank", OpenRankArguments)
async def open_rank(session: Session, arguments: OpenRankArguments) -> Later:
    view = _view(session)
    ranks = view.ranks_of_thread(arguments.thread_id)
    return Later(_open(session, view.configuration(arguments.what, ranks)))


async def _open(session: Session, configuration: dict[str, Any]) -> RankBody:
    await session.editor.start_debugging(configuration)
    return RankBody(configuration["name"])


@in_job("configurationDone")
async def configuration_done(session: Session, arguments: object) -> None:
    _view(session).show()


IN_JOB.update(answered_by(_view))


@in_job("exceptionInfo")
async def exception_info(session: Session, arguments: ThreadArguments) -> dict[str, Any]:
    view = _view(session)
    name = view.name(arguments.thread_id)
    return {"exceptionId": name, "description": view.explanation, "breakMode": "always"}


@in_job("evaluate")
async def evaluate(session: Session, arguments: EvaluateArguments) -> Later:
    view, found = _view(session), _OPENING.fullmatch(arguments.expression)
    if not found or arguments.context != "repl":
        raise UserError(view.no_process)
    ranks = [int(found[2])] if found[2] else view.ranks_of_frame(arguments.frame_id)
    configuration = view.configuration(found[1], ranks)

    async def open_and_answer() -> dict[str, Any]:
        opened = await _open(session, configuration)
        return {"result": f"Opened {opened.name}.", "variablesReference": 0}

    return Later(open_and_answer())


async def refuse(session: Session, arguments: object) -> None:
    raise UserError(_view(session).no_process)


for _command in ("continue", "next", "stepIn", "stepOut", "pause", "restart", "launch", "attach"):
    in_job(_command)(refuse)

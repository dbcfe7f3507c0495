"""Reads a folder of CUDA core dumps as if each were a rank's."""

import asyncio
import os
from pathlib import Path

from dap_cuda.cli.watching.stops import debugger_stop
from dap_cuda.errors import UserError
from dap_cuda.protocol.ranks import VERSION, Ending, Record
from dap_cuda.protocol.report import is_failure
from dap_cuda.ranks.reading import Ranks
from dap_cuda.targets.core import may_be_dump

_MOST_NAMED = 8


async def read_dumps(folder: Path, cwd: str) -> Ranks:
    paths = sorted(each for pattern in ("*", "*/*") for each in folder.glob(pattern))
    if not (paths := list(filter(may_be_dump, paths))):
        raise UserError(f"{folder} holds no run of `dap-cuda watch`, and no GPU core dump.")
    turns = asyncio.Semaphore(len(os.sched_getaffinity(0)))

    async def read(rank: int, path: Path) -> Record:
        record = Record(VERSION, rank, len(paths), "", 0)
        try:
            async with turns:
                stop = record.stop = await debugger_stop({"coreFile": str(path), "cwd": cwd})
        except UserError as error:
            record.ending = Ending("gone", str(error).partition("\n")[0])
            return record
        stop.dump = str(path)
        is_own = is_failure(stop)
        record.ending = Ending("fault" if is_own else "gone", stop.title, is_own)
        return record

    records = await asyncio.gather(*(read(at, path.absolute()) for at, path in enumerate(paths)))
    if not any(each.stop for each in records) and records[0].ending:
        raise UserError(records[0].ending.text)
    named = [f"{at} is {path.relative_to(folder)}" for at, path in enumerate(paths[:_MOST_NAMED])]
    remark = f"A dump has no rank, so they are numbered in the order of names: {', '.join(named)}"
    remarks = [remark + (", and so on." if paths[_MOST_NAMED:] else ".")] * (len(paths) > 1)
    return Ranks(dict(enumerate(records)), len(paths), remarks=remarks)

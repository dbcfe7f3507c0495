"""`dap-cuda report`."""

import asyncio
import gc
import os
import time
from argparse import Namespace
from pathlib import Path

from dap_cuda.cli.headless.screen import Screen
from dap_cuda.cli.watching.page import add_ranks, describe_ranks
from dap_cuda.errors import UserError
from dap_cuda.protocol.report import VERSION, Report, as_json
from dap_cuda.ranks.folder import Look, RunFolder
from dap_cuda.ranks.merging import merge
from dap_cuda.ranks.reading import Ranks, read_latest, read_runs

_LOOK_SECONDS = 30


async def report(arguments: Namespace) -> int:
    # Each pass would walk all the records read so far, and none is garbage.
    gc.set_threshold(1 << 20)
    screen = Screen(arguments.json, arguments.verbose, runs_program=False)
    whole = Report(VERSION, "error", [], None, [], None)
    try:
        ranks = await _read(Path(arguments.folder), arguments.look, arguments.cwd)
    except UserError as error:
        whole.error = str(error)
        screen.remark(whole.error)
    else:
        add_ranks(whole, ranks, merged := merge(ranks))
        whole.outcome, whole.messages = "dump", ranks.remarks
        screen.page(lambda is_verbose: describe_ranks(ranks, merged, whole.stops, is_verbose))
        for text in [*[f"This run began on {ranks.began}."] * bool(ranks.began), *ranks.remarks]:
            screen.remark(text)
    if arguments.json:
        screen.document(as_json(whole))
    if screen.failure.done():
        raise UserError(screen.failure.result())
    return 2 if whole.error else int(_has_gone_wrong(ranks, whole))


async def _read(folder: Path, looks: bool, cwd: str | None) -> Ranks:
    if not folder.exists():
        raise UserError(
            f"There is no {folder}. Give the folder of --out. A program that has no ranks yet "
            "writes it only at a GPU fault, a crash or a look."
        )
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. `dap-cuda core` reads one dump.")
    if (ranks := read_latest(folder)) is None:
        from dap_cuda.cli.watching.plain_dumps import read_dumps

        return await read_dumps(folder, os.path.abspath(cwd or "."))
    return await _look(ranks) if looks else ranks


async def _look(before: Ranks) -> Ranks:
    look, deadline = Look.new("request"), time.monotonic() + _LOOK_SECONDS
    for folder in before.folders:
        try:
            RunFolder(folder).ask_for(look)
        except OSError as error:
            raise UserError(f"--look cannot write in {folder}: {error.strerror}.") from None
    while True:
        ranks = read_runs(before.folders)
        silent = [e for e in ranks.records.values() if not e.ending and e.look != look.id]
        if not silent or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.5)
    if silent:
        ranks.remarks.append(f"{len(silent):,} of the ranks did not answer in {_LOOK_SECONDS} s.")
    for record in silent:
        record.stop = None
    return ranks


def _has_gone_wrong(ranks: Ranks, whole: Report) -> bool:
    kinds = {each.ending.kind for each in ranks.records.values() if each.ending}
    has_failed = bool(whole.failed_first or whole.missing_ranks or kinds - {"exited", "gone"})
    return has_failed or any(each.is_fault for each in whole.stops)

"""Reads the latest run of a job. A rank whose file is damaged costs only itself."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from dap_cuda.errors import UserError
from dap_cuda.protocol.ranks import VERSION, Record, Run
from dap_cuda.ranks.folder import MANIFEST, RANKS, SOURCES, number_of, runs_in


class _Versioned(msgspec.Struct):
    version: int


@dataclass
class Ranks:
    records: dict[int, Record]
    size: int
    folders: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    began: str = ""

    def copy_of(self, path: str) -> str | None:
        """The file as it was when the job ran."""
        inner = os.path.normpath(os.path.join("/", path)).lstrip("/")
        copies = (each / SOURCES / inner for each in self.folders)
        return next((str(each) for each in copies if each.is_file()), None)


def read_latest(folder: Path) -> Ranks | None:
    """None if no watcher has written there."""
    runs = {path: run for path in runs_in(folder) if (run := _read_run(path))}
    if not runs:
        return None
    job = max(runs.values(), key=lambda each: each.started).job
    own = sorted((path for path, run in runs.items() if run.job == job), key=number_of)
    # Each host's folder counts its own runs.
    latest = list({path.parent: path for path in own}.values())
    ranks = read_runs(latest)
    if not ranks.records:
        raise UserError(f"No rank has left a record in {latest[0]}. Was the disk full?")
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(runs[latest[0]].started))
    ranks.began = began if runs[latest[0]].started else ""
    if earlier := [path for path in runs if path not in latest]:
        before = max(earlier, key=lambda each: runs[each].started)
        ranks.remarks.append(f"This is the latest run. The one before it is in {before}.")
    return ranks


def read_runs(folders: list[Path]) -> Ranks:
    records: list[Record] = []
    damaged = []
    for folder in folders:
        for path in sorted((folder / RANKS).glob("[!.]*.json")):
            if record := _read_record(path):
                records.append(record)
            else:
                damaged.append(path)
    ranks = numbered(records)
    ranks.folders = folders
    if damaged:
        more = f" So are {len(damaged) - 1} more." * (len(damaged) > 1)
        ranks.remarks.append(f"{damaged[0]} is empty or damaged, and is left out.{more}")
    return ranks


def numbered(records: list[Record]) -> Ranks:
    """Processes that have no rank get the numbers after the last."""
    known = {each.rank: each for each in records if each.rank is not None}
    first = max((max(rank + 1, each.size or 0) for rank, each in known.items()), default=0)
    others = dict(enumerate((each for each in records if each.rank is None), first))
    ranks = Ranks(known | others, first + len(others))
    if others and len(records) > 1:
        ranks.remarks.append(f"Processes with no rank are numbered from {first}.")
    return ranks


def _read_run(folder: Path) -> Run | None:
    try:
        data = (folder / MANIFEST).read_bytes()
        _check_version(folder, data)
        return msgspec.json.decode(data, type=Run)
    except PermissionError:
        raise UserError(f"{folder} is private. Read it as the user who ran the job.") from None
    except (OSError, msgspec.DecodeError):
        return Run(VERSION, folder.name.rpartition("-")[0], 0)


def _read_record(path: Path) -> Record | None:
    try:
        data = path.read_bytes()
        _check_version(path, data)
        record = msgspec.json.decode(data, type=Record)
    except (OSError, msgspec.DecodeError):
        return None
    if record.stop and record.stop.dump:
        record.stop.dump = str(path.parent.parent / record.stop.dump)
    return record


def _check_version(path: Path, data: bytes) -> None:
    if (version := msgspec.json.decode(data, type=_Versioned).version) > VERSION:
        raise UserError(
            f"{path} has format {version}, and this dap-cuda reads up to {VERSION}. Upgrade it."
        )

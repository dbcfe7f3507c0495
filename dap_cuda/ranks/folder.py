"""One run of a job, as its ranks write it. Each has its own file, and none waits for another.

JOB-N/                  the Nth run of that job
    dap-cuda-run.json
    ranks/NAME.json     a `Record`
    sources/<path>      the user's files that the stacks name
    dump-N/             a dump folder, as `jit/bundle.py` has it
    first               made by the first rank to fail
    failed/NAME         made by each that fails, and removed if its script gets over that
    look                asks each watcher for a look
"""

import contextlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from dap_cuda.protocol.ranks import VERSION, Record, Run

MANIFEST, RANKS, SOURCES = "dap-cuda-run.json", "ranks", "sources"
DUMPS_A_RUN, DUMPS_IN_ALL = 4, 32
MAX_SOURCE_BYTES = 1 << 20
_FIRST, _FAILED, _LOOK = "first", "failed", "look"


class Look(msgspec.Struct, frozen=True):
    id: str
    # Why: `request`, `stall`, `failure` or `timeout`.
    reason: str

    @classmethod
    def new(cls, reason: str) -> "Look":
        return cls(uuid.uuid4().hex, reason)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def join(cls, out: Path, job: str, name: str) -> "RunFolder":
        """The job's latest run, or the next one if that already has a rank of this name."""
        out.mkdir(0o700, parents=True, exist_ok=True)
        number = max(map(number_of, out.glob(f"{job}-*")), default=1)
        while True:
            run = cls(out / f"{job}-{number}")
            for folder in (run.path, run.path / RANKS):
                folder.mkdir(0o700, exist_ok=True)
            if not (run.path / MANIFEST).exists():
                _write(run.path / MANIFEST, msgspec.json.encode(Run(VERSION, job, time.time())))
            if _claim(run._file(name)):
                return run
            number += 1

    def write(self, name: str, record: Record) -> None:
        _write(self._file(name), msgspec.json.encode(record))

    def leave(self, name: str) -> None:
        """For a process that turned out to be a launcher. The last to leave removes the run."""
        self._file(name).unlink()
        with contextlib.suppress(OSError):
            (self.path / RANKS).rmdir()
            shutil.rmtree(self.path)

    def add_failure(self, name: str) -> bool:
        """Returns whether it is the first. An earlier one counts though `first` was given up."""
        (failed := self.path / _FAILED).mkdir(0o700, exist_ok=True)
        is_taken = (self.path / _FIRST).exists() or bool(os.listdir(failed))
        is_first = not is_taken and _claim(self.path / _FIRST)
        (failed / name).touch(0o600)
        return is_first

    def remove_failure(self, name: str) -> None:
        (self.path / _FAILED / name).unlink(missing_ok=True)

    def give_up_first(self) -> None:
        """With the look that was asked for because of it."""
        for name in (_FIRST, _LOOK):
            (self.path / name).unlink(missing_ok=True)

    def has_ended(self, but: str) -> bool:
        """Whether there are other ranks, and all of them have ended."""
        others = (each for each in (self.path / RANKS).glob("[!.]*.json") if each.stem != but)
        has_any = False
        for path in others:
            try:
                has_any = bool(msgspec.json.decode(path.read_bytes(), type=Record).ending)
            except (OSError, msgspec.DecodeError):
                has_any = False
            if not has_any:
                break
        return has_any

    def has_next(self) -> bool:
        job = self.path.name.rpartition("-")[0]
        return os.path.exists(self.path.with_name(f"{job}-{number_of(self.path) + 1}"))

    def claim_dump(self) -> Path | None:
        if len(list(self.path.parent.glob("*/dump-*"))) >= DUMPS_IN_ALL:
            return None
        for number in range(1, DUMPS_A_RUN + 1):
            with contextlib.suppress(FileExistsError):
                (place := self.path / f"dump-{number}").mkdir(0o700)
                return place
        return None

    def add_sources(self, paths: Iterable[str]) -> None:
        for path in paths:
            copy = self.path / SOURCES / os.path.abspath(path).lstrip("/")
            is_small = os.path.isfile(path) and os.path.getsize(path) <= MAX_SOURCE_BYTES
            if is_small and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                _write(copy, Path(path).read_bytes())

    def ask_for(self, look: Look) -> None:
        _write(self.path / _LOOK, msgspec.json.encode(look))

    def wanted_look(self) -> Look | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.path / _LOOK).read_bytes(), type=Look)
        return None

    def _file(self, name: str) -> Path:
        return self.path / RANKS / f"{name}.json"


def number_of(run: Path) -> int:
    number = run.name.rpartition("-")[2]
    return int(number) if number.isascii() and number.isdecimal() else 1


def runs_in(folder: Path, depth: int = 3) -> Iterator[Path]:
    """Also in folders that were copied side by side."""
    if (folder / MANIFEST).exists():
        yield folder
    elif depth:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for name in sorted(each.name for each in entries if each.is_dir()):
                yield from runs_in(folder / name, depth - 1)


def _claim(path: Path) -> bool:
    try:
        path.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True


def _write(path: Path, data: bytes) -> None:
    """Whole or not at all, and for the user alone."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise

"""Which files a compiled text may have come from."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path

from dap_cuda.agent import LOADED_LOG, SOURCE_SUFFIXES
from dap_cuda.jit.project import Project
from dap_cuda.jit.snapshots import Snapshots
from dap_cuda.linux import system
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.naming import is_program_name

INDEX_SECONDS = 10.0


class Index:
    """The agent says which files a Python program has loaded. Without it, any may have been.

    Nothing is read before the first compile.
    """

    def __init__(
        self,
        project: Project,
        script: str,
        watched: Callable[[], list[str]],
        run_folder: Path,
        warn: Callable[[str], None],
    ) -> None:
        """`watched` gives the files that have breakpoints, which may lie anywhere."""
        self.project = project
        self.snapshots = Snapshots()
        self._watched = watched
        self._warn = warn
        self._log = run_folder / LOADED_LOG
        self._log_read = 0
        self._loaded = dict.fromkeys([os.path.realpath(script)] if script.endswith(".py") else [])
        self._run: set[str] = set()
        self._left_out: set[str] = set()
        self._scanned: list[SourceFile] | None = None
        self._built: tuple[list[list[SourceFile]], Catalog] | None = None

    @property
    def has_agent(self) -> bool:
        return system.exists(str(self._log))

    def read(self, path: str) -> SourceFile:
        self._follow_log()
        return self.snapshots.read(os.path.realpath(path))

    def has_run(self, path: str) -> bool:
        self._follow_log()
        return path in self._run

    def add_root(self, folder: str) -> None:
        self.project.add_root(folder)
        self._scanned = None

    def leave_out(self, path: str) -> None:
        """For a file that a library wrote a compiled text to."""
        self._left_out.add(os.path.realpath(path))

    async def catalog(self) -> Catalog:
        self._follow_log()
        was_scanned = self._scanned is not None
        catalog, is_whole = await asyncio.to_thread(
            self._catalog, list(self._loaded), self._watched()
        )
        if not (is_whole or was_scanned):
            self._warn(
                f"Only the nearest files under {self.project.roots[0]} were searched for kernel "
                'strings. Set "cwd" to a smaller folder, or a breakpoint in the kernel\'s file.'
            )
        return catalog

    def _catalog(self, loaded: list[str], watched: list[str]) -> tuple[Catalog, bool]:
        is_whole = self.has_agent or self._scanned is not None or self._scan()
        tiers = [
            list(filter(None, map(self.snapshots.read_if_promising, loaded))),
            list(map(self.snapshots.latest, watched)),
            [self.snapshots.latest(each.path) for each in self._scanned or []],
        ]
        tiers = [[each for each in tier if each.path not in self._left_out] for tier in tiers]
        if self._built is None or self._built[0] != tiers:
            self._built = tiers, Catalog(tiers)
        return self._built[1], is_whole

    def _scan(self) -> bool:
        deadline = time.monotonic() + INDEX_SECONDS
        self._scanned = []
        for path in self.project.files:
            if time.monotonic() > deadline:
                return False
            # A recorded text would tie with the string that it was made from.
            is_source = path.endswith(SOURCE_SUFFIXES) and not is_program_name(
                os.path.basename(path)
            )
            if is_source and (file := self.snapshots.read_if_promising(os.path.realpath(path))):
                self._scanned.append(file)
        return True

    def _follow_log(self) -> None:
        *entries, _ = system.read_file(str(self._log), self._log_read).split(b"\0")
        for entry in entries:
            self._log_read += len(entry) + 1
            event, modified, name = entry.split(b" ", 2)
            path = os.path.realpath(os.fsdecode(name))
            self._loaded[path] = None
            if event == b"exec":
                self._run.add(path)
            self.snapshots.on_loaded(path, int(modified))

"""Finding the user's files under the working folder."""

import os
import time
from collections import deque
from collections.abc import Iterable
from functools import cached_property

from dap_cuda.jit.bundle import CAPTURE_MANIFEST, MANIFEST

# The working folder may be a home folder or a data set, so searching it is bounded.
SEARCH_SECONDS = 2.0
_NEVER_SEARCHED = frozenset({"node_modules", "__pycache__", ".git"})
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
# Environments, and the bundles whose copies of files would tie with the originals.
_ASIDE_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", MANIFEST, CAPTURE_MANIFEST})


class Project:
    def __init__(self, roots: Iterable[str]) -> None:
        self.roots = list(dict.fromkeys(os.path.realpath(root) for root in roots))

    def add_root(self, folder: str) -> None:
        self.roots = list(dict.fromkeys([*self.roots, os.path.realpath(folder)]))
        for name in ("files", "_all_files"):
            vars(self).pop(name, None)

    @cached_property
    def files(self) -> list[str]:
        """Nearest first, without hidden folders and virtual environments."""
        return self._walk(with_environments=False)

    def installed(self, name: str) -> list[str]:
        """The files of that name, also in virtual environments."""
        return [path for path in self._all_files if os.path.basename(path) == name]

    def holds(self, path: str) -> bool:
        return os.path.realpath(path).startswith(tuple(os.path.join(r, "") for r in self.roots))

    @cached_property
    def _all_files(self) -> list[str]:
        return self._walk(with_environments=True)

    def _walk(self, with_environments: bool) -> list[str]:
        deadline = time.monotonic() + SEARCH_SECONDS
        found: list[str] = []
        folders = deque(self.roots)
        while folders and time.monotonic() < deadline:
            folder = folders.popleft()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
                if with_environments or folder in self.roots or not _is_aside(folder, entries):
                    found += (entry.path for entry in entries if entry.is_file())
                    folders += (entry.path for entry in entries if self._is_searched(entry))
            except OSError:
                continue
        return found

    def _is_searched(self, entry: os.DirEntry[str]) -> bool:
        is_known = entry.name in _NEVER_SEARCHED or entry.path in self.roots
        return entry.is_dir(follow_symlinks=False) and not is_known


def _is_aside(folder: str, entries: list[os.DirEntry[str]]) -> bool:
    name = os.path.basename(folder)
    is_marked = any(entry.name in _ASIDE_MARKERS for entry in entries)
    return is_marked or name.startswith(".") or name in _PACKAGE_FOLDERS

"""The user's files: finding them under the working folder, and reading their kernel strings."""

import os
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from dap_cuda.jit.libraries import FIXED_CACHE
from dap_cuda.sources.literals import KERNEL_MARKERS, Literal, kernel_literals

# The working folder may be a home folder or a data set, so searching it is bounded.
SEARCH_SECONDS = 2.0
MAX_FILE_BYTES = 8 << 20
_SKIPPED_FOLDERS = frozenset({"node_modules", "site-packages", "dist-packages", "__pycache__"})
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})


@dataclass(frozen=True)
class PythonFile:
    literals: tuple[Literal, ...] = ()
    problem: str = ""
    uses_fixed_cache: bool = False


class Project:
    def __init__(self, roots: Iterable[str]) -> None:
        self.roots = list(dict.fromkeys(os.path.realpath(root) for root in roots))
        self._python_files: dict[str, tuple[int, PythonFile]] = {}

    @cached_property
    def files(self) -> list[str]:
        """Nearest first, without hidden folders and virtual environments."""
        deadline = time.monotonic() + SEARCH_SECONDS
        found: list[str] = []
        folders = deque(self.roots)
        while folders and time.monotonic() < deadline:
            folder = folders.popleft()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
                is_environment = any(entry.name in _ENVIRONMENT_MARKERS for entry in entries)
                if is_environment and folder not in self.roots:
                    continue
                for entry in entries:
                    if entry.is_file():
                        found.append(entry.path)
                    elif entry.is_dir(follow_symlinks=False) and self._is_searched(entry):
                        folders.append(entry.path)
            except OSError:
                continue
        return found

    @cached_property
    def kernel_files(self) -> list[str]:
        deadline = time.monotonic() + SEARCH_SECONDS
        paths = (os.path.realpath(path) for path in self.files if path.endswith(".py"))
        return [path for path in paths if time.monotonic() < deadline and self.read(path).literals]

    def read(self, path: str) -> PythonFile:
        try:
            status = os.stat(path)
            known = self._python_files.get(path)
            if known is None or known[0] != status.st_mtime_ns:
                if status.st_size > MAX_FILE_BYTES:
                    return PythonFile(problem=f"it is over {MAX_FILE_BYTES >> 20} MiB")
                with open(path, "rb") as file:
                    known = status.st_mtime_ns, _parse(path, file.read())
                self._python_files[path] = known
        except OSError as error:
            return PythonFile(problem=error.strerror or str(error))
        return known[1]

    def _is_searched(self, entry: os.DirEntry[str]) -> bool:
        is_hidden = entry.name.startswith(".")
        return not (is_hidden or entry.name in _SKIPPED_FOLDERS or entry.path in self.roots)


def _parse(path: str, content: bytes) -> PythonFile:
    has_kernels = any(marker.encode() in content for marker in KERNEL_MARKERS)
    try:
        literals = kernel_literals(path, content) if has_kernels else []
    except SyntaxError as error:
        return PythonFile(problem=f"it is not valid Python ({error})")
    return PythonFile(tuple(literals), uses_fixed_cache=FIXED_CACHE.encode() in content)

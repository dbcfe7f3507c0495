"""The copies of Python files that second builds of Triton's and Numba's kernels name."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import lru_cache

from dap_cuda.sources.literals import SourceFile


@dataclass(frozen=True)
class Copy:
    """A breakpoint in it is in no other build."""

    path: str
    # With the path of the user's file, and the text that is compiled.
    source: SourceFile
    # The lines that are compiled, if not all.
    functions: tuple[range, ...] = ()
    # The line of the statement whose marker takes a breakpoint, by its line and its condition.
    guards: dict[tuple[int, str], int] = field(default_factory=dict)

    def has(self, line: int) -> bool:
        return not self.functions or any(line in each for each in self.functions)


@dataclass(frozen=True)
class AgentPlaces:
    """See `agent/libraries/rebuilds/changes.py`."""

    shared: int
    rebuild: int
    folder: str
    pid: int

    @property
    def description_at(self) -> int:
        return self.shared + 4


@lru_cache(maxsize=64)
def saved(file: SourceFile, folder: str) -> str:
    """The path of a copy."""
    content = file.text.encode(errors="replace")
    digest = hashlib.sha256(os.fsencode(file.path) + content).hexdigest()[:12]
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(path := os.path.join(folder, f"{digest}-{os.path.basename(file.path)}")):
        with open(path, "wb") as copy:
            copy.write(content)
    return path

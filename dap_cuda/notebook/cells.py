"""Each text of a cell is a file, under the name that ipykernel and the front ends work out."""

import struct
from pathlib import Path

from dap_cuda.agent.notebook import blank_lines_of, save_cell, with_cell_names

HASH_SEED = 0xC70F6907
_FACTOR, _MASK = 0x5BD1E995, 0xFFFFFFFF


def murmur2(data: bytes) -> int:
    value, whole = HASH_SEED ^ len(data), len(data) & ~3
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * _FACTOR & _MASK
        value = (value * _FACTOR ^ (word ^ word >> 24) * _FACTOR) & _MASK
    if data[whole:]:
        value = (value ^ int.from_bytes(data[whole:], "little")) * _FACTOR & _MASK
    value = (value ^ value >> 13) * _FACTOR & _MASK
    return value ^ value >> 15


class Cells:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        # By path. VS Code deletes the files after each debug session.
        self.texts: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        # Those that have not been run since the debugger was turned on, but were before.
        self.earlier: set[str] = set()

    def save(self, code: str) -> str:
        save_cell(path := self._note(code), code)
        return path

    def note_run(self, code: str, count: int) -> None:
        self._counts[path := self._note(code)] = count
        self.earlier.discard(path)

    def begin_debug_session(self) -> None:
        self.earlier = set(self._counts)

    def named(self, text: str) -> str:
        return with_cell_names(text, self._counts)

    def blank_lines_of(self, path: str) -> int:
        return blank_lines_of(self.texts.get(path, ""))

    def _note(self, code: str) -> str:
        path = str(self.folder / f"{murmur2(code.encode('utf-8', 'replace'))}.py")
        self.texts[path] = code
        return path

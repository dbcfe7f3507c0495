"""What the line tables of a program, a library or a GPU core dump say of their source files.

cuda-gdb reports neither checksums, sizes, times nor columns.
"""

import contextlib
import io
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dap_cuda.agent import is_installed
from dap_cuda.gdb.apart import run_probe
from dap_cuda.gdb.elf import Elf
from dap_cuda.sources.built_from import FileEntry

_DUMPED_MODULE = 0x80000006
# A fatbin beyond this is a library of NVIDIA's, and would take many seconds to unpack.
_LARGEST_FATBIN = 32 << 20
_UNPACK_SECONDS = 5
# pyelftools reads about this much in a second.
_QUICK_BYTES = 1 << 20


class _File(NamedTuple):
    path: str
    number: int
    fields: Any
    program: Any
    has_columns: bool


class LineTables:
    """Raises OSError or ValueError for what is not a 64-bit ELF file."""

    def __init__(self, path: str, tool_path: str) -> None:
        self.path = path
        self._tool_path = tool_path
        self._elf = Elf(path)
        self.modified_ns = os.stat(path).st_mtime_ns
        self._host_size = self._elf.size_of(".debug_line")
        self._fatbin_size = self._users_fatbin_size()
        self._is_dump = self._elf.has_kind(_DUMPED_MODULE)
        self._entries: dict[str, list[FileEntry]] = {}

    @property
    def may_have_lines(self) -> bool:
        return bool(self._host_size or self._fatbin_size or self._is_dump)

    @property
    def is_quick(self) -> bool:
        return self._host_size + self._fatbin_size // 8 < _QUICK_BYTES

    def entries(self, basename: str) -> list[FileEntry]:
        """Those of the files of that name which have code."""
        if basename not in self._entries:
            if self._elf.is_cut_short:
                return []
            files = self._gpu_files
            if self._elf.may_hold(os.fsencode(basename), ".debug_line", ".debug_line_str"):
                files = files + self._host_files
            named = (each for each in files if os.path.basename(each.path) == basename)
            self._entries[basename] = [each for each in map(_entry, named) if each.positions]
        return self._entries[basename]

    @cached_property
    def _host_files(self) -> list[_File]:
        return files_in(self._elf.stream)

    @cached_property
    def _gpu_files(self) -> list[_File]:
        cubins = [*self._elf.sections_of_kind(_DUMPED_MODULE, b".debug_line"), *self._unpack()]
        return [file for each in cubins for file in files_in(io.BytesIO(each))]

    def _users_fatbin_size(self) -> int:
        """0 unless it may hold the user's kernels."""
        is_foreign = is_installed(self.path) or self.path.startswith(("/usr/", "/lib"))
        size = self._elf.size_of(".nv_fatbin")
        is_skipped = size > _LARGEST_FATBIN or (is_foreign and not self._host_size)
        return 0 if is_skipped else size

    def _unpack(self) -> list[bytes]:
        tool = self._fatbin_size and shutil.which("cuobjdump", path=self._tool_path)
        if not tool:
            return []
        with tempfile.TemporaryDirectory(prefix="dap-cuda-") as folder:
            with contextlib.suppress(OSError):
                if os.stat(self.path).st_mtime_ns != self.modified_ns:
                    return []  # It has been rebuilt, and the old code still runs.
                run_probe([tool, "--extract-elf", "all", self.path], _UNPACK_SECONDS, cwd=folder)
            return [each.read_bytes() for each in Path(folder).iterdir()]


def line_at(module: Any, address: int) -> tuple[str, int]:
    """In a stream that holds a loaded GPU module. ("", 0) if it has no line for that address."""
    files = files_in(module)
    for program in {id(each.program): each.program for each in files}.values():
        paths = {each.number: each.path for each in files if each.program is program}
        states = (each.state for each in program.get_entries() if each.state)
        for row, after in itertools.pairwise(states):
            if not row.end_sequence and row.address <= address < after.address:
                return paths.get(row.file, ""), row.line
    return "", 0


def files_in(stream: Any) -> list[_File]:
    from elftools.elf.elffile import ELFFile

    files: list[_File] = []
    # pyelftools raises errors of many kinds on damaged or unknown input, which is no evidence.
    with contextlib.suppress(Exception):
        dwarf: Any = ELFFile(stream).get_dwarf_info(False, follow_links=False)
        offset = 0
        while dwarf.debug_line_sec and offset < dwarf.debug_line_sec.size:
            # GPU code with line tables only has no compilation unit to find them by.
            program = dwarf._parse_line_program_at_offset(offset, dwarf.structs)
            files += _files_of(program)
            offset = program.program_end_offset
    return files


def _files_of(program: Any) -> Iterator[_File]:
    first = 0 if program["version"] >= 5 else 1
    folders = [b""] * first + list(program["include_directory"])
    entries = program["file_entry"]
    # nvcc gives the host's compiler a rewritten text, with the same lines but other columns.
    has_columns = not any(b".cudafe1." in each.name for each in entries)
    checksums = program.header.get("file_names") or [{}] * len(entries)
    for index, entry in enumerate(entries):
        folder = os.path.join(folders[0], folders[entry.dir_index]) if entry.dir_index else b""
        path = os.path.normpath(os.fsdecode(os.path.join(folder or folders[0], entry.name)))
        fields = {**entry, **checksums[index]}
        yield _File(path, first + index, fields, program, has_columns)


def _entry(file: _File) -> FileEntry:
    positions: set[tuple[int, int]] = set()
    with contextlib.suppress(Exception):
        positions.update(
            (state.line, state.column * file.has_columns)
            for state in (each.state for each in file.program.get_entries())
            if state and state.file == file.number and state.line and not state.end_sequence
        )
    size, modified = file.fields.get("length") or 0, file.fields.get("mtime") or 0
    md5 = bytes(file.fields.get("DW_LNCT_MD5") or b"")
    return FileEntry(file.path, size, modified, md5, frozenset(positions))

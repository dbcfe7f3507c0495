"""A GPU core dump."""

import asyncio
import contextlib
import mmap
import os
import re
import shutil
import struct
from dataclasses import replace
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.bundle import copied_sources, copy_folders, dump_in
from dap_cuda.protocol.config import AttachConfig
from dap_cuda.targets import ended_warps
from dap_cuda.targets.base import Target
from dap_cuda.targets.context import Context
from dap_cuda.targets.environment import working_folder

# ELF64: magic, type, machine, and where the section table is, which is at the end.
_HEADER = struct.Struct("<4s12xHH20xQ10xHH")
_ELF = b"\x7fELF"
_GPU_CORE = [_ELF, 4, 190]
_SECTION_TYPE = struct.Struct("<4xI")
_MANAGED, _GLOBAL = 0x80000001, 0x80000002


def is_whole_dump(path: Path) -> bool:
    """Whether the table at its end is all there."""
    try:
        with path.open("rb") as file:
            *_, table_offset, entry_size, entries = _HEADER.unpack(file.read(_HEADER.size))
        return bool(0 < table_offset <= path.stat().st_size - entry_size * entries)
    except (OSError, struct.error):
        return False


def may_be_dump(path: Path) -> bool:
    """The driver's dumps can have any name. Those that are compressed go by theirs."""
    if not path.is_file():
        return False
    with contextlib.suppress(OSError, struct.error), path.open("rb") as file:
        if list(_HEADER.unpack(file.read(_HEADER.size))[:3]) == _GPU_CORE:
            return True
    return ".nvcudmp" in path.suffixes


class CoreTarget(Target):
    is_live = False
    shows_first_stop = True

    def __init__(self, config: AttachConfig, context: Context) -> None:
        super().__init__(context)
        given = os.path.abspath(os.path.join(config.cwd, os.path.expanduser(config.core_file)))
        self.path = dump_in(given)
        self.cwd = working_folder(config.cwd, self.path)
        self.program = config.program and os.path.join(self.cwd, config.program)
        self.text_folders = [os.path.dirname(self.path)]
        self.source_map = {} if config.cwd else copied_sources(self.cwd)
        # `-target-select` takes no quoting, so cuda-gdb is given a name that needs none.
        self._plain = context.folder / "dump.nvcudmp"
        self._stop: Stop | None = None
        self._ended: ended_warps.EndedFault | None = None

    @property
    def source_roots(self) -> list[str]:
        # The folder of a copy may have a name that the search leaves out.
        return [*super().source_roots, *copy_folders(self.source_map)]

    async def prepare(self, gdb: Gdb) -> None:
        await asyncio.to_thread(self._unpack)
        try:
            reply = await gdb.send(f"-target-select cudacore {self._plain}")
        except GdbError as error:
            raise UserError(
                f"Cannot open the core dump {self.path}: {error}\n"
                "It may be damaged, or come from a CUDA version newer than this cuda-gdb."
            ) from None
        # There is no *stopped record: the stop is on the answer.
        signal = re.search(r"terminated with signal (\w+)", reply.console)
        self._stop = Stop.parse(reply.results | {"signal-name": signal[1] if signal else ""})
        if ended := self._ended:
            self._stop = replace(self._stop, focus=None, meaning=ended.name, fault_site=ended.site)

    async def start(self, gdb: Gdb) -> Stop | None:
        return self._stop

    async def earlier_kernels(self, gdb: Gdb) -> list[str]:
        return [*await gdb.source_files(), *([self._ended.site.file] if self._ended else [])]

    def write_input(self, data: bytes | None) -> None:
        raise UserError("A core dump takes no input.")

    @property
    def _cut_short(self) -> str:
        return f"The core dump {self.path} is cut short (truncated). Copy or make it again."

    def _unpack(self) -> None:
        import gzip
        import lzma
        import zlib

        try:
            with open(self.path, "rb") as file:
                magic = file.read(6)
            if magic.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
                module = gzip if magic.startswith(b"\x1f") else lzma
                with module.open(self.path) as packed, open(self._plain, "wb") as plain:
                    shutil.copyfileobj(packed, plain)
            else:
                self._plain.symlink_to(self.path)
            with open(self._plain, "rb") as file:
                header = file.read(_HEADER.size)
        except EOFError:
            raise UserError(self._cut_short) from None
        except (OSError, lzma.LZMAError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise UserError(f"Cannot read the core dump {self.path}: {reason}.") from None
        if len(header) < _HEADER.size and header[:4] == _ELF[: len(header)]:
            raise UserError(self._cut_short)
        *identity, table_offset, entry_size, entries = _HEADER.unpack(header.ljust(_HEADER.size))
        if identity != _GPU_CORE:
            what = ", but the host's; gdb opens that" if identity[:2] == _GPU_CORE[:2] else ""
            raise UserError(
                f"{self.path} is not a GPU core dump{what}. To get one, use `dap-cuda run --dump`, "
                "or run the program with CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1."
            )
        # cuda-gdb crashes on a truncated dump.
        if not is_whole_dump(self._plain):
            raise UserError(self._cut_short)
        if entry_size:
            self._mend(table_offset, entry_size, entries)

    def _mend(self, table_offset: int, entry_size: int, entries: int) -> None:
        with (
            open(self._plain, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as dump,
        ):
            table = dump[table_offset : table_offset + entry_size * entries if entries else None]
            self._ended = ended_warps.find(dump, table)
        # cuda-gdb skips the sections of managed memory, so they become global memory.
        edits = {
            table_offset + at + 4: _GLOBAL.to_bytes(4, "little")
            for at in range(0, len(table) - _SECTION_TYPE.size, entry_size)
            if _SECTION_TYPE.unpack_from(table, at) == (_MANAGED,)
        }
        try:
            self._edit_copy(edits | (self._ended.edits if self._ended else {}))
        except OSError as error:
            # Without the copy, managed memory is only reported as missing.
            if self._ended:
                raise UserError(f"Cannot copy the core dump {self.path}: {error}.") from None

    def _edit_copy(self, edits: dict[int, bytes]) -> None:
        if not edits:
            return
        if self._plain.is_symlink():
            os.replace(shutil.copyfile(self.path, self._plain.with_suffix(".copy")), self._plain)
        with open(self._plain, "r+b") as file:
            for at, data in edits.items():
                file.seek(at)
                file.write(data)

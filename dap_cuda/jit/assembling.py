"""Finds the PTX of a module that the program is loading, and assembles PTX in its place."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from dap_cuda.agent import MAX_REGISTERS, checks_format
from dap_cuda.gdb.apart import run_probe
from dap_cuda.linux import system

_ELF, _FATBIN, _WRAPPER = b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"
_LARGEST = 256 << 20
_SECONDS = 300
_TARGET = re.compile(r"^\s*\.target\s+sm_(\d+)(\w?)(.*)", re.MULTILINE)
_DEBUG = ["-g", "--dont-merge-basicblocks", "--return-at-end"]


class NoPtx(Exception):
    """Its text says why, and what to do."""


class Assembler:
    def __init__(self, folder: Path, tool_path: str, *offered: str) -> None:
        """`folder` is the agent's. It has the PTX of cubins in the `offered` folders."""
        self._offered = offered or (checks_format.PTX_FOLDER,)
        self._folder = folder
        self._tool_path = tool_path

    def ptx_at(self, read: Callable[[int, int], bytes], address: int, device: int) -> str:
        """`device` is the GPU's architecture, such as 90."""
        head = read(address, checks_format.ELF_HEADER_BYTES)
        if head.startswith(_WRAPPER):
            return self.ptx_at(read, int.from_bytes(head[8:16], "little"), device)
        if head.startswith(_FATBIN):
            size = int.from_bytes(head[6:8], "little") + int.from_bytes(head[8:16], "little")
            return self._in_fatbin(read(address, min(size, _LARGEST)), device)
        if head.startswith(_ELF):
            name = checks_format.ptx_name(read(address, checks_format.cubin_size(head)))
            found = (system.read_file(str(self._folder / each / name)) for each in self._offered)
            data = next(filter(None, found), b"")
        else:
            data = read(address, 1 << 16)
            while b"\0" not in data and len(more := read(address, 4 * len(data))) > len(data):
                data = more
        if not _TARGET.search(text := data.partition(b"\0")[0].decode(errors="surrogateescape")):
            raise NoPtx("they came as machine code, with no PTX")
        return text

    def cubin_of(self, ptx: str, device: int) -> bytes:
        target = _TARGET.search(ptx)
        assert target
        options = [f"-arch=sm_{target[1] + target[2] if target[2] else device}"]
        options += _DEBUG if "debug" in target[3] else ["-lineinfo"]
        # The checks must not take more registers than a launch that worked can have.
        options += [f"-maxrregcount={MAX_REGISTERS}"] * (not re.search("wgmma|tcgen05", ptx))
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            source, result = Path(folder, "module.ptx"), Path(folder, "module.cubin")
            command = [self._tool("ptxas"), *options, str(source), "-o", str(result)]
            source.write_text(ptx, errors="surrogateescape")
            _, errors = run_probe(command, _SECONDS)
            # A newer compiler's PTX seldom has an instruction that is new.
            if known := re.search(r"current version is '([\d.]+)'", errors):
                ptx = re.sub(r"(?m)^\s*\.version\s.*", f".version {known[1]}", ptx, count=1)
                source.write_text(ptx, errors="surrogateescape")
                _, errors = run_probe(command, _SECONDS)
            if not result.exists():
                said = re.search(r"(?:error|fatal)\s*: (.*)", errors)
                raise NoPtx(f"ptxas could not assemble them: {said[1] if said else errors}")
            return result.read_bytes()

    def _in_fatbin(self, fatbin: bytes, device: int) -> str:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            Path(folder, "module.fatbin").write_bytes(fatbin)
            for kind in ("ptx", "elf"):
                command = [self._tool("cuobjdump"), f"--extract-{kind}", "all", "module.fatbin"]
                run_probe(command, _SECONDS, cwd=folder)
            parts = [
                (int(found[1]), each.suffix == ".ptx", each)
                for each in Path(folder).iterdir()
                if (found := re.search(r"sm_(\d+)", each.name)) and int(found[1]) <= device
            ]
            # The driver takes machine code that fits, which may differ from the PTX of another.
            fitting = [e[0] for e in parts if not e[1] and e[0] // 10 == device // 10]
            best = max(fitting or [each[0] for each in parts if each[1]], default=0)
            texts = [path for number, is_ptx, path in parts if is_ptx and number == best]
            if len(texts) != 1:
                raise NoPtx(
                    f"they have no PTX for this GPU. Build with -arch=sm_{device}, and no -rdc"
                )
            return texts[0].read_text(errors="surrogateescape").replace("\0", "")

    def _tool(self, name: str) -> str:
        if path := shutil.which(name, path=self._tool_path):
            return path
        raise NoPtx(f"{name} was not found. `dap-cuda setup` installs it")

"""What a module's machine code says about one of its kernels."""

import io
import re
import shutil
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import run_probe

ELF, _FATBIN, _WRAPPER = b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"
_LARGEST = 256 << 20
_SECONDS = 300
# In `.nv.callgraph`, these head the direct calls, and the functions that call through a pointer.
_DIRECT, _INDIRECT = -1, -3
_CALLS = {
    "it allocates on the GPU, and that heap cannot be saved": re.compile(
        r"malloc|free|__nv_aligned_device_malloc\w*|_Zn[wa]m|_Zd[la]Pv"
    ),
    "it launches other kernels or graphs": re.compile(
        r"__cudaCDP\w*|cudaLaunchDevice\w*|cudaGetParameterBuffer\w*|cudaGraph\w+"
    ),
}
_BY_POINTER = "it calls a function through a pointer, which would point elsewhere in a replay"
_INSTRUCTIONS = {
    "it uses a texture or a surface, which cannot be saved": re.compile(
        r"\*/\s+(?:@\S+\s+)?(?:TEX|TLD4?|TXD|TXQ|TMML|SULD|SUST|SUATOM|SURED)\b"
    ),
    # An optimised build has these in no call graph.
    _BY_POINTER: re.compile(r"\bCALL\.REL\S* U?R\d"),
}


def fat_binary_at(read: Callable[[int, int], bytes], address: int) -> bytes:
    """Nothing if there is none."""
    head = read(address, 16) if address else b""
    if head.startswith(_WRAPPER):
        address = int.from_bytes(head[8:], "little")
        head = read(address, 16)
    size = int.from_bytes(head[6:8], "little") + int.from_bytes(head[8:], "little")
    return read(address, size) if head.startswith(_FATBIN) and size <= _LARGEST else b""


def cubin_in(fat_binary: bytes, symbol: str, device: int, tool_path: str) -> bytes:
    """The one that the driver takes for this kernel. Nothing if it has to compile PTX."""
    with tempfile.TemporaryDirectory(prefix="dap-cuda-") as folder:
        Path(folder, "module.fatbin").write_bytes(fat_binary)
        command = [_tool("cuobjdump", tool_path), "--extract-elf", "all", "module.fatbin"]
        run_probe(command, _SECONDS, cwd=folder)
        fitting = [
            (int(found[1]), each.read_bytes())
            for each in Path(folder).iterdir()
            if (found := re.search(r"sm_(\d+)", each.name))
            and device // 10 * 10 <= int(found[1]) <= device
        ]
    wanted = f".text.{symbol}\0".encode()
    return max((each for each in fitting if wanted in each[1]), default=(0, b""))[1]


def obstacle_in(cubin: bytes, symbol: str, tool_path: str) -> str:
    """Why the kernel needs more than memory to run, as the end of a sentence. Else ""."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    elf = ELFFile(io.BytesIO(cubin))
    table, graph = elf.get_section_by_name(".symtab"), elf.get_section_by_name(".nv.callgraph")
    symbols = list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
    functions = {n: e for n, e in enumerate(symbols) if e["st_info"]["type"] == "STT_FUNC"}
    reached = [number for number, each in functions.items() if each.name == symbol]
    if not reached:
        return "its machine code was not found"
    edges: dict[tuple[int, int], list[int]] = defaultdict(list)
    kind = _DIRECT
    for caller, callee in struct.iter_unpack("<ii", graph.data() if graph else b""):
        if caller:
            edges[kind, caller].append(callee)
        else:
            kind = callee
    for number in reached:
        reached += sorted({*edges[_DIRECT, number]} & functions.keys() - {*reached})
    for why, pattern in _CALLS.items():
        if any(pattern.fullmatch(functions[each].name) for each in reached):
            return why
    if any(edges[_INDIRECT, each] for each in reached):
        return _BY_POINTER
    defined = [each for each in reached if functions[each]["st_shndx"] != "SHN_UNDEF"]
    listing = _disassembled(cubin, defined, tool_path)
    return next((why for why, pattern in _INSTRUCTIONS.items() if pattern.search(listing)), "")


def _disassembled(cubin: bytes, functions: list[int], tool_path: str) -> str:
    with tempfile.NamedTemporaryFile(prefix="dap-cuda-", suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        options = ["--print-code", "--cuda-function-index", ",".join(map(str, functions))]
        listing, errors = run_probe([_tool("nvdisasm", tool_path), *options, file.name], _SECONDS)
    if not listing:
        raise UserError(f"nvdisasm could not read the kernel's code: {errors}")
    return listing


def _tool(name: str, tool_path: str) -> str:
    if path := shutil.which(name, path=tool_path):
        return path
    raise UserError(f"A capture needs {name}, which `dap-cuda setup` installs.")

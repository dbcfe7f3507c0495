"""A module's `__device__` and `__constant__` variables, which each build has its own copy of."""

import io
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

from dap_cuda.gdb.apart import run_probe

_LISTING_SECONDS = 2
_IN_PTX = re.compile(
    r"^(?:\.(?:visible|weak|common)\s+)?\.(global|const)\s[^;=(]*?(?:\([^;=]*?\)[^;=]*?)?"
    r"([\w$]+)(?:\[\d*\])*\s*[;=]",
    re.MULTILINE,
)
# Strings, tables of the maths library, empty objects of C++'s headers, and our own.
_NOT_STATE = re.compile(r"\$|__unnamed|__cudart_|dapcuda_|_ZN\d+_INTERNAL\w*?(4cuda|6thrust|3cub)")


class Variable(NamedTuple):
    is_constant: bool
    # Its size and its first value, or None if they are not known.
    definition: tuple[int, bytes] | None


def variables_in(image: bytes) -> dict[str, Variable]:
    if image.startswith(b"\x7fELF"):
        found = _in_cubin(image)
    else:
        listed = _IN_PTX.findall(image.decode(errors="replace"))
        found = {name: Variable(space == "const", None) for space, name in listed}
    return {name: each for name, each in found.items() if not _NOT_STATE.match(name)}


def variables_in_file(path: str, _: str) -> list[str]:
    """Those that a kernel can change. For `system.parse_file`."""
    with open(path, "rb") as file:
        return [name for name, each in variables_in(file.read()).items() if not each.is_constant]


def lister(tool_path: str) -> Callable[[str, str], list[str]]:
    """For `system.parse_file`, on a program or a library. It may name more than there are."""

    def variables_in_program(path: str, _: str) -> list[str]:
        tool = shutil.which("cuobjdump", path=tool_path) or "cuobjdump"
        listing, _ = run_probe([tool, "--dump-elf-symbols", path], _LISTING_SECONDS)
        names = dict.fromkeys(re.findall(r"(?m)^STT_OBJECT +\S+ +\S+ +([\w$]+)$", listing))
        return [each for each in names if not _NOT_STATE.match(each)]

    return variables_in_program


def marked(own: dict[str, Variable], other: dict[str, Variable]) -> list[str]:
    """As the shim takes them. The `other` build gets a value unless an edit has redefined it."""
    names = []
    for name, each in own.items():
        is_shared = name in other and each.definition in (None, other[name].definition)
        names.append("VCvc"[2 * is_shared + each.is_constant] + name)
    return names


def _in_cubin(image: bytes) -> dict[str, Variable]:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    elf = ELFFile(io.BytesIO(image))
    sections = {
        number: each
        for number, each in enumerate(elf.iter_sections())
        if each.name in (".nv.global", ".nv.global.init", ".nv.constant3")
    }
    table = elf.get_section_by_name(".symtab")
    found = {}
    for symbol in (
        table.iter_symbols() if sections and isinstance(table, SymbolTableSection) else ()
    ):
        if (section := sections.get(symbol["st_shndx"])) and (size := symbol["st_size"]):
            start = section["sh_offset"] + symbol["st_value"]
            value = b"" if section.name == ".nv.global" else image[start : start + size]
            found[symbol.name] = Variable(section.name == ".nv.constant3", (size, value))
    return found

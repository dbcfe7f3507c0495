"""Which of a kernel's parameters has a name, and what it points to."""

import io
import json
import re
import struct
from typing import Any, NamedTuple

from dap_cuda.agent.checks_format import PARAMETERS
from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError

_SEEN_THROUGH = re.compile(r"DW_TAG_(?:typedef|(?:const|volatile|restrict)_type)")
# Numba passes an array as four words, its address, its shape and its strides.
_BEFORE_ADDRESS = 4


class Pointer(NamedTuple):
    # Among the parameters.
    position: int
    dtype: str
    item_size: int
    # For Numba's array, how many axes it has.
    rank: int = 0

    def place(self, index: tuple[int, ...], parameters: list[tuple[int, bytes]]) -> tuple[int, int]:
        """The offset of the address among the parameters, and the element's from that address."""
        if len(index) != max(self.rank, 1):
            raise UserError(
                f"It takes {max(self.rank, 1)} {'indices' if self.rank > 1 else 'index'}."
            )
        if not self.rank:
            return parameters[self.position][0], index[0] * self.item_size
        (at, _), *rest = parameters[self.position + _BEFORE_ADDRESS :][: 1 + 2 * self.rank]
        strides = [struct.unpack("<q", value)[0] for _, value in rest[self.rank :]]
        return at, sum(each * stride for each, stride in zip(index, strides, strict=True))


def pointers_of(symbol: str, ptx: str, cubin: bytes) -> dict[str, Pointer]:
    """The agent has noted those of a Python kernel. Others are in the debug information."""
    if noted := re.search(rf"(?m)^{PARAMETERS}(.*)", ptx):
        return {name: Pointer(*each) for name, each in json.loads(noted[1]).items()}
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(cubin))
    units = elf.get_dwarf_info(False).iter_CUs() if elf.get_section_by_name(".debug_info") else ()
    for entry in (each for unit in units for each in unit.iter_DIEs()):
        names = (_text(entry, each) for each in ("MIPS_linkage_name", "linkage_name", "name"))
        if (
            entry.tag == "DW_TAG_subprogram"
            and symbol in names
            and "DW_AT_low_pc" in entry.attributes
        ):
            listed = (e for e in entry.iter_children() if e.tag == "DW_TAG_formal_parameter")
            found = ((_text(each, "name"), _pointer(at, each)) for at, each in enumerate(listed))
            return {name: each for name, each in found if each}
    raise UserError("Its arguments' names are not known. Build it with -G.")


def _pointer(position: int, parameter: Any) -> Pointer | None:
    pointer = _type_of(parameter)
    item = _type_of(pointer) if pointer and pointer.tag == "DW_TAG_pointer_type" else None
    if item is None:
        return None
    size = item.attributes["DW_AT_byte_size"].value if "DW_AT_byte_size" in item.attributes else 8
    dtype, parts = dtypes.dtype_of(_text(item, "name"), size) or ("", ())
    return Pointer(position, "" if parts else dtype, size)


def _type_of(entry: Any) -> Any:
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if not _SEEN_THROUGH.fullmatch(str(entry.tag)):
            return None if entry.tag == "DW_TAG_unspecified_type" else entry
    return None


def _text(entry: Any, name: str) -> str:
    found = entry.attributes.get(f"DW_AT_{name}")
    return str(found.value.decode(errors="replace")) if found else ""

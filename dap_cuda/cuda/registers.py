"""The registers that a thread uses, in groups. Needs the thread's top frame selected."""

import contextlib
import re

from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.sass.instructions import Instruction, following

GENERAL = "General"
_GPU_GROUPS = {
    "": r"pc|errorpc",
    GENERAL: r"R\d+",
    "Predicates": r"P\d",
    "Uniform": r"UR\d+",
    "Uniform predicates": r"UP\d",
}


async def values(gdb: Gdb) -> dict[str, str]:
    """MI's own list has every register that exists; this has those that are allocated."""
    listing = (await gdb.console("info registers")).console
    return dict(re.findall(r"^(\w+) +(0x\w+)", listing, re.MULTILINE))


async def gpu_groups(gdb: Gdb) -> dict[str, list[str]]:
    """The names in each group that has any. Those under "" belong to none."""
    held = await values(gdb)
    used = set(held)
    with contextlib.suppress(GdbError, KeyError):
        code = await disassembly.function_around(gdb, int(held["pc"], 16))
        used = {name for each in code for name in _mentioned(each.text)}
    groups = {
        group: [
            name
            for name in held
            if re.fullmatch(form, name) and (group in ("", GENERAL) or name in used)
        ]
        for group, form in _GPU_GROUPS.items()
    }
    return {group: names for group, names in groups.items() if names}


def _mentioned(text: str) -> list[str]:
    """A 64-bit value is named by the first register of its pair."""
    instruction = Instruction.parse(0, text)
    written = () if instruction.opcode == "CALL" else instruction.writes or ()
    pairs = (following(each, 2)[1] for each in re.findall(r"desc\[(UR\d+)\]", text))
    return [*re.findall(r"\bU?[RP]\d+", text), *written, *pairs]

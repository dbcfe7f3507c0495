"""What the agent needs to load `launches.c` by itself."""

from typing import Any

from dap_cuda.gdb.process import GdbError
from dap_cuda.shim.loader import IMAGE, Image, slot_of

LAUNCHES_IMAGE = IMAGE.with_name("launches.elf")


def shim_for(entries: dict[str, tuple[int, str]]) -> dict[str, Any] | None:
    """`entries` has the address and the first bytes of each of the driver's functions."""
    try:
        slots = {name: slot_of(at, bytes.fromhex(code)) for name, (at, code) in entries.items()}
    except GdbError:
        return None
    image = Image.read(LAUNCHES_IMAGE)
    return {"code": image.code.hex(), "size": image.size, "offsets": image.offsets, "slots": slots}

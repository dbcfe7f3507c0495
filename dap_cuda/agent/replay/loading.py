"""Loads the kernel: compiled from its text if that can be done, and else as it was captured."""

from __future__ import annotations

import json
import sys
import zlib
from ctypes import byref, c_uint64, create_string_buffer
from pathlib import Path
from typing import Any, NamedTuple

from .. import checks_format, link, probe_format
from ..libraries import checks, driver
from ..module_ids import module_id, with_module_id
from .calls import CannotReplay, DriverError, call, result_of
from .compiling import compiled

# The driver and the debugger may come back to an image.
_images: list[bytes] = []


class Module(NamedTuple):
    handle: int
    # Of a new build, whose names can differ in it from the captured ones.
    id: str = ""

    def symbol(self, captured: str) -> bytes:
        return with_module_id(captured, self.id).encode()


def load(plan: dict[str, Any], architecture: int) -> tuple[Module, int]:
    """Gives the module and the function."""
    capture = plan["capture"]
    # The debugger maps a text to the files that the program has opened.
    for path in plan["sources"]:
        open(path, "rb").close()
    module = _from_text(plan, architecture) if plan["compile"] else None
    module = module or Module(_as_captured(plan, architecture))
    try:
        function = result_of("cuModuleGetFunction", module.handle, module.symbol(capture["symbol"]))
    except DriverError:
        raise CannotReplay(
            f"The code has no kernel {capture['symbol']}. An edit must keep its name and its "
            "parameters."
        ) from None
    _give_probes_their_table(capture, module.handle, function)
    return module, function


def _from_text(plan: dict[str, Any], architecture: int) -> Module | None:
    try:
        cubin, ptx = compiled(plan, architecture)
        return Module(_module_of(cubin, ptx), module_id(ptx.decode(errors="replace")))
    except CannotReplay as error:
        if plan["is_edited"]:
            raise
        print(f"dap-cuda: The captured code runs, and not its text. {error}", file=sys.stderr)
        return None


def _as_captured(plan: dict[str, Any], architecture: int) -> int:
    for text in plan["capture"]["texts"]:
        link.ask("is_users", text=text)
    ptx = Path(plan["ptx"]).read_bytes() if plan["ptx"] else b""
    captured_on, failure = plan["capture"]["architecture"], ""
    for image in filter(None, [Path(plan["code"]).read_bytes(), ptx]):
        try:
            return _module_of(image, ptx)
        except DriverError as error:
            failure = failure or error.name
    raise CannotReplay(
        f"The driver refused the captured code, with {failure}. It was captured on "
        f"sm_{captured_on}, and this GPU is sm_{architecture}."
    )


def _module_of(image: bytes, ptx: bytes) -> int:
    for folder in (checks_format.PTX_FOLDER, checks_format.LATER_PTX_FOLDER) if ptx else ():
        checks.offer(image, ptx, folder)
    _images.append(image)
    return result_of("cuModuleLoadData", image)


def _give_probes_their_table(capture: dict[str, Any], module: int, function: int) -> None:
    """A Triton kernel that had a breakpoint was captured in its probed build."""
    address, size = c_uint64(), c_uint64()
    try:
        name = probe_format.SYMBOL.encode()
        call("cuModuleGetGlobal_v2", byref(address), byref(size), module, name)
    except DriverError:
        return
    call("cuMemcpyDtoH_v2", header := create_string_buffer(size.value), address, size)
    _, _, sites, length, _ = probe_format.TABLE.unpack_from(header, probe_format.TABLE_AT)
    layout = json.loads(zlib.decompress(header.raw[probe_format.MODES_AT + sites :][:length]))
    slots = driver.most_resident(function, capture["block"][0], 0)
    rows = slots * probe_format.ROW.size
    table = driver.allocate(rows + slots * layout["slot_bytes"])
    place = table.to_bytes(8, "little") + slots.to_bytes(4, "little")
    driver.write({table: bytes(rows), address.value + probe_format.TABLE_AT: place})
    link.ask("probed", name=capture["symbol"], address=address.value, sites=[])

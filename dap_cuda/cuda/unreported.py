"""A GPU fault that cuda-gdb has not reported, because the host stopped at the same moment.

cuda-gdb knows of it all the same: at the next resume it ends the program, without a word.
"""

import contextlib
import re

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import GPU_EXCEPTION, Frame, Stop, parse_address
from dap_cuda.protocol.cuda import Warp


async def fault_behind(stop: Stop, gdb: Gdb, grid: Grid, selector: Selector) -> Stop | None:
    """The stop that cuda-gdb should have reported in place of this one, if there is any."""
    faulted = None
    # A GPU that cannot be listed just now, as while its context ends, must not hold up the host.
    with contextlib.suppress(GdbError):
        faulted = None if stop.focus else await _faulted_warp(gdb, await grid.warps())
    if not faulted:
        return None
    warp, name = faulted
    async with selector.at(GpuKey.first_in(warp)):
        focus, frame = await selector.current_focus(), await gdb.selected_frame()
        site = await _site(gdb)
    return Stop(
        reasons=("signal-received",),
        host_thread=stop.host_thread,
        focus=focus,
        frame=frame,
        breakpoint=None,
        signal=GPU_EXCEPTION,
        meaning=name,
        fault_site=site,
        exit_code=None,
    )


async def _faulted_warp(gdb: Gdb, warps: list[Warp]) -> tuple[Warp, str] | None:
    """Only the table of lanes shows an exception, and its rows do not say whose they are."""
    known: dict[str, str] = {}
    for warp in warps:
        if not (mask := int(warp.active_lanes_mask, 16)):
            continue
        where = f"lane {(mask & -mask).bit_length() - 1}"
        for part in (f"device {warp.device}", f"sm {warp.sm}", f"warp {warp.warp}"):
            if (where := f"{where} {part}") not in known:
                known[where] = await _exception(gdb, where)
            if not known[where]:
                break
        else:
            return warp, known[where]
    return None


async def _exception(gdb: Gdb, where: str) -> str:
    (reply,) = await gdb.send_all([f"-cuda-info-lanes {where}"])
    # A full GPU has thousands of rows, which are not worth parsing.
    found = re.search(r'exception="(?!None"|n/a")([^"]+)"', reply.record.text)
    return found[1] if found else ""


async def _site(gdb: Gdb) -> Frame | None:
    if not (address := parse_address(await gdb.evaluate("$errorpc"))):
        return None
    function = re.match(r"(.*?)(?: \+ \d+)? in section", await gdb.describe_addresses([address]))
    return Frame(0, address, function[1] if function else "??", *await gdb.line_at(address))

"""Sends a host thread through a function, and then on from where it was.

Unlike a call from an expression, this leaves cuda-gdb free and every breakpoint on meanwhile.
"""

import struct
from dataclasses import dataclass
from functools import partial

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.breakpoints import (
    at_address,
)
from dap_cuda.gdb.records import Stop


@dataclass(frozen=True)
class Call:
    """`landing` is an address that no thread reaches otherwise, and that ends a backtrace.

    cuda-gdb unwinds after each change to a register. If it meets a stray small number, it takes
    that for an address in a kernel that is not loaded, and fails after some ten seconds.
    """

    function: int
    argument: int
    landing: int


async def take_detour(selector: Selector, thread: HostKey, call: Call) -> None:
    """The thread must have just returned from a call, so that only its result is in registers."""
    async with selector.at(thread) as gdb:
        is_arm = await gdb.is_on_arm()
        results = ("$x0", "$x1") if is_arm else ("$rax", "$rdx")
        saved = {name: await gdb.evaluate_integer(name) for name in (*results, "$sp", "$pc")}
        on_landed = partial(_on_landed, selector, thread, saved)
        await gdb.breakpoints.internal(
            at_address(call.landing, thread.number), on_landed, once=True
        )
        # From there, no state in between can be unwound wrongly.
        await gdb.set_registers({"$pc": call.landing})
        if is_arm:
            entry = {"$x0": call.argument, "$x30": call.landing}
        else:
            entry = {"$rdi": call.argument, "$sp": saved["$sp"] - 8}
            await gdb.write_host_memory(entry["$sp"], struct.pack("<Q", call.landing))
        await gdb.set_registers(entry | {"$pc": call.function})


async def _on_landed(
    selector: Selector, thread: HostKey, saved: dict[str, int], stop: Stop
) -> None:
    async with selector.at(thread) as gdb:
        await gdb.set_registers(saved)

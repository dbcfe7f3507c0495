"""Where a thread has failed an assert or run a trap. Neither has an error PC."""

import asyncio
from dataclasses import replace

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.call_graph import instruction_at
from dap_cuda.gdb.records import Frame
from dap_cuda.sass import opcodes
from dap_cuda.sass.instructions import INSTRUCTION_BYTES


async def failed_at(selector: Selector, thread: GpuKey) -> Frame | None:
    """The thread stands one instruction further on. None if that is on the same line."""
    (top,) = await selector.frames(thread, 1)
    if not top.line:
        return None
    address = top.address - INSTRUCTION_BYTES
    async with selector.at(thread) as gdb:
        file, line = await gdb.line_at(address)
    is_same_file = f"/{top.file}".endswith(f"/{file.lstrip('/')}")
    if not line or (is_same_file and line == top.line):
        return None
    return replace(top, address=address, file=top.file if is_same_file else file, line=line)


async def may_have_trapped(selector: Selector, thread: GpuKey) -> bool:
    """A dump that was saved at a breakpoint or after a step has a trap's signal too."""
    (top,) = await selector.frames(thread, 1)
    address = top.address - INSTRUCTION_BYTES
    async with selector.at(thread) as gdb:
        section, module = await gdb.section_at(top.address) or ("", "")
    before = await asyncio.to_thread(instruction_at, module, section, address)
    return not before or opcodes.has_trap(before)

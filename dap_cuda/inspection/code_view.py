"""Disassembly, as the editor asks for it: so many instructions before and after an address."""

import contextlib

from dap_cuda.cuda.focus import Selector
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.disassembly import Disassembled
from dap_cuda.gdb.process import GdbError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.protocol.dap import DisassembledInstruction
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.targets.base import Target

MAX_INSTRUCTIONS = 10_000
FAULT_MARK = "    <-- faulted here"
_LONGEST_ON_HOST = 15
_WIDEST_PADDING = 64


class CodeView:
    def __init__(self, selector: Selector, target: Target, places: Places, editor: Editor) -> None:
        self._selector = selector
        self._target = target
        self._places = places
        self._editor = editor

    async def page(
        self, stop_info: StopInfo, address: int, first: int, count: int
    ) -> list[DisassembledInstruction]:
        """Exactly `count`, from the one `first` places after `address`. Gaps are filled in."""
        if max(count, abs(first)) > MAX_INSTRUCTIONS:
            raise UserError(f"That is over the limit of {MAX_INSTRUCTIONS:,} instructions.")
        permissions = self._target.permissions_at(address)
        is_host = "x" in (permissions or "")
        # cuda-gdb decodes for the architecture of the selected thread.
        async with self._selector.on_side(is_host, stop_info.thread) as gdb:
            code = []
            # With no kernel to select, GPU code would be read as zeros, and decoded as the host's.
            if is_host or permissions is None or await self._selector.current_focus():
                code = await self._around(gdb, address, is_host, first, first + count)
            here = max(sum(each.address <= address for each in code) - 1, 0)
            shown = code[max(here + first, 0) : max(here + first + count, 0)]
            lines = dict(zip(shown, await disassembly.lines_of(gdb, shown), strict=True))
        width = 1 if is_host else INSTRUCTION_BYTES
        site = stop_info.fault.site.address if stop_info.fault and stop_info.fault.site else None
        page = []
        for index in range(here + first, here + first + count):
            if 0 <= index < len(code):
                page.append(self._show(code[index], *lines[code[index]], site))
                continue
            nearest = min(max(index, 0), max(len(code) - 1, 0))
            at = (code[nearest].address if code else address) + (index - nearest) * width
            page.append(
                DisassembledInstruction(f"{at % 2**64:#x}", "??", presentation_hint="invalid")
            )
        return page

    async def _around(
        self, gdb: Gdb, address: int, is_host: bool, behind: int, ahead: int
    ) -> list[Disassembled]:
        """The function, since only its start says where the host's instructions begin."""
        code: list[Disassembled] = []
        try:
            code = await disassembly.function_around(gdb, address)
        except GdbError as error:
            if "No function contains" not in str(error):
                raise
        while is_host and code and sum(each.address < address for each in code) < -behind:
            if not (earlier := await _before(gdb, code[0].address)):
                break
            code = earlier + code
        if is_host and (missing := ahead - sum(each.address >= address for each in code)) > 0:
            start = code.pop().address if code else address
            host_map = self._target.host_map()
            end = start + (missing + 1) * _LONGEST_ON_HOST
            end = min(end, host_map.at(address).end - _LONGEST_ON_HOST) if host_map else end
            with contextlib.suppress(GdbError):
                code += await disassembly.between(gdb, start, max(end, start + 1))
        return code

    def _show(
        self, instruction: Disassembled, file: str, line: int, fault_site: int | None
    ) -> DisassembledInstruction:
        place = self._places.locate(file, line)
        source = None if place.is_missing else place.source
        return DisassembledInstruction(
            address=f"{instruction.address:#x}",
            instruction=instruction.text + FAULT_MARK * (instruction.address == fault_site),
            symbol=instruction.symbol or None,
            location=source,
            line=self._editor.line_out(place.line) if source else None,
        )


async def _before(gdb: Gdb, start: int) -> list[Disassembled]:
    """The function before the one at `start`, and the padding between them."""
    for gap in range(1, _WIDEST_PADDING, 4):
        with contextlib.suppress(GdbError):
            if function := await disassembly.function_around(gdb, start - gap):
                return await disassembly.between(gdb, function[0].address, start)
    return []

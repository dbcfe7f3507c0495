"""The calls that an instruction was inlined through. With only line tables, cuda-gdb shows none."""

import asyncio
import re
import shutil
from dataclasses import replace

from dap_cuda.gdb.apart import run_probe
from dap_cuda.gdb.call_graph import layout_of
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Frame

_SECONDS = 10
_PLACE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/")

Chains = dict[int, list[tuple[str, int]]]


class InlineChains:
    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._known: dict[tuple[str, str], Chains] = {}

    async def frames_at(self, top: Frame) -> list[Frame]:
        """For a frame with no callers. Needs a thread of its kernel selected."""
        section, module = place = await self._gdb.section_at(top.address) or ("", "")
        if module and place not in self._known:
            self._known[place] = await self._read(module, section)
        chain = self._known.get(place, {}).get(top.address, [])
        frames = [replace(top, file=file, line=line, inlined="") for file, line in chain]
        return frames if len(frames) > bool(top.line) else [top]

    async def _read(self, module: str, section: str) -> Chains:
        start, has_only_lines = await asyncio.to_thread(layout_of, module, section)
        tool = shutil.which("nvdisasm", path=self._gdb.environment["PATH"])
        if not (has_only_lines and tool):
            return {}
        command = [tool, "--print-line-info-inline", "--print-code", "--no-dataflow", module]
        listing, _ = await asyncio.to_thread(run_probe, command, _SECONDS)
        # For a module that has been loaded, nvdisasm may print addresses in place of offsets.
        chains = chains_in(listing, section)
        first = min(chains, default=0)
        return {start + at - first: chain for at, chain in chains.items()}


def chains_in(listing: str, section: str) -> Chains:
    """By offset, innermost first."""
    code = listing.partition(f"\n{section}:")[2].partition("\n//------")[0]
    chains: Chains = {}
    chain: list[tuple[str, int]] = []
    is_used = False
    for line in code.splitlines():
        if place := _PLACE.match(line):
            chain, is_used = [*([] if is_used else chain), (place[1], int(place[2]))], False
        elif instruction := _INSTRUCTION.match(line):
            chains[int(instruction[1], 16)], is_used = chain, True
    return chains

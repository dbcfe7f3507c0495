"""The locals that are made of a thread's coordinates alone, such as the usual `i`.

Their formulas come from the loaded code, so no macro, reference or edited source can mislead.
"""

from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.register_use import formulas_at
from dap_cuda.linux import system


class IndexVariables:
    def __init__(self, gdb: Gdb, grid: Grid) -> None:
        self._gdb = gdb
        self._grid = grid
        self._assignments = 0
        # The kernels in which the user may have given a variable another value.
        self._changed: set[int] = set()

    async def review(self) -> bool:
        """Returns whether the formulas that were given so far still hold."""
        if self._assignments == self._gdb.assignments:
            return True
        self._assignments = self._gdb.assignments
        self._changed |= {each.kernel for each in await self._grid.kernels()}
        return False

    async def at(self, kernel: int, address: int) -> dict[str, str]:
        """Their formulas, by name."""
        if kernel in self._changed or not (place := await self._gdb.section_at(address)):
            return {}
        return system.parse_file(formulas_at, place[1], f"{place[0]} {address:#x}") or {}

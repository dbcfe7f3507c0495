"""Builds the features that act at a launch."""

from dataclasses import dataclass
from pathlib import Path

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.checks.modules import Modules
from dap_cuda.control.execution import Execution
from dap_cuda.control.going_back import GoingBack
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import Programs
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.inspection.data.variables import Variables
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.edits import Edits
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.rebuilding import Rebuilder
from dap_cuda.launches.editing import Editing
from dap_cuda.launches.following import Launches
from dap_cuda.launches.history import Visits
from dap_cuda.launches.keeping import Keeping
from dap_cuda.launches.numbers import LaunchNumbers
from dap_cuda.launches.placement import Placement
from dap_cuda.launches.shim import Shim
from dap_cuda.launches.swapping import Swaps
from dap_cuda.launches.writes import Writes
from dap_cuda.targets.base import Target


@dataclass
class Launching:
    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    programs: Programs
    kernels: Kernels
    builds: Builds
    breakpoints: LogicalBreakpoints
    modules: Modules
    editor: Editor
    folder: Path
    most_kept: int

    def __post_init__(self) -> None:
        gdb, target, breakpoints = self.gdb, self.target, self.breakpoints
        shim = self.shim = Shim(gdb, target.host_map)
        launches = Launches(gdb, target, self.selector, breakpoints, shim, self.most_kept)
        self.launches = launches
        placement = self.placement = Placement(breakpoints, self.kernels, self.programs)
        self.edits = Edits(self.kernels)
        rebuilder = Rebuilder(
            self.kernels,
            self.builds,
            self.edits,
            target.host_map,
            self.folder,
            self.modules.assembler,
        )
        self.numbers = LaunchNumbers(launches, placement, breakpoints, self.grid)
        self.keeping = Keeping(launches, placement)
        memory = Memory(gdb, target.host_map)
        self.writes = Writes(launches, breakpoints, self.keeping, memory, self.editor, self.modules)
        self.swaps = Swaps(
            shim=shim,
            placement=placement,
            rebuilder=rebuilder,
            edits=self.edits,
            instrumenter=self.writes.instrumenting,
            editor=self.editor,
            folder=self.folder,
        )
        # Each goes by what those before it have done.
        launches.hooks += self.swaps, self.numbers, self.keeping, self.writes

    def going_back(
        self, execution: Execution, places: Places, variables: Variables, table: BreakpointTable
    ) -> GoingBack:
        visits = Visits(self.selector, self.grid, self.programs, places, variables)
        editing = Editing(
            self.selector,
            self.kernels,
            places,
            self.edits,
            self.swaps,
            visits,
            table,
            self.breakpoints,
        )
        parts = (
            self.launches,
            self.numbers,
            self.keeping,
            self.writes,
            editing,
            visits,
            table,
            self.breakpoints,
        )
        self.launches.hooks.append(hook := GoingBack(execution, *parts, self.grid, self.editor))
        return hook

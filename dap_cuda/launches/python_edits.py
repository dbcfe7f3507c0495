"""Gives a kernel of Triton's or Numba's the edits that have been saved, if they compile."""

import os
from dataclasses import dataclass

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.cuda.names import plain_name
from dap_cuda.debuginfo.places import Places
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit import trials
from dap_cuda.jit.edits import Edits
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.trials import Description


@dataclass
class PythonEdits:
    gdb: Gdb
    kernels: Kernels
    places: Places
    edits: Edits
    breakpoints: LogicalBreakpoints

    async def description_of(self, name: str) -> Description | None:
        """Of the kernel that the agent has launched last, if it has this name."""
        if not (agent := self.kernels.agent):
            return None
        data = await self.gdb.read_host_memory(agent.description_at, 4)
        found = trials.read_description(agent, int.from_bytes(data, "little"))
        return found if found and plain_name(found.symbol) == name else None

    async def apply(self, kernel: Description, paths: list[str]) -> tuple[str, int]:
        """Returns the place of its first statement. If this raises, nothing has changed."""
        old_texts = {each: self.kernels.index.snapshots.latest(each).text for each in paths}
        async with self.edits.applying(paths), self.breakpoints.following_edits(old_texts):
            outcome = await trials.try_out(kernel, self.kernels.edited_files())
            copy = self.kernels.copy_at(outcome.file)
            path = copy.source.path if copy else outcome.file
            if outcome.refusal:
                raise UserError(
                    f"{kernel.name} cannot be run again, as {outcome.refusal}. Restart the "
                    "program, or undo the edit."
                )
            if outcome.error:
                said = self.places.say_error(path, outcome.line, f"error: {outcome.error}")
                raise UserError(f"The edited kernel does not compile. {said}")
        return os.path.realpath(path), outcome.line

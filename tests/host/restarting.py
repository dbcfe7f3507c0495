"""An adapter whose Restart Frame needs no GPU thread. It takes in the edits, and stays stopped."""

import sys

from dap_cuda.__main__ import run
from dap_cuda.control.going_back import GoingBack
from dap_cuda.launches.python_edits import PythonEdits


async def restart(self, thread):
    editing, shim = self.editing, self.launches.shim
    edits = PythonEdits(shim.gdb, editing.kernels, editing.places, editing.edits, self.breakpoints)
    kernel = await edits.description_of((await shim.launch()).kernel.name)
    path, line = await edits.apply(kernel, editing.edits.unapplied(kernel.paths))
    self.editor.say(f"It starts at {path}:{line}.")
    await shim.run_again(True)


GoingBack.restart = restart
sys.exit(run())

"""Builds the parts that `record:` logpoints need."""

from pathlib import Path

from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.cuda.memory import Memory
from dap_cuda.launches.recorded import Recorded
from dap_cuda.launches.recording import Recording
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.session.launching import Launching


def recorded_in(
    launching: Launching,
    config: LaunchConfig | AttachConfig,
    table: BreakpointTable,
    memory: Memory,
) -> Recorded:
    launching.builds.logpoints_in = table.logpoints_in
    recording = Recording(
        shim=launching.shim,
        placement=launching.placement,
        breakpoints=launching.breakpoints,
        kernels=launching.kernels,
        builds=launching.builds,
        memory=memory,
        editor=launching.editor,
        file=launching.folder / "rows",
    )
    # A worker calls a socket in the run folder of its job.
    parent = config.parent if isinstance(config, AttachConfig) else ""
    job = (Path(parent).parent if parent else launching.folder).name
    recorded = Recorded(
        recording, launching.target, launching.grid, launching.editor, config.record_to, job
    )
    launching.launches.hooks += recording, recorded
    return recorded

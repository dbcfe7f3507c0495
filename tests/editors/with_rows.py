"""Runs the adapter with rows for the sample dump, as if its launch had recorded them."""

import sys

from dap_cuda import demo
from dap_cuda.__main__ import run
from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.launches.recorded import Recorded

SPEC = BreakpointSpec(str(demo.SCRIPT), 1, condition="1", log_message="record: lane")


async def catch_up(self):
    if not self.store.parts:
        for thread in range(64):
            self.store.add(SPEC, GpuKey(0, (1, 0, 0), (thread, 0, 0)), 1, [("int32", thread % 32)])
    self.store.note_running([0])


if __name__ == "__main__":
    Recorded.catch_up = catch_up
    sys.exit(run())

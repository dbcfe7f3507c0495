"""The program of a replay, which runs one launch. `captures/planning.py` gives its plan."""

from __future__ import annotations

import json
import sys
from typing import Any

from ..libraries import pools
from ..replay_format import CANNOT_REPLAY, KERNEL_FAILED
from . import arrays, launching, loading, placing
from .calls import CannotReplay, DriverError, start_cuda


def main(plan_path: str) -> int:
    with open(plan_path) as file:
        plan = json.load(file)
    try:
        return _replay(plan)
    except (CannotReplay, OSError) as error:
        print(f"dap-cuda: {error}", file=sys.stderr)
        return CANNOT_REPLAY


def _replay(plan: dict[str, Any]) -> int:
    capture = plan["capture"]
    saved = [arrays.Array(file, each) for file, each in zip(plan["files"], capture["arrays"])]
    allocated = [each for each in saved if not each.is_variable]
    placing.fence_off(allocated)
    architecture = start_cuda()
    placing.map_memory(allocated)
    pools.use_given([(e.address, e.address + e.size, e.address + e.room) for e in allocated])
    module, function = loading.load(plan, architecture)
    present = [each for each in saved if not each.is_variable or each.find_in(module)]
    for each in present:
        each.upload()
    values = [placing.relocated(each, present) for each in capture["arguments"]]
    try:
        launching.launch(capture, function, values)
    except DriverError as error:
        print(f"dap-cuda: {capture['name']} failed with {error.name}.", file=sys.stderr)
        return KERNEL_FAILED
    arrays.report(capture["name"], present, plan["results_to"])
    return 0

"""Chooses the few GPU threads, out of perhaps a million, that the editor lists."""

from collections.abc import Sequence
from itertools import chain

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.faults import ASSERT
from dap_cuda.protocol.cuda import GpuThread


def choose_window(
    focus: GpuKey, block: Sequence[GpuThread], visited: Sequence[GpuThread], limit: int
) -> list[GpuThread]:
    """The focus, culprits, a thread for each other place in its block, `visited`, then its warp."""
    focused = next((row for row in block if row.thread == focus.thread), None)
    if focused is None:
        return list(visited[:limit])
    places = {_place(focused): focused}
    for row in block:
        places.setdefault(_place(row), row)
    warp = (row for row in block if row.warp == focused.warp)
    culprits = (row for row in block if row.faulted)
    ordered = chain([focused], culprits, places.values(), visited, warp)
    chosen = {GpuKey.of(row): row for row in ordered}
    return list(chosen.values())[:limit]


def thread_state(row: GpuThread) -> str:
    if row.faulted:
        return "faulted"
    if row.exception:
        return "assert failed" if row.exception == ASSERT else "warp faulted"
    return row.state


def _place(row: GpuThread) -> tuple[str, int | None, bool]:
    return row.path or row.pc, row.line, row.exception is not None

"""A page of the resident threads, at a cost that follows the page and not the grid."""

import msgspec

from dap_cuda.cuda.grid import Grid
from dap_cuda.protocol.cuda import Coordinates, GpuThread


async def thread_page(
    grid: Grid, where: Coordinates, start: int, count: int
) -> tuple[list[GpuThread], int]:
    """Returns the page and the total."""
    sizes = await grid.block_sizes(where)
    page: list[GpuThread] = []
    seen = 0
    for kernel, block in sorted(sizes, key=lambda each: (each[0], each[1][::-1])):
        size = sizes[kernel, block]
        if seen + size > start and len(page) < count:
            in_block = msgspec.structs.replace(where, kernel=kernel, block=list(block))
            rows = sorted(await grid.threads(in_block), key=lambda row: row.thread[::-1])
            page += rows[max(start - seen, 0) :][: count - len(page)]
        seen += size
    return page, seen

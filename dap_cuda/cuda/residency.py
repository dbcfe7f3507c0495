"""Turning the coordinates that a user gives into a thread, or into what is resident instead."""

import msgspec

from dap_cuda.cuda.coordinates import LOGICAL, PHYSICAL, given, linear, pad, short, summarise
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid, resident_lanes
from dap_cuda.errors import UserError
from dap_cuda.protocol.cuda import Coordinates, Dim3, Focus, Kernel

NO_KERNEL = "No kernel is on the GPU at this stop. Stop at a breakpoint inside one first."


async def resolve(selector: Selector, grid: Grid, wanted: Coordinates, base: Focus | None) -> Focus:
    """Parts that `wanted` leaves out stay as they are in `base`."""
    is_physical = bool(given(wanted, PHYSICAL))
    if is_physical and given(wanted, LOGICAL):
        raise UserError("Give either kernel, block and thread, or device, sm, warp and lane.")
    kernels = await grid.kernels()
    if not kernels:
        raise UserError(NO_KERNEL)
    if base is None or wanted.kernel not in (None, base.kernel):
        number = kernels[0].kernel if wanted.kernel is None else wanted.kernel
        base = await selector.find(Coordinates(kernel=number))
        if base is None:
            names = ", ".join(f"{each.kernel} ({each.name})" for each in kernels)
            raise UserError(f"Kernel {number} has no resident thread. Kernels: {names}.")
    parts = PHYSICAL if is_physical else LOGICAL
    kept = msgspec.to_builtins(base)
    kept |= {part: getattr(wanted, part) for part in given(wanted)}
    full = msgspec.convert({part: kept[part] for part in parts}, Coordinates)
    if focus := await selector.find(full):
        return focus
    if is_physical:
        raise UserError(await _explain_physical(grid, full))
    kernel = next(each for each in kernels if each.kernel == full.kernel)
    raise UserError(await _explain_logical(grid, kernel, full))


async def _explain_logical(grid: Grid, kernel: Kernel, wanted: Coordinates) -> str:
    block, thread = pad(wanted.block or []), pad(wanted.thread or [])
    blocks = [each.block for each in await grid.blocks(Coordinates(kernel=kernel.kernel))]
    if block not in blocks:
        why = _outside("grid", block, kernel.grid_dim) or "it has finished, or has not started"
        resident = _runs(blocks, kernel.grid_dim)
        return f"Block {short(block)} is not resident: {why}. Resident blocks: {resident}."
    rows = await grid.threads(Coordinates(kernel=kernel.kernel, block=list(block)))
    why = _outside("block", thread, kernel.block_dim) or "it has finished"
    resident = _runs([row.thread for row in rows], kernel.block_dim)
    return (
        f"Thread {short(thread)} of block {short(block)} is not resident: {why}. "
        f"Resident threads of that block: {resident}."
    )


async def _explain_physical(grid: Grid, wanted: Coordinates) -> str:
    blocks = await grid.blocks()
    if wanted.device not in {each.device for each in blocks}:
        return _absent("device", wanted.device, [each.device for each in blocks])
    sms = [each.sm for each in blocks if each.device == wanted.device]
    if wanted.sm not in sms:
        return _absent("SM", wanted.sm, sms)
    warps = await grid.warps(Coordinates(device=wanted.device, sm=wanted.sm))
    warp = next((each for each in warps if each.warp == wanted.warp), None)
    if warp is None:
        return _absent("warp", wanted.warp, [each.warp for each in warps])
    mask = resident_lanes(warp)
    return _absent("lane", wanted.lane, [n for n in range(mask.bit_length()) if mask >> n & 1])


def _absent(part: str, number: int | None, resident: list[int]) -> str:
    runs = summarise((each, str(each)) for each in resident)
    return f"No thread is resident on {part} {number}. Resident {part}s: {runs}."


def _outside(name: str, index: Dim3, extent: Dim3) -> str:
    if all(value < size for value, size in zip(index, extent, strict=True)):
        return ""
    return f"the {name} is only {' x '.join(map(str, extent))}"


def _runs(indices: list[Dim3], extent: Dim3) -> str:
    return summarise((linear(index, extent), short(index, extent)) for index in indices)

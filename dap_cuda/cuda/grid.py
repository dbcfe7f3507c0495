"""Questions about what is resident on the GPU, answered from cuda-gdb's tables."""

from collections import Counter

import msgspec

from dap_cuda.cuda.coordinates import GpuKey, given, to_mi
from dap_cuda.cuda.faults import ASSERT
from dap_cuda.cuda.names import readable
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import parse_dim3
from dap_cuda.protocol.cuda import (
    Block,
    Context,
    Coordinates,
    Device,
    Dim3,
    GpuThread,
    Kernel,
    Sm,
    Warp,
)
from dap_cuda.sources.compiled_lines import statement_line

Row = dict[str, str]
EVERYTHING = Coordinates()
WARP_SIZE = 32
# The warps of more blocks than this come sooner in one table of all.
_FEW_BLOCKS = 32


class Grid:
    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        # Set while stopped at the entry of a failed assert, before the GPU has raised it.
        self.assert_entry: int | None = None
        # The threads that are known to have caused the fault of this stop, with its name.
        self.culprits: dict[GpuKey, str] = {}

    async def devices(self, where: Coordinates = EVERYTHING) -> list[Device]:
        return [
            Device(
                device=int(row["device"]),
                name=row.get("name", ""),
                architecture=row["sm_type"],
                pci_bus=row.get("pci_bus", ""),
                sms=int(row["num_sms"]),
                warps_per_sm=int(row["num_warps"]),
                lanes_per_warp=int(row["num_lanes"]),
            )
            for row in await self._table("devices", where)
        ]

    async def contexts(self, where: Coordinates = EVERYTHING) -> list[Context]:
        rows = await self._table("contexts", where)
        return [Context(row["context"], int(row["device"]), row["state"]) for row in rows]

    async def kernels(self, where: Coordinates = EVERYTHING) -> list[Kernel]:
        # cuda-gdb lists all kernels of a device if one of them passes the filter.
        kernels = [_kernel(row) for row in await self._table("kernels", where)]
        if len(kernels) > 1 and given(where, ("block", "thread", "sm", "warp", "lane")):
            return [each for each in kernels if await self._passes(each, where)]
        return [each for each in kernels if where.kernel in (None, each.kernel)]

    async def _passes(self, kernel: Kernel, where: Coordinates) -> bool:
        own = msgspec.structs.replace(where, kernel=kernel.kernel)
        return where.kernel in (None, kernel.kernel) and bool(await self.block_sizes(own))

    async def launch_trace(self, kernel: int) -> list[Kernel]:
        """The kernel and its ancestors. Versions with no such command know of no ancestors."""
        where = Coordinates(kernel=kernel)
        known = await self._gdb.send("-info-gdb-mi-command cuda-info-launch-trace")
        if known.results["command"]["exists"] != "true":
            return await self.kernels(where)
        return [_kernel(row) for row in await self._table("launch-trace", where)]

    async def blocks(self, where: Coordinates = EVERYTHING) -> list[Block]:
        return [
            Block(
                kernel=int(row["kernel"]),
                block=parse_dim3(row["blockIdx"]),
                device=int(row["device"]),
                sm=int(row["sm"]),
                state=row["state"],
            )
            for row in await self._in_each_kernel("blocks", where)
        ]

    async def sms(self, where: Coordinates = EVERYTHING) -> list[Sm]:
        found = []
        for device in sorted({block.device for block in await self.blocks(where)}):
            rows = await self._table("sms", _on_device(where, device))
            found += [Sm(device, int(row["sm"]), row["active_warps_mask"]) for row in rows]
        return found

    async def warps(self, where: Coordinates = EVERYTHING) -> list[Warp]:
        return await self._warps(await self.blocks(where), where)

    async def warps_of(self, blocks: list[Block]) -> list[Warp]:
        if len(blocks) > _FEW_BLOCKS:
            return await self._warps(blocks, EVERYTHING)
        found = []
        for block in blocks:
            found += await self._warps([block], Coordinates(block.kernel, list(block.block)))
        return found

    async def _warps(self, blocks: list[Block], where: Coordinates) -> list[Warp]:
        # Warp rows omit their SM, and with no filter they cover only the focused one.
        by_index = {(each.kernel, each.block): each for each in blocks}
        found = []
        for device in sorted({block.device for block in blocks}):
            for row in await self._table("warps", _on_device(where, device)):
                if "(" not in row["blockIdx"] or "(" not in row["threadIdx"]:
                    continue
                if block := by_index.get((int(row["kernel"]), parse_dim3(row["blockIdx"]))):
                    found.append(_warp(row, block))
        return found

    async def lanes_by_pc(self, warps: list[Warp]) -> list[dict[int, int]]:
        """For each warp, the mask of the lanes that stand at each address."""
        split = [each for each in warps if int(each.diverged_lanes_mask, 16)]
        places = (Coordinates(device=each.device, sm=each.sm, warp=each.warp) for each in split)
        replies = iter(await self._gdb.send_all(f"-cuda-info-lanes {to_mi(e)}" for e in places))
        found = []
        for warp in warps:
            masks: Counter[int] = Counter()
            if int(warp.diverged_lanes_mask, 16):
                for row in next(replies).record.table():
                    if resident_lanes(warp) & (bit := 1 << int(row["lane"])):
                        masks[int(row["physical_pc"], 16)] |= bit
            found.append(dict(masks) or {int(warp.pc, 16): resident_lanes(warp)})
        return found

    async def threads(self, where: Coordinates) -> list[GpuThread]:
        """The threads of one block that match. `path` is the name in the debug information."""
        assert given(where, ("kernel", "block")) == ["kernel", "block"]
        tables = await self._gdb.send_all(
            f"-cuda-info-{name} {to_mi(where)}" for name in ("threads", "lanes")
        )
        threads, lanes = ([] if each.error else each.record.table() for each in tables)
        lane_of = {row["threadIdx"]: row for row in lanes}
        for row in threads:
            if int(row["virtual_pc"], 16) == self.assert_entry:
                lane_of.setdefault(row["threadIdx"], {})["exception"] = ASSERT
        found = [_thread(row, lane_of.get(row["threadIdx"], {})) for row in threads]
        for each in found if self.culprits else ():
            if exception := self.culprits.get(GpuKey.of(each)):
                each.exception, each.faulted = exception, True
        return found

    async def block_sizes(self, where: Coordinates) -> Counter[tuple[int, Dim3]]:
        """How many threads match in each kernel and block, at a cost of a row for each warp."""
        if where.thread is not None or where.lane is not None:
            rows = await self._in_each_kernel("threads", where)
            return Counter((int(row["kernel"]), parse_dim3(row["blockIdx"])) for row in rows)
        sizes: Counter[tuple[int, Dim3]] = Counter()
        for warp in await self.warps(where):
            sizes[warp.kernel, warp.block] += resident_lanes(warp).bit_count()
        return sizes

    async def thread(self, key: GpuKey) -> GpuThread | None:
        return next(iter(await self.threads(key.coordinates)), None)

    async def _in_each_kernel(self, name: str, where: Coordinates) -> list[Row]:
        """With no filter cuda-gdb lists only the focused kernel, and on the host nothing."""
        if where.kernel is not None:
            return await self._table(name, where)
        rows = []
        for kernel in await self.kernels():
            rows += await self._table(name, msgspec.structs.replace(where, kernel=kernel.kernel))
        return rows

    async def _table(self, name: str, where: Coordinates) -> list[Row]:
        if name not in ("threads", "warps", "sms"):
            # These tables come back empty for any thread but the first.
            where = msgspec.structs.replace(where, thread=None)
        reply = await self._gdb.send(f"-cuda-info-{name} {to_mi(where)}")
        return reply.record.table() if reply.record.text else []


def resident_lanes(warp: Warp) -> int:
    return int(warp.active_lanes_mask, 16) | int(warp.diverged_lanes_mask, 16)


def _on_device(where: Coordinates, device: int) -> Coordinates:
    return msgspec.structs.replace(where, device=device)


def _kernel(row: Row) -> Kernel:
    # Over MI the invocation is garbled: `saxpy(,args=[{name="n",...`.
    name = row["invocation"].split("(,args=")[0].removesuffix("()")
    return Kernel(
        kernel=int(row["kernel"]),
        name=readable(name) or "kernel",
        device=int(row["device"]),
        grid=int(row["grid"]),
        status=row["status"].lower(),
        grid_dim=parse_dim3(row["gridDim"]),
        block_dim=parse_dim3(row["blockDim"]),
    )


def _warp(row: Row, block: Block) -> Warp:
    return Warp(
        device=block.device,
        sm=block.sm,
        warp=int(row["warp"]),
        kernel=block.kernel,
        block=block.block,
        first_active_thread=parse_dim3(row["threadIdx"]),
        active_lanes_mask=row["active_lanes_mask"],
        diverged_lanes_mask=row["divergent_lanes_mask"],
        pc=row["active_physical_pc"],
    )


def _thread(row: Row, lane: Row) -> GpuThread:
    line = statement_line(int(row["line"])) if row.get("line", "").isdigit() else 0
    is_diverged = lane.get("state") == "divergent"
    # Every lane of a faulted warp carries the exception, even those that were elsewhere.
    exception = "None" if is_diverged else lane.get("exception", "None")
    return GpuThread(
        kernel=int(row["kernel"]),
        block=parse_dim3(row["blockIdx"]),
        thread=parse_dim3(row["threadIdx"]),
        device=int(row["device"]),
        sm=int(row["sm"]),
        warp=int(row["warp"]),
        lane=int(row["lane"]),
        state="diverged" if is_diverged else "active",
        pc=row["virtual_pc"],
        path=row["filename"] if line else None,
        line=line or None,
        exception=None if exception in ("None", "n/a") else exception,
    )

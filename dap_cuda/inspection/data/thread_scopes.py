"""The scopes that are about a thread and not a frame: CUDA and Registers."""

from collections.abc import Callable
from dataclasses import dataclass

from dap_cuda.cuda import registers
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey, full
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.window import thread_state
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.inspection.data.rows import READ_ONLY, read_only
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.protocol.dap import Variable

# Rows of the CUDA scope that move the focus when they are set.
FOCUS_ROWS = {
    "blockIdx": "block",
    "threadIdx": "thread",
    "sm": "sm",
    "warp": "warp",
    "lane": "lane",
}

# cuda-gdb crashes at an attempt.
FIXED_PC = "A GPU thread's $pc cannot be changed."


@dataclass(frozen=True)
class CudaScope:
    thread: GpuKey

    async def rows(self, grid: Grid) -> list[Variable]:
        row = await grid.thread(self.thread)
        kernels = await grid.kernels(Coordinates(kernel=self.thread.kernel))
        if row is None or not kernels:
            raise ThreadGone(f"GPU {self.thread.describe()} has finished.")
        rows = {
            "kernel": kernels[0].name,
            "blockIdx": full(row.block),
            "threadIdx": full(row.thread),
            "gridDim": full(kernels[0].grid_dim),
            "blockDim": full(kernels[0].block_dim),
            "state": thread_state(row),
            **{part: str(getattr(row, part)) for part in ("device", "sm", "warp", "lane")},
        }
        return [
            Variable(name, text, 0, presentation_hint=None if name in FOCUS_ROWS else READ_ONLY)
            for name, text in rows.items()
        ]


@dataclass(frozen=True)
class RegisterScope:
    """With `names`, one group of a GPU thread's."""

    thread: ThreadKey
    names: tuple[str, ...] = ()

    async def rows(
        self, selector: Selector, keep: Callable[["RegisterScope"], int]
    ) -> list[Variable]:
        async with selector.at(self.thread) as gdb:
            held = await registers.values(gdb)
            is_flat = self.names or not isinstance(self.thread, GpuKey)
            groups = {"": list(self.names or held)} if is_flat else await registers.gpu_groups(gdb)
        rows = [Variable(name, held[name], 0) for name in groups.pop("", [])]
        for row in rows:
            if row.name in ("pc", "errorpc", "rip"):
                row.memory_reference, row.presentation_hint = row.value, READ_ONLY
        for group, names in groups.items():
            rows.append(read_only(group, f"{len(names)} in use"))
            rows[-1].variables_reference = keep(RegisterScope(self.thread, tuple(names)))
        return rows

    async def assign(self, selector: Selector, name: str, new: str) -> str:
        async with selector.at(self.thread) as gdb:
            if name not in await registers.values(gdb):
                raise UserError(f"There is no register named '{name}' here.")
            if isinstance(self.thread, GpuKey) and name in ("pc", "errorpc"):
                raise UserError(FIXED_PC)
            if has_effects(new):
                raise UserError("A register's new value cannot assign or call.")
            await gdb.evaluate(f"${name} = ({new})")
            return (await registers.values(gdb))[name]

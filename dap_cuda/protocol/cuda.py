"""The types of the cuda/* requests. `schemas/` is generated from them."""

from typing import Annotated, Literal

from msgspec import Meta

from dap_cuda.protocol.base import Struct

MAX_PAGE = 10_000

Dim3 = tuple[int, int, int]
Index = Annotated[int, Meta(ge=0, lt=2**31)]
PartialDim3 = Annotated[
    list[Index],
    Meta(min_length=1, max_length=3, description="[x, y, z]; missing trailing dimensions are 0."),
]
LaneState = Literal["active", "diverged"]


class Coordinates(Struct):
    """Logical (kernel, block, thread) or physical (device, sm, warp, lane) coordinates."""

    kernel: Index | None = None
    block: PartialDim3 | None = None
    thread: PartialDim3 | None = None
    device: Index | None = None
    sm: Index | None = None
    warp: Index | None = None
    lane: Index | None = None


class ListArguments(Coordinates):
    """A filter, and the page of the matching rows to return."""

    start: Index = 0
    count: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 1024


class Focus(Struct):
    """One GPU thread in both forms of coordinates."""

    kernel: int
    grid: int
    block: Dim3
    thread: Dim3
    device: int
    sm: int
    warp: int
    lane: int


class FocusBody(Struct):
    """The focused thread. `focus` is null while a host thread has it."""

    focus: Focus | None
    thread_id: int


class Device(Struct):
    device: int
    name: str
    architecture: str
    pci_bus: str
    sms: int
    warps_per_sm: int
    lanes_per_warp: int


class Context(Struct):
    context: str
    device: int
    state: str


class Sm(Struct):
    device: int
    sm: int
    active_warps_mask: str


class Warp(Struct):
    device: int
    sm: int
    warp: int
    kernel: int
    block: Dim3
    first_active_thread: Dim3
    active_lanes_mask: str
    diverged_lanes_mask: str
    pc: str


class Kernel(Struct):
    kernel: int
    name: str
    device: int
    grid: int
    status: str
    grid_dim: Dim3
    block_dim: Dim3


class Block(Struct):
    kernel: int
    block: Dim3
    device: int
    sm: int
    state: str


class GpuThread(Struct):
    """A resident thread. `path` and `line` are absent where its code has no source file."""

    kernel: int
    block: Dim3
    thread: Dim3
    device: int
    sm: int
    warp: int
    lane: int
    state: LaneState
    pc: str
    path: str | None = None
    line: int | None = None
    exception: (
        Annotated[str, Meta(description="Set on the active lanes of a faulted warp.")] | None
    ) = None
    faulted: Annotated[bool, Meta(description="Known to have made the bad access.")] = False


# Request name (after "cuda/"), which is also the key of the list in the body, to row type.
LIST_ROWS: dict[str, type[Struct]] = {
    "devices": Device,
    "contexts": Context,
    "sms": Sm,
    "warps": Warp,
    "lanes": GpuThread,
    "kernels": Kernel,
    "launchTrace": Kernel,
    "blocks": Block,
    "threads": GpuThread,
}


AcrossScope = Literal["warp", "block"]
Mark = Literal["nan", "inf", "outlier"]


class AcrossArguments(Struct):
    """With no `frameId`, the top frame of the focused thread."""

    expression: str
    scope: AcrossScope = "warp"
    frame_id: int | None = None


class LaneValue(Struct):
    """One thread's answer. It has either `value` or `error`."""

    block: Dim3
    thread: Dim3
    lane: int
    state: Literal["active", "diverged", "exited"]
    value: str | None = None
    error: str | None = None
    mark: Annotated[Mark, Meta(description="Why the value stands out.")] | None = None


class AcrossBody(Struct):
    """`values` are in thread order, and `summary` has them all in one line."""

    values: list[LaneValue]
    summary: str


Count = Annotated[int, Meta(ge=0, lt=2**48)]
Counts = Annotated[list[Count], Meta(min_length=1, max_length=16)]


class ReadArrayArguments(Struct):
    """`start` counts elements in C's order, or is the index of a window's corner."""

    expression: str
    frame_id: int | None = None
    shape: Counts | None = None
    start: Count | Counts = 0


class ArrayBody(Struct):
    """`dtype` is NumPy's name, or that of ml_dtypes. `data` is in C's order, little-endian."""

    dtype: str
    shape: list[int]
    data: bytes


class DumpArguments(Struct):
    """A folder that is not empty gets a new one inside it."""

    folder: str


class DumpBody(Struct):
    """The `path` of the dump. Its kernels' sources are beside it."""

    path: str


class NsightDim3(Struct):
    """A missing dimension stays as it is."""

    x: Index | None = None
    y: Index | None = None
    z: Index | None = None


class NsightFocus(Struct):
    block_idx: NsightDim3 | None = None
    thread_idx: NsightDim3 | None = None
    sm: Index | None = None
    warp: Index | None = None
    lane: Index | None = None


class ChangeCudaFocusArguments(Struct):
    """The focus request of Nsight Visual Studio Code Edition."""

    focus: NsightFocus | None = None

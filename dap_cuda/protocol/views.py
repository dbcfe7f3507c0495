"""The types of the cuda/* requests that give an editor's views ready to draw."""

from typing import Annotated, Literal

from msgspec import Meta

from dap_cuda.protocol.base import Struct
from dap_cuda.protocol.cuda import Coordinates, Counts, Dim3, Focus, Kernel
from dap_cuda.protocol.dap import Source

MapState = Literal[
    "active", "diverged", "breakpoint", "faulted", "warpFaulted", "finding", "exited"
]


class ThreadChoice(Struct):
    """With no `threadId`, the focused thread."""

    thread_id: int | None = None


class LocateBody(Struct):
    """A host thread has a null `focus`, and none of the other facts."""

    thread_id: int
    focus: Focus | None
    kernel: Kernel | None = None
    label: Annotated[str, Meta(description="Such as `block 3 thread 7`.")] | None = None
    condition: Annotated[str, Meta(description="Holds in this thread alone.")] | None = None


class MapLane(Struct):
    """`place` is an index into the map's places. A thread that has exited has none."""

    thread: Dim3
    label: str
    state: MapState
    place: int | None = None


class MapPlace(Struct):
    """A line at which `count` threads stand. `threads` names them, and `first` is one of them."""

    function: str
    count: int
    threads: str
    first: Dim3
    source: Source | None = None
    line: int | None = None


class BlockMap(Struct):
    """`warps` and their lanes are in thread order, and `places` in that of the source."""

    kernel: Kernel
    block: Dim3
    label: str
    warps: list[list[MapLane]]
    places: list[MapPlace]


class BlockMapBody(Struct):
    """`map` is null if no kernel is on the GPU."""

    map: BlockMap | None


class ArrayViewArguments(Struct):
    """`slice` is like NumPy's, as in `3, 0:64, :`. Axes left out are shown if they fit."""

    expression: str
    frame_id: int | None = None
    shape: Counts | None = None
    slice: str = ""
    reference: Annotated[
        str, Meta(description="An expression or a `.npy` file to compare with.")
    ] = ""


class ArrayViewBody(Struct):
    """The `window` at `start` in an array of `shape`. At most two of its extents are over 1."""

    dtype: str
    shape: list[int]
    start: list[int]
    window: list[int]
    slice: str
    texts: Annotated[list[str], Meta(description="The window's values, in C's order.")]
    numbers: Annotated[
        list[float | None], Meta(description="To draw: null if not finite, a complex magnitude.")
    ]
    summary: str
    is_length_guessed: Annotated[bool, Meta(description="A pointer came with no shape.")] = False
    is_difference: Annotated[
        bool, Meta(description="`numbers` are distances from the reference, or 0 for a match.")
    ] = False


class FrameChoice(Struct):
    """With no `frameId`, the top frame of the focused thread."""

    frame_id: int | None = None


class InlineValue(Struct):
    line: int
    name: str
    value: str


class InlineValuesBody(Struct):
    """The lines are those of the frame's `source`."""

    values: list[InlineValue]
    source: Source | None = None


class CompiledLinesArguments(FrameChoice):
    """A line of a kernel string. With none, that of the frame."""

    path: str = ""
    line: int = 0


class CompiledLine(Struct):
    source: Source
    line: int
    label: Annotated[str, Meta(description="Tells the texts made from one string apart.")]


class CompiledLinesBody(Struct):
    lines: list[CompiledLine]


class Span(Struct):
    """The indices from `low` to `high` on each axis, both included."""

    low: Dim3
    high: Dim3


class RecordingArguments(Struct):
    """By default, the newest launch of the first logpoint that has rows, and its whole grid."""

    logpoint: int | None = None
    expression: str = ""
    launch: int | None = None
    statistic: Literal["mean", "min", "max"] = "mean"
    blocks: Span | None = None
    threads: Span | None = None


class RecordedThread(Struct):
    """For Triton, the program that an element is in."""

    label: str
    focus: Coordinates
    condition: Annotated[str, Meta(description="Holds in this thread alone.")]


class RecordCell(Struct):
    """It is either one `thread`, or the `blocks` and `threads` to ask for next."""

    position: Annotated[int, Meta(description="Counts along the rows of the map.")]
    text: str
    number: Annotated[float | None, Meta(description="The statistic of its finite values.")]
    has_non_finite: bool
    blocks: Span | None = None
    threads: Span | None = None
    thread: RecordedThread | None = None


class RecordMap(Struct):
    """A place with no cell has recorded nothing."""

    logpoint: int
    expression: str
    launch: int
    launches: Annotated[list[int], Meta(description="Those near it that have rows.")]
    is_on_gpu: Annotated[bool, Meta(description="Whether that launch has yet to end.")]
    source: Source
    line: int
    title: str
    summary: str
    columns: int
    rows: int
    cells: list[RecordCell]


class RecordedLogpoint(Struct):
    id: int
    label: str
    expressions: list[str]


class RecordingBody(Struct):
    """`logpoints` are those that have rows."""

    logpoints: list[RecordedLogpoint]
    map: RecordMap

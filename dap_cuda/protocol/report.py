"""What the headless commands print with --json. `schemas/report.json` is generated from it."""

import json
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from dap_cuda.protocol.cuda import Focus

VERSION = 1
# The `check` of a hang, which needs no switch.
HANG = "hang"
Outcome = Literal["exited", "faulted", "timeout", "interrupted", "detached", "dump", "error"]


class Part(msgspec.Struct, rename="camel"):
    """Every field is always present."""


class Frame(Part):
    """`path` and `line` are null where there is no source."""

    name: str
    path: str | None
    line: int | None


class SourceLine(Part):
    line: int
    text: str


class Printed(Part):
    """One --print. It has either `value` or `error`."""

    expression: str
    value: str | None
    error: str | None


class Crowd(Part):
    """Threads, or warps, that stand at one line."""

    path: str | None
    line: int | None
    count: int
    which: Annotated[str, Meta(description="Their indices, or one example, for people.")]


class HostThread(Part):
    name: str
    frame: Frame | None


class OtherThreads(Part):
    block: Annotated[list[Crowd], Meta(description="The threads of the focused block.")]
    grid: Annotated[list[Crowd], Meta(description="The kernel's warps that are on the GPU.")]
    host: list[HostThread]


class Related(msgspec.Struct, frozen=True, omit_defaults=True):
    """Another place that has a part in a fault."""

    role: Literal["allocated", "freed", "recorded", "made", "read", "write", "waits", "awaited"]
    path: str
    line: int
    focus: Annotated[Focus | None, Meta(description="A thread that is there.")] = None


class Buffer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The array that an access was meant for."""

    bytes: int
    offset: Annotated[int, Meta(description="Of the access, in bytes. It may be negative.")]
    freed: bool
    name: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None


class Launch(Part):
    """`path` and `line` are those of the user's Python, where they are known."""

    kernel: str
    path: str | None
    line: int | None
    count: Annotated[int, Meta(description="Of such launches in a row.")]


class Stop(Part):
    reason: Annotated[str, Meta(description="DAP's word: breakpoint, exception, pause, ...")]
    title: str
    detail: str
    is_fault: bool
    pid: int | None
    rank: Annotated[int | None, Meta(description="Set in a worker process that has one.")]
    thread: str
    focus: Annotated[Focus | None, Meta(description="Null in a host thread.")]
    frames: list[Frame]
    source_frame: Annotated[
        int, Meta(description="The first of `frames` that has a source, or else 0.")
    ]
    source: list[SourceLine]
    locals: dict[str, str]
    prints: list[Printed]
    other_threads: OtherThreads
    python_stack: list[Frame]
    dump: Annotated[str | None, Meta(description="The core dump that --dump wrote.")] = None
    place: Annotated[
        Frame | None,
        Meta(description="The user's innermost frame, which source, locals and prints are of."),
    ] = None
    more: Annotated[str, Meta(description="What `detail` leaves out, to stay short.")] = ""
    related: list[Related] = []
    check: Annotated[str | None, Meta(description="The check that found it, or hang.")] = None
    buffer: Buffer | None = None
    launches: Annotated[
        list[Launch], Meta(description="Under `watch`, the last launches, the latest first.")
    ] = []


class Group(Part):
    """Ranks that have the same stack."""

    ranks: list[int]
    frames: Annotated[list[Frame], Meta(description="From the innermost frame of the user's.")]
    collective: Annotated[str | None, Meta(description="The one that they wait in.")]
    state: Annotated[str, Meta(description="How they failed, or why there are no frames.")]


class Report(Part):
    version: int
    outcome: Outcome
    stops: list[Stop]
    exit_code: Annotated[int | None, Meta(description="Null unless the program ended by itself.")]
    messages: Annotated[list[str], Meta(description="The debugger's remarks.")]
    error: Annotated[str | None, Meta(description="Why the tool could not do its job.")]
    captures: Annotated[list[str], Meta(description="The folders that --capture made.")] = []
    groups: Annotated[
        list[Group], Meta(description="From `watch` and `report`. The smallest is first.")
    ] = []
    failed_first: Annotated[
        list[int], Meta(description="The rank that failed first, or those that may have.")
    ] = []
    missing_ranks: Annotated[list[int], Meta(description="Those that left nothing.")] = []
    summary: Annotated[list[str], Meta(description="What the groups add up to, for people.")] = []


def as_json(report: Report) -> str:
    return json.dumps(msgspec.to_builtins(report), indent=2)


def is_failure(stop: Stop) -> bool:
    """A hang is none, as the program may yet go on."""
    return stop.is_fault and stop.check != HANG

"""Makes a report's stop from a process that is not being debugged."""

import asyncio
import contextlib
import os

from dap_cuda.cli.headless.gathering import Gatherer, lines_around
from dap_cuda.cli.headless.secrets import mask_stop
from dap_cuda.cli.watching.agent_files import frames_of
from dap_cuda.client.client import LOG_VARIABLE, Body, Client
from dap_cuda.errors import UserError
from dap_cuda.inspection.spy import read_stacks
from dap_cuda.jit.snapshots import read_source
from dap_cuda.protocol.report import Frame, OtherThreads, Stop
from dap_cuda.ranks.merging import is_users
from dap_cuda.targets.processes import link_of

_MOST_FRAMES = 100
_LONGEST_LINE = 500
_ANSWER_SECONDS = 60
_SPY_TRIES = 3


def empty_stop(title: str, is_fault: bool, detail: str = "") -> Stop:
    return Stop(
        reason="exception" if is_fault else "pause",
        title=title,
        detail=detail,
        is_fault=is_fault,
        pid=None,
        rank=None,
        thread="",
        focus=None,
        frames=[],
        source_frame=0,
        source=[],
        locals={},
        prints=[],
        other_threads=OtherThreads([], [], []),
        python_stack=[],
    )


def show_place(stop: Stop, place: Frame | None) -> None:
    if place is None or place.path is None or place.line is None:
        return
    stop.source = lines_around(read_source(place.path), place.line, _LONGEST_LINE)
    stop.place, stop.locals = place, {}


def add_python(stop: Stop, frames: list[Frame]) -> Stop:
    """Its place stays in a kernel of the user's."""
    stop.python_stack = frames[:_MOST_FRAMES]
    if not (stop.place and is_users(stop.place)):
        show_place(stop, next(filter(is_users, frames), None))
    mask_stop(stop)
    return stop


async def python_stack(pid: int) -> tuple[list[Frame], object]:
    """The main thread's, and a value that differs once a frame or a local has changed."""
    for _ in range(_SPY_TRIES - 1):
        # The program is not held, so a frame can change as it is read.
        with contextlib.suppress(UserError):
            return await _read_main_thread(pid)
        await asyncio.sleep(0.05)
    return await _read_main_thread(pid)


async def _read_main_thread(pid: int) -> tuple[list[Frame], object]:
    threads = await read_stacks(pid, None)
    main = [
        each for each in threads if pid == each.os_thread_id or each.thread_name == "MainThread"
    ]
    stacks = [
        frames_of([(e.name, e.filename, e.line) for e in each.frames], link_of(pid, "cwd"))
        for each in [*main, *threads[::-1]]
    ]
    # In a Ray actor, the user's code may be in another thread.
    own = [at for at, frames in enumerate(stacks) if any(map(is_users, frames))]
    at = next(iter(own), 0)
    return (stacks[at], [*main, *threads[::-1]][at].frames) if stacks else ([], None)


async def debugger_stop(config: Body) -> Stop:
    """Of a dump, or of a process that runs on afterwards."""
    async with Client(_ANSWER_SECONDS, os.environ) as client:
        await client.start(config | {"logFile": os.environ.get(LOG_VARIABLE, "")})
        stop = await Gatherer(client, await client.stopped()).stop([], None, None)
    mask_stop(stop)
    return stop

"""Times late conditions, data breakpoints, records and reruns. docs/speed.md has the method.

`python benchmarks/following.py [plain]` needs a GPU and CuPy, and for `plain` also nvcc.
"""

import asyncio
import contextlib
import shutil
import statistics
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from time import perf_counter as now

from grid_stop import line_of
from speed import RUNS, look, native, plain_to_stop, row, script

from dap_cuda.client.client import Client

MILLION = Path(__file__).resolve().with_name("million.py")
FIRST, STORE, BEFORE, AFTER = (line_of(MILLION, e) for e in ("first", "store", "before", "after"))
THREAD = 1024007
# From the adapter's start, and from the Python stop between the two launches.
Times = tuple[float, float]


@contextlib.asynccontextmanager
async def between_launches(path: Path = MILLION) -> AsyncIterator[tuple[Client, int]]:
    async with Client() as client:
        await client.start(script(path), {str(path): [BEFORE]})
        yield client, (await client.stopped())["threadId"]


async def go(client: Client, thread: int, line: int) -> tuple[int, dict[str, str]]:
    await client.request("continue", {"threadId": thread})
    thread = (await client.stopped())["threadId"]
    reached, values = await look(client, thread)
    assert reached == line, client.output("console", "important")
    return thread, values


async def to_breakpoint(condition: str) -> Times:
    began = now()
    async with between_launches() as (client, thread):
        resumed = now()
        await client.set_breakpoints(str(MILLION), {"line": STORE, "condition": condition})
        _, values = await go(client, thread, STORE)
        assert not condition or values["i"] == str(THREAD)
        return now() - began, now() - resumed


async def to_write() -> Times:
    began = now()
    async with between_launches() as (client, thread):
        resumed = now()
        info = await client.request("dataBreakpointInfo", {"name": f"y[{THREAD}]"})
        await client.request("setDataBreakpoints", {"breakpoints": [{"dataId": info["dataId"]}]})
        assert (await go(client, thread, STORE))[1]["i"] == str(THREAD)
        return now() - began, now() - resumed


async def over_launch(message: str) -> Times:
    async with between_launches() as (client, thread):
        began = now()
        logpoints = [{"line": STORE, "logMessage": message}] * bool(message)
        await client.set_breakpoints(str(MILLION), AFTER, *logpoints)
        await go(client, thread, AFTER)
        assert not message or "1,048,576" in client.output("console")
        return 0, now() - began


async def rerun() -> Times:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(MILLION, folder))
        async with between_launches(path) as (client, thread):
            await client.set_breakpoints(str(path), {"line": STORE, "condition": f"i == {THREAD}"})
            thread, _ = await go(client, thread, STORE)
            path.write_text(path.read_text().replace("* 2", "* 3"))
            top, began = (await client.frames(thread))[0], now()
            await client.request("restartFrame", {"frameId": top["id"]})
            thread = (await client.stopped())["threadId"]
            assert (await look(client, thread))[0] == FIRST
            took = now() - began
            assert float((await go(client, thread, STORE))[1]["v"]) == 3 * THREAD
            return 0, took


async def median(measure: Callable[..., Awaitable[Times]], *arguments: object) -> Times:
    whole, last = zip(*[await measure(*arguments) for _ in range(RUNS)], strict=True)
    return statistics.median(whole), statistics.median(last)


async def main() -> None:
    await to_breakpoint("")
    plain = await median(to_breakpoint, "")
    late = await median(to_breakpoint, f"i == {THREAD}")
    for work, times in {
        "A late condition": late,
        "A data breakpoint": await median(to_write),
    }.items():
        row(work, times[0], "A plain stop", plain[0], "2")
        row("The same, from the Python stop", times[1], "A plain stop", plain[1])
    launch, recording = [(await median(over_launch, each))[1] for each in ("", "record: i; v")]
    row("Recording two values, less a plain launch", recording - launch, "A second", 1, "1")
    row("A rerun after an edit", (await median(rerun))[1], "Two seconds", 2, "1")
    if "plain" in sys.argv:
        theirs = plain_to_stop(native(), "blockIdx.x == 4000 && threadIdx.x == 7", THREAD)
        row("A late condition", late[0], "cuda-gdb, by coordinates", theirs)


if __name__ == "__main__":
    asyncio.run(main())

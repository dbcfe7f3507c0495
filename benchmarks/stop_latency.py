"""Times threads, stack and locals at a stop in a diverged grid of 1,048,576 threads.

Needs a GPU and nvcc: `python benchmarks/stop_latency.py`. Each figure is from the first stop of a
fresh launch, when nothing is cached. Plain cuda-gdb is asked for the same facts in the same run.
"""

import asyncio
import statistics
import time

from grid_stop import LINE, SOURCE, built_grid, stopped_in_plain_gdb

from dap_cuda.client.client import Client

LAUNCHES = 7
STACK_AND_LOCALS = ["-thread-info", "-stack-list-frames", "-stack-list-variables --all-values"]


async def adapter(program: str) -> float:
    async with Client() as client:
        await client.start({"program": program}, {str(SOURCE): [LINE]})
        stop = await client.stopped()
        started = time.perf_counter()
        threads = (await client.request("threads"))["threads"]
        values = await client.values((await client.frames(stop["threadId"]))[0])
        elapsed = time.perf_counter() - started
    assert "diverged" in threads[1]["name"]
    assert values["n"] == "1048576"
    return elapsed


def plain(program: str, thread_query: str) -> float:
    with stopped_in_plain_gdb([program]) as ask:
        started = time.perf_counter()
        for line in [thread_query, *STACK_AND_LOCALS]:
            ask(line)
        return time.perf_counter() - started


def main() -> None:
    with built_grid() as program:
        block = "-cuda-info-threads block (0,0,0)"
        timings = {
            "dap-cuda": [asyncio.run(adapter(program)) for _ in range(LAUNCHES)],
            "cuda-gdb, the focused block": [plain(program, block) for _ in range(LAUNCHES)],
            "cuda-gdb, the whole grid": [plain(program, "-cuda-info-threads") for _ in range(2)],
        }
    ours = statistics.median(timings["dap-cuda"])
    print("| Threads, stack and locals | Launches | Median | Slowest | dap-cuda / this |")
    print("|---|---|---|---|---|")
    for name, times in timings.items():
        median = statistics.median(times)
        figures = f"{median * 1000:.0f} ms | {max(times) * 1000:.0f} ms | {ours / median:.2g}"
        print(f"| {name} | {len(times)} | {figures} |")


if __name__ == "__main__":
    main()

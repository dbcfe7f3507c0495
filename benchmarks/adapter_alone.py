"""What the adapter costs with no GPU: its start, and its memory over many stops."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from dap_cuda.client.client import Client
from dap_cuda.gdb.locate import find_debugger

SOURCE = Path(__file__).resolve().parent.parent / "tests" / "programs" / "laps.c"
LINE = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "@known" in text)
STARTS, STOPS = 15, 1000


async def start_ms() -> tuple[float, float]:
    """Until `initialize` is answered, and until the request after it is."""
    began = time.perf_counter()
    async with Client() as client:
        await client.request("initialize", {"adapterID": "dap-cuda"})
        greeted = time.perf_counter()
        await client.request("threads")
        return (greeted - began) * 1000, (time.perf_counter() - began) * 1000


def plain_start_ms() -> float:
    began = time.perf_counter()
    command = [find_debugger(), "-nx", "-q", "--interpreter=mi3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as gdb:
        next(line for line in gdb.stdout if line.startswith(b"(gdb)"))
        return (time.perf_counter() - began) * 1000


async def megabytes(program: str) -> dict[int, float]:
    """Resident memory by the number of stops, at each of which it is asked what an editor asks."""
    sizes = {}
    async with Client() as client:
        await client.start({"program": program, "args": [str(STOPS)]}, {str(SOURCE): [LINE]})
        for stop in range(1, STOPS + 1):
            thread = (await client.stopped())["threadId"]
            await client.request("threads")
            await client.values((await client.frames(thread))[0])
            if stop in (1, 100, STOPS // 2, STOPS):
                sizes[stop] = psutil.Process(client.process.pid).memory_info().rss / 1e6
            await client.request("continue", {"threadId": thread})
    return sizes


if __name__ == "__main__":
    runs = [(*asyncio.run(start_ms()), plain_start_ms()) for _ in range(STARTS)]
    greeting, ready, plain = map(statistics.median, zip(*runs, strict=True))
    print("| From its start until | Median | To plain cuda-gdb's first prompt |")
    for name, ours in (("`initialize` is answered", greeting), ("the next request is", ready)):
        print(f"| {name} | {ours:.0f} ms | {ours / plain:.2f} |")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-g", "-pthread", SOURCE, "-o", f"{folder}/laps"], check=True)
        for stops, size in asyncio.run(megabytes(f"{folder}/laps")).items():
            print(f"After {stops:,} stops: {size:.1f} MB")

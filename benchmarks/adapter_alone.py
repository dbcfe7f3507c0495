"""What the adapter costs with no GPU: its start, and its memory over many stops."""

import subprocess
import tempfile
import time

import psutil
from grid_stop import PROGRAMS, line_of

from dap_cuda.client.client import Client
from dap_cuda.gdb.locate import find_debugger

SOURCE = PROGRAMS / "laps.c"
STOPS = 1000


async def until_initialized() -> float:
    began = time.perf_counter()
    async with Client() as client:
        await client.request("initialize", {"adapterID": "dap-cuda"})
        return time.perf_counter() - began


async def until_plain_prompt() -> float:
    began = time.perf_counter()
    command = [find_debugger(), "-nx", "-q", "--interpreter=mi3"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as gdb:
        next(line for line in gdb.stdout if line.startswith(b"(gdb)"))
        return time.perf_counter() - began


async def megabytes() -> tuple[float, float]:
    """Resident at the first stop and the last. At each it is asked what an editor asks."""
    sizes = []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-g", "-pthread", SOURCE, "-o", f"{folder}/laps"], check=True)
        async with Client() as client:
            config = {"program": f"{folder}/laps", "args": [str(STOPS)]}
            await client.start(config, {str(SOURCE): [line_of(SOURCE, "known")]})
            for _ in range(STOPS):
                thread = (await client.stopped())["threadId"]
                await client.request("threads")
                await client.values((await client.frames(thread))[0])
                sizes.append(psutil.Process(client.process.pid).memory_info().rss / 1e6)
                await client.request("continue", {"threadId": thread})
    return sizes[0], sizes[-1]

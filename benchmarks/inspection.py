"""Times a value across a warp and a block, and the reading of a 32 MiB array.

Needs a GPU and nvcc: `python benchmarks/inspection.py`. Each figure is from the first such request
of a fresh launch. Plain cuda-gdb reads the same data in the same run, in one batch too.
"""

import array
import asyncio
import re
import statistics
import tempfile
import time
from collections import defaultdict

import msgspec
from grid_stop import LINE, SOURCE, built_grid, stopped_in_plain_gdb

from dap_cuda.client.client import Client

LAUNCHES = 5
BLOCKS = 32768
ELEMENTS = BLOCKS * 256
BYTES = ELEMENTS * 4
WARP, BLOCK, ARRAY = "One value in a warp", "One value in 256 threads", "A 32 MiB array"


async def adapter(program: str) -> dict[str, float]:
    times = {}
    async with Client() as client:
        await client.start(
            {"program": program, "args": [str(each) for each in ("diverge", BLOCKS)]},
            {str(SOURCE): [LINE]},
        )
        (top, *_) = await client.frames((await client.stopped())["threadId"])
        for name, scope, count in ((WARP, "warp", 32), (BLOCK, "block", 256)):
            started = time.perf_counter()
            arguments = {"expression": "i", "scope": scope, "frameId": top["id"]}
            values = (await client.request("cuda/evaluateAcross", arguments))["values"]
            times[name] = time.perf_counter() - started
            assert len(values) == count
            for each in values:
                assert each.get("value") in (str(each["block"][0] * 256 + each["thread"][0]), None)
            assert sum("value" in each for each in values) >= 32
        started = time.perf_counter()
        arguments = {"expression": f"x@{ELEMENTS}", "frameId": top["id"]}
        data = msgspec.convert((await client.request("cuda/readArray", arguments))["data"], bytes)
        times[ARRAY] = time.perf_counter() - started
    assert array.array("f", data) == array.array("f", range(ELEMENTS))
    return times


def plain(program: str) -> dict[str, float]:
    times = {}
    with stopped_in_plain_gdb([program, "diverge", str(BLOCKS)]) as ask:
        ask("-gdb-set cuda coalescing off", "-gdb-set max-value-size unlimited")
        focus = dict(re.findall(r'(\w+)="([^"]*)"', ask("-cuda-focus-query block sm warp")))
        address = int(re.findall(r"0x\w+", ask("-data-evaluate-expression x"))[0], 16)
        scopes = {
            WARP: f"sm {focus['sm']} warp {focus['warp']}",
            BLOCK: f"block {focus['blockIdx']}",
        }
        for name, where in scopes.items():
            started = time.perf_counter()
            table = ask(f"-cuda-info-threads {where}")
            commands = []
            for sm, warp, lane in re.findall(r'sm="(\d+)",warp="(\d+)",lane="(\d+)"', table):
                commands += [f"-cuda-focus-switch sm {sm} warp {warp} lane {lane}"]
                commands += ["-data-evaluate-expression i"]
            ask(*commands)
            times[name] = time.perf_counter() - started
        with tempfile.NamedTemporaryFile() as file:
            started = time.perf_counter()
            dump = f"dump binary value {file.name} *(@global char*){address}@{BYTES}"
            ask(f'-interpreter-exec console "{dump}"')
            assert len(file.read()) == BYTES
            times[ARRAY] = time.perf_counter() - started
    return times


def main() -> None:
    ours, theirs = defaultdict(list), defaultdict(list)
    with built_grid() as program:
        for _ in range(LAUNCHES):
            for times, run in ((ours, asyncio.run(adapter(program))), (theirs, plain(program))):
                for name, seconds in run.items():
                    times[name].append(seconds)
    print("| Work | Median | Slowest | Plain cuda-gdb | Ratio |\n|---|---|---|---|---|")
    for name in ours:
        median, baseline = statistics.median(ours[name]), statistics.median(theirs[name])
        rate = f" ({BYTES / median / 1e6:.0f} MB/s)" * (name == ARRAY)
        figures = f"{median * 1000:.0f} ms{rate} | {max(ours[name]) * 1000:.0f} ms"
        print(f"| {name} | {figures} | {baseline * 1000:.0f} ms | {median / baseline:.1f} |")


if __name__ == "__main__":
    main()

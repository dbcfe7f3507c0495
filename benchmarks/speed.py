"""Prints the table of docs/speed.md, which gives the method.

`python benchmarks/speed.py [PART ...]` needs a GPU, nvcc, CuPy, PyTorch and Triton. The part
`alone` needs none of them.
"""

import asyncio
import compileall
import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from time import perf_counter as now

import adapter_alone
from grid_stop import PROGRAMS, SOURCE, built_grid, line_of, stopped_in_plain_gdb

import dap_cuda
from dap_cuda.client.client import Body, Client

RUNS = int(os.environ.get("RUNS", "3"))
STRING, TORCH = PROGRAMS / "string_kernel.py", Path(__file__).resolve().with_name("torch_kernel.py")
STORE = line_of(SOURCE, "store")
STEPS = ["next"] * 3 + ["step"] + ["next"] * 3
WAITS = ["split_barrier", "mbarrier", "named_barrier", "reduce", "grid_sync", "spin_lock"]
STACK_AND_LOCALS = ["-stack-list-frames", "-stack-list-variables --all-values"]
_cleanup = contextlib.ExitStack()


@functools.cache
def grid() -> str:
    return _cleanup.enter_context(built_grid())


def row(work: str, ours: float, other: str, theirs: float, target: str = "") -> None:
    shown = [f"{each:.2f} s" if each >= 1 else f"{each * 1000:.0f} ms" for each in (ours, theirs)]
    print(f"| {work} | {shown[0]} | {other} | {shown[1]} | {ours / theirs:.2f} | {target} |")


async def median(measure: Callable[..., Awaitable[float]], *arguments: object) -> float:
    return statistics.median([await measure(*arguments) for _ in range(RUNS)])


def native(blocks: int = 4096) -> Body:
    return {"program": grid(), "args": ["diverge", str(blocks)]}


def script(path: Path, *args: str, **more: object) -> Body:
    return {"program": str(path), "python": sys.executable, "args": args, **more}


@contextlib.asynccontextmanager
async def started(config: Body, path: Path, line: int, test: str = "") -> AsyncIterator[Client]:
    async with Client() as client:
        wish = {"line": line, "condition": test}
        await client.start(config, {str(path): [wish]}, supportsProgressReporting=True)
        yield client


async def look(client: Client, thread: int) -> tuple[int, dict[str, str]]:
    """What an editor asks at a stop. Returns the line and the locals."""
    await client.request("threads")
    top = (await client.frames(thread))[0]
    return top["line"], await client.values(top)


async def to_stop(config: Body, path: Path, line: int, test: str = "", i: int = 0) -> float:
    began = now()
    async with started(config, path, line, test) as client:
        reached, values = await look(client, (await client.stopped())["threadId"])
        assert reached == line
        assert not test or values["i"] == str(i)
        return now() - began


def plain_to_stop(config: Body, test: str, i: int) -> float:
    began = now()
    with stopped_in_plain_gdb([grid(), *config["args"]], f"{SOURCE.name}:{STORE}", test) as ask:
        assert f'"{i}"' in ask("-data-evaluate-expression i")
        return now() - began


async def compiled_condition() -> None:
    place = script(STRING, "cupy", "clean"), STRING, line_of(STRING, "branch")
    times = []
    for test in ("", "i == 1024007"):
        await to_stop(*place, test, 1024007)
        times.append(await median(to_stop, *place, test, 1024007))
    row("`i == 1024007` in a kernel string", times[1], "dap-cuda, no condition", times[0], "1.5")


async def coordinate_condition() -> None:
    test = "blockIdx.x == 4000 && threadIdx.x == 7"
    plain = plain_to_stop(native(), test, 1024007)
    ours = await median(to_stop, native(), SOURCE, STORE, test, 1024007)
    row(f"`{test}`", ours, "cuda-gdb", plain, "0.33")
    # With a local in its condition, cuda-gdb is far slower still.
    ours = await median(to_stop, native(), SOURCE, STORE, f"{test} && v > 0", 1024007)
    row("The same `&& v > 0`", ours, "cuda-gdb, without `v`", plain, "0.33")


async def other_condition() -> None:
    config = native(64)
    # `i` is made of coordinates, and `v` is read from memory.
    for test, target in (("i == 16383", "1"), ("v == 16383", "")):
        ours = await to_stop(config, SOURCE, STORE, test, 16383)
        plain = plain_to_stop(config, test, 16383)
        row(f"`{test}` in a `.cu` file, 16,384 threads", ours, "cuda-gdb", plain, target)
    for command in ("pause", "disconnect"):
        async with started(native(), SOURCE, STORE, "v < 0") as client:
            await client.event("progressUpdate")
            began = now()
            await client.request(command, {"threadId": 1})
            if command == "pause":
                await client.stopped()
            row(f"`{command}` while such a condition is tested", now() - began, "A second", 1, "1")


async def our_steps() -> tuple[float, float, int]:
    async with started(native(), SOURCE, STORE) as client:
        thread, stepping, looking = (await client.stopped())["threadId"], 0.0, 0.0
        for step in STEPS:
            began = now()
            await look(client, thread)
            looking = max(looking, now() - began)
            await asyncio.sleep(1)
            began = now()
            await client.request("next" if step == "next" else "stepIn", {"threadId": thread})
            assert (await client.stopped())["threadId"] == thread
            stepping += now() - began
        return stepping, looking, (await look(client, thread))[0]


async def plain_steps(last_line: int) -> float:
    with stopped_in_plain_gdb([grid()], f"{SOURCE.name}:{STORE}") as ask:
        stepping = 0.0
        for step in STEPS:
            await asyncio.sleep(1)
            began = now()
            stop = ask(f"-exec-{step}", until="*stopped")
            stepping += now() - began
        assert f'line="{last_line}"' in stop, stop
        return stepping


async def steps() -> None:
    stepping, looking, lines = zip(*[await our_steps() for _ in range(RUNS)], strict=True)
    plain = await median(plain_steps, lines[0])
    row("Seven steps through two functions", statistics.median(stepping), "cuda-gdb", plain, "0.6")
    row("The slowest variables between them", max(looking), "A tenth of a second", 0.1, "1")


async def waits() -> None:
    """cuda-gdb ends none of these steps."""
    source = PROGRAMS / "waits.cu"
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["nvcc", "-arch=native", "-g", "-G", source, "-o", f"{folder}/a"], check=True
        )

        async def step(kernel: str, blocks: int) -> float:
            config = {"program": f"{folder}/a", "args": [kernel, str(blocks)]}
            async with started(config, source, line := line_of(source, kernel)) as client:
                thread = (await client.stopped())["threadId"]
                await asyncio.sleep(1)
                began = now()
                await client.request("next", {"threadId": thread})
                assert (await client.stopped())["threadId"] == thread
                took = now() - began
                assert (await client.frames(thread))[0]["line"] == line + 1
                return took

        slowest = max([await median(step, each, 2) for each in WAITS])
        row("The slowest of six steps over a wait, 256 threads", slowest, "A second", 1, "1")
        full = await median(step, WAITS[0], 8192)
        row("A step over `cuda::barrier`, 1,048,576 threads", full, "A second", 1, "1")


async def plain_run() -> float:
    began = now()
    with subprocess.Popen([sys.executable, TORCH], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"done\n"
        return now() - began


async def pytorch() -> None:
    place = TORCH, line_of(TORCH, "store")
    await plain_run()
    await to_stop(script(TORCH, debugPython=False), *place)
    plain = await median(plain_run)
    ours = await median(to_stop, script(TORCH, debugPython=False), *place)
    row("PyTorch to its first kernel, with Triton's blocks", ours, "No debugger", plain, "1.3")
    ours = await median(to_stop, script(TORCH), *place)
    row("The same, debugging Python too", ours, "No debugger", plain)
    began = now()
    with stopped_in_plain_gdb([sys.executable, str(TORCH)], "double"):
        row("The same in plain cuda-gdb", now() - began, "No debugger", plain)


async def whole_stop(blocks: int) -> float:
    async with started(native(blocks), SOURCE, line_of(SOURCE, "even")) as client:
        await client.stopped()
        began = now()
        threads = (await client.request("threads"))["threads"]
        stacks = await asyncio.gather(*(client.frames(each["id"]) for each in threads))
        values = await client.values(stacks[0][0])
        assert ("diverged" in threads[1]["name"], values["n"]) == (True, str(blocks * 256))
        return now() - began


async def stop() -> None:
    ours, smaller = await median(whole_stop, 4096), await median(whole_stop, 410)
    with stopped_in_plain_gdb([grid()]) as ask:
        began = now()
        ask("-cuda-info-threads", "-thread-info", *STACK_AND_LOCALS)
        row("Threads, all their stacks, and locals", ours, "cuda-gdb", now() - began, "100 ms")
    row("The same", ours, "dap-cuda, a tenth of the grid", smaller, "2")


async def alone() -> None:
    ours = await median(adapter_alone.until_initialized)
    plain = await median(adapter_alone.until_plain_prompt)
    row("Start to `initialize` answered", ours, "cuda-gdb's prompt", plain, "150 ms")
    first, last = await adapter_alone.megabytes()
    figures = f"{last:.1f} MB | The first stop | {first:.1f} MB | {last / first:.2f}"
    print(f"| Memory after {adapter_alone.STOPS:,} stops | {figures} | 80 MB |")


PARTS = [
    compiled_condition,
    coordinate_condition,
    other_condition,
    steps,
    waits,
    pytorch,
    stop,
    alone,
]

if __name__ == "__main__":
    by_name = {each.__name__: each for each in PARTS}
    if unknown := set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(by_name)}.")
    # As an installation would have.
    compileall.compile_dir(Path(dap_cuda.__file__).parent, quiet=2)
    print("| Work | Time | Compared with | Its time | Ratio | Target, at most |")
    print("|---|---|---|---|---|---|")
    with _cleanup, tempfile.TemporaryDirectory() as caches:
        os.environ.update(XDG_CACHE_HOME=caches, TRITON_CACHE_DIR=f"{caches}/triton")
        for name in sys.argv[1:] or by_name:
            asyncio.run(by_name[name]())

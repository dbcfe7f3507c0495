"""Remakes the bundled GPU core dumps: `python -m tests.dumps.make [GROUP...]`.

Run it after changing a program that it runs. It needs a GPU, nvcc, CuPy, Numba, PyTorch and
cuda.core 1.2 or later. A dump records paths, so everything is built in a neutral folder.
"""

import asyncio
import importlib.util
import json
import lzma
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dap_cuda import demo
from dap_cuda.cli.watching.starting import DUMP_FLAGS
from dap_cuda.client.client import Client
from tests.data.fault_cases import CASES, TRUTH
from tests.data.programs import TORCH_FLAGS
from tests.hangs import BUILDS, CORRECT, HANGS, dump_of
from tests.support import GRID, PROGRAMS, Marked, eventually

HERE = Path(__file__).resolve().parent
NEUTRAL = Path("/tmp/dap-cuda-fixtures")
# Compiles the demo's kernel as the adapter would: a program under a debugger writes no dump.
DEMO = """
from dap_cuda.demo.gather import KERNEL, main
from dap_cuda.sources.naming import tagged
main(tagged(KERNEL), (b"-G",))
"""
# The fault comes after the warp has ended, and CuPy has unloaded the kernel at exit.
UNLOADED = """
import atexit, time
atexit.register(time.sleep, 2)
import cupy
text = 'extern "C" __global__ void overrun(float* x) { x[1L << 36] = 1; }'
cupy.RawKernel(text, "overrun")((1,), (32,), (cupy.zeros(32, "f"),))
"""


def dump(command, destination, **env):
    """Returns what the program printed."""
    raw = NEUTRAL / destination.stem
    env |= {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1", "CUDA_COREDUMP_FILE": str(raw)}
    done = subprocess.run(
        command, cwd=NEUTRAL, env=os.environ | env, timeout=60, stdout=subprocess.PIPE, text=True
    )
    keep(raw, destination)
    return done.stdout


def keep(raw, destination):
    # CuPy's headers are in the Python environment, whose path is of no use to anyone else.
    environment = os.fsencode(f"{sys.prefix}/lib/python")
    neutral = b"/" * (len(environment) - len(b"usr/lib/python")) + b"usr/lib/python"
    destination.write_bytes(lzma.compress(raw.read_bytes().replace(environment, neutral)))
    raw.unlink()


def build(source, program, *flags):
    shutil.copy(PROGRAMS / source, NEUTRAL)
    command = ["nvcc", "-arch=native", "-w", *flags, Path(source).name, "-o", program]
    subprocess.run(command, cwd=NEUTRAL, check=True)


def grid():
    build("grid.cu", "grid", "-g", "-G")
    for mode in ("wreck", "assert"):
        dump(["./grid", mode, "8"], HERE / f"{mode}.nvcudmp.xz")


def failures():
    """In both, the thread stands on the line after."""
    build("as_alone.cu", "as_alone", "-lineinfo")
    dump(["./as_alone", "trap"], HERE / "optimised_trap.nvcudmp.xz")
    build("busy_assert.cu", "busy_assert", "-lineinfo")
    dump(["./busy_assert", "signal", "0"], HERE / "optimised_assert.nvcudmp.xz")


def strings():
    shutil.copy(PROGRAMS / "libraries" / "with_core.py", NEUTRAL)
    dump([sys.executable, "with_core.py", "fault", "debug"], HERE / "temporary_name.nvcudmp.xz")
    shutil.copytree(PROGRAMS / "forms", NEUTRAL, dirs_exist_ok=True)
    dump([sys.executable, "main.py", "fault"], HERE / "default_name.nvcudmp.xz")
    dump([sys.executable, "-c", DEMO], Path(demo.ATTACH["coreFile"]))
    unloaded = [sys.executable, "-c", UNLOADED]
    dump(unloaded, HERE / "unloaded.nvcudmp.xz", CUDA_COREDUMP_GENERATION_FLAGS=DUMP_FLAGS)


def data():
    build("inspect/state.cu", "state", "-g", "-G")
    build("inspect/types.cu", "types", "-g", "-G")
    shutil.copy(PROGRAMS / "inspect" / "arrays.py", NEUTRAL)
    dump(["./types", "dump"], HERE / "types.nvcudmp.xz")
    for mode in ("lanes", "memory"):
        dump(["./state", mode, "dump"], HERE / f"{mode}.nvcudmp.xz")
    build("inspect/classes.cu", "classes", "-g", "-G")
    dump(["./classes", "dump"], HERE / "classes.nvcudmp.xz")
    build("inspect/concurrent.cu", "concurrent", "-g", "-G")
    for mode in ("streams", "contexts"):
        dump(["./concurrent", mode], HERE / f"{mode}.nvcudmp.xz")
    for library in ("cupy", "numba"):
        command = [sys.executable, "arrays.py", library, "dump"]
        dump(command, HERE / f"{library}.nvcudmp.xz", NUMBA_EXTEND_VARIABLE_LIFETIMES="1")


def formulas():
    shutil.copy(PROGRAMS / "inspect" / "formulas.h", NEUTRAL)
    build("inspect/formulas.cu", "formulas", "-g", "-G")
    dump(["./formulas", "dump"], HERE / "formulas.nvcudmp.xz")
    dump(["./formulas", "dump", "member"], HERE / "member.nvcudmp.xz")
    (NEUTRAL / "torch").symlink_to(Path(importlib.util.find_spec("torch").origin).parent)
    build("inspect/accessors.cu", "accessors", "-g", "-G", *TORCH_FLAGS, "-Itorch/include")
    dump(["./accessors", "dump"], HERE / "accessors.nvcudmp.xz")


def triton():
    """These come from the adapter, whose agent makes the builds."""

    async def make(name, kernel, breakpoints):
        async with Client(env=os.environ | {"XDG_CACHE_HOME": str(NEUTRAL / "cache")}) as client:
            config = {"program": str(NEUTRAL / "running.py"), "python": sys.executable}
            await client.start(
                config | {"args": [kernel]}, {str(NEUTRAL / "kernels.py"): breakpoints}
            )
            await client.stopped()
            saved = await client.request("cuda/dump", {"folder": str(NEUTRAL / name)})
        keep(Path(saved["path"]), HERE / f"{name}.nvcudmp.xz")

    shutil.copytree(PROGRAMS / "triton", NEUTRAL, dirs_exist_ok=True)
    second_turn = {"line": Marked("triton/kernels.py").mix, "condition": "start == 64"}
    asyncio.run(make("triton", "attention", [second_turn]))
    asyncio.run(make("triton_fault", "stray", []))


def steps():
    """One thread's stops, from its store to shared memory on, for tests/editors/recorded_run.py."""

    async def make():
        async with Client() as client:
            config = {"program": str(NEUTRAL / "grid"), "args": ["diverge", "1"]}
            await client.start(config, {str(NEUTRAL / "grid.cu"): [{"line": GRID.store}]})
            thread = (await client.stopped())["threadId"]
            await client.request(
                "setBreakpoints", {"source": {"path": str(NEUTRAL / "grid.cu")}, "breakpoints": []}
            )
            for number in range(5):
                saved = await client.request("cuda/dump", {"folder": str(NEUTRAL / f"{number}")})
                keep(Path(saved["path"]), HERE / "steps" / f"{number}.nvcudmp.xz")
                await client.request("next", {"threadId": thread})
                await client.stopped()

    build("grid.cu", "grid", "-g", "-G")
    (HERE / "steps").mkdir(exist_ok=True)
    asyncio.run(make())


def hangs():
    for name, flags in BUILDS.items():
        shutil.copytree(PROGRAMS / "hangs", NEUTRAL / "hangs", dirs_exist_ok=True)
        command = ["nvcc", "-arch=native", "-w", *flags, "main.cu", "-o", name]
        subprocess.run(command, cwd=NEUTRAL / "hangs", check=True)
        asyncio.run(two_looks(name))


async def two_looks(name):
    # A kernel that needs a larger stack than those before it would wait for them to end.
    kernels = sorted([*HANGS, *CORRECT], key=lambda each: each != "left_early")
    config = {"program": str(NEUTRAL / "hangs" / name), "args": kernels}
    async with Client() as client:
        await client.start(config | {"launchBlocking": False})
        await eventually(lambda: "launched" in client.output("stdout"))
        for look in (1, 2):
            await asyncio.sleep(0.5)
            await client.request("pause", {"threadId": 1})
            await client.stopped()
            saved = await client.request("cuda/dump", {"folder": str(NEUTRAL / f"{name}-{look}")})
            keep(Path(saved["path"]), dump_of(name, look))
            await client.request("continue", {"threadId": 1})


def faults():
    def make(case):
        flags = {"CUDA_COREDUMP_GENERATION_FLAGS": "skip_global_memory"} if case.is_light else {}
        program = "./optimised" if case.is_optimised else "./faults"
        return case.id, json.loads(dump([program, case.kind], case.dump, **flags))

    build("inspect/faults.cu", "faults", "-g", "-G")
    build("inspect/faults.cu", "optimised", "-lineinfo")
    TRUTH.parent.mkdir(exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        truths = pool.map(make, [each for each in CASES if each.has_dump])
        lines = [f"{json.dumps(name)}: {json.dumps(truth)}" for name, truth in truths]
    TRUTH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    NEUTRAL.mkdir()
    try:
        for group in (grid, failures, strings, data, formulas, triton, steps, hangs, faults):
            if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
                group()
    finally:
        shutil.rmtree(NEUTRAL)

"""`dap-cuda doctor`: checks each thing that GPU debugging needs, then tries it."""

import asyncio
import ctypes
import json
import re
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Awaitable, Callable

from dap_cuda import demo
from dap_cuda.client.client import Client
from dap_cuda.errors import UserError
from dap_cuda.gdb import problems
from dap_cuda.gdb.locate import DISASSEMBLERS, find_debugger, tool_path

REPORT_VERSION = 1

_OLD_DEBUGGER = "It can miss a fault in optimised code; `dap-cuda setup` installs a newer one."
_NVRTC_PROBE = "from cuda.bindings import nvrtc; print(*nvrtc.nvrtcVersion()[1:], sep='.')"


async def _debugger() -> str:
    path = find_debugger()
    output = await _output_of([path, "--version"], "Run `dap-cuda setup` for a working one.")
    # The toolkit's wrapper script prints a line of its own first.
    version = re.search(r"(?:cuda-gdb|CUDA Debugger)\s+(\d+\.\d+)", output)
    if not version:
        raise UserError(f"{path} is not cuda-gdb. Run `dap-cuda setup`, or set DAP_CUDA_GDB.")
    if tuple(map(int, version[1].split("."))) < (13, 2):
        return f"{version[1]} at {path}. {_OLD_DEBUGGER}"
    return f"{version[1]} at {path}"


async def _disassemblers() -> str:
    search = tool_path(find_debugger())
    if missing := [name for name in DISASSEMBLERS if not shutil.which(name, path=search)]:
        raise UserError(
            f"Stepping on the GPU needs {' and '.join(missing)}. Run `dap-cuda setup` to install."
        )
    return " and ".join(DISASSEMBLERS)


async def _host_debugging() -> str:
    async with Client() as client:
        await client.start(demo.LAUNCH | {"stopOnEntry": True, "debugPython": False})
        await client.stopped()
    return "started a program and stopped it"


async def _python_debugging() -> str:
    async with Client() as client:
        await client.start(demo.LAUNCH | {"stopOnEntry": True})
        stop = await client.stopped()
        if stop["reason"] == "entry":
            await client.request("evaluate", {"expression": "-halt", "context": "repl"})
            top, *_ = await client.frames((await client.stopped())["threadId"])
            if top["name"] == "<module>":
                return "debugpy stopped a script, and py-spy read its stack"
        raise UserError(client.output("console").strip())


async def _gpu() -> str:
    fix = "Check nvidia-smi; a container needs `--gpus all`. Core dumps open without a GPU."
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UserError(f"No NVIDIA driver (libcuda.so.1) is installed. {fix}") from None
    version, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if status := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        raise UserError(f"The NVIDIA driver finds no usable GPU (CUDA error {status}). {fix}")
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value // 10, 100)
    return f"{name.value.decode()}, with a driver for CUDA {major}.{minor}"


async def _back_end() -> str:
    try:
        ctypes.CDLL("libcudadebugger.so.1")
    except OSError:
        raise UserError(problems.NO_BACK_END) from None
    return "libcudadebugger.so.1 loads"


async def _nvrtc() -> str:
    fix = "Run `pip install cuda-python nvidia-cuda-nvrtc` in dap-cuda's environment."
    return f"version {(await _output_of([sys.executable, '-c', _NVRTC_PROBE], fix)).strip()}"


async def _kernel_breakpoint() -> str:
    line = demo.breakpoint_line()
    async with Client() as client:
        try:
            await client.start(demo.LAUNCH, {str(demo.SCRIPT): [line]})
            await client.stopped()
        except UserError as error:
            raise UserError(
                f"{error}\nIf the driver is for CUDA 12, install 'cuda-python<13' and "
                "nvidia-cuda-nvrtc-cu12 in dap-cuda's environment."
            ) from None
        moved = await client.request("cuda/focus", {"block": [1], "thread": [5]})
        frame = (await client.frames(moved["threadId"]))[0]
        seen = frame["line"], (await client.values(frame)).get("i")
    if seen != (line, "69"):
        raise UserError(f"Expected line {line} and i = 69, but got {seen}. Please report this.")
    return f"stopped at {demo.SCRIPT.name}:{line} on the GPU and read a local"


# Name, check, and the checks that must have passed first.
_CHECKS: list[tuple[str, Callable[[], Awaitable[str]], tuple[str, ...]]] = [
    ("cuda-gdb", _debugger, ()),
    ("disassemblers", _disassemblers, ("cuda-gdb",)),
    ("host debugging", _host_debugging, ("cuda-gdb",)),
    ("Python debugging", _python_debugging, ("host debugging",)),
    ("GPU", _gpu, ()),
    ("debugger back end", _back_end, ("GPU",)),
    ("NVRTC", _nvrtc, ()),
    ("kernel breakpoint", _kernel_breakpoint, ("host debugging", "debugger back end", "NVRTC")),
]


async def doctor(as_json: bool) -> int:
    results = []
    passed: set[str] = set()
    for name, check, needs in _CHECKS:
        if unmet := [each for each in needs if each not in passed]:
            status, detail = "skipped", f"needs: {unmet[0]}"
        else:
            try:
                status, detail = "ok", await check()
                passed.add(name)
            except UserError as error:
                status, detail = "failed", str(error)
        results.append({"name": name, "status": status, "detail": detail})
        if not as_json:
            wrapper = textwrap.TextWrapper(72, break_long_words=False, break_on_hyphens=False)
            lines = [part for each in detail.splitlines() for part in wrapper.wrap(each)]
            print(f"{status:8}{name:19}" + f"\n{'':27}".join(lines), flush=True)
    works = len(passed) == len(_CHECKS)
    if as_json:
        print(json.dumps({"version": REPORT_VERSION, "ok": works, "checks": results}, indent=2))
    else:
        print(f"\nGPU debugging {'works' if works else 'does not work'} here.")
    return 0 if works else 1


async def _output_of(command: list[str], fix: str) -> str:
    try:
        done = await asyncio.to_thread(
            subprocess.run, command, capture_output=True, text=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{error}. {fix}") from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise UserError(f"{command[0]} failed: {reason}\n{fix}")
    return done.stdout

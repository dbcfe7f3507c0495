"""`dap-cuda doctor`: checks each thing that GPU debugging needs, then tries it."""

import asyncio
import ctypes
import json
import os
import shutil
import textwrap
from collections.abc import Awaitable, Callable
from functools import cache

from dap_cuda import demo
from dap_cuda.cli.nvrtc import NoNvrtc, Nvrtc, find_nvrtc
from dap_cuda.client.client import Client
from dap_cuda.errors import UserError
from dap_cuda.gdb import problems
from dap_cuda.gdb.locate import DISASSEMBLERS, find_debugger, tool_path
from dap_cuda.gdb.versions import MISSES_FEWER_FAULTS, debugger_version, driver_version, why_too_old

REPORT_VERSION = 1


async def _debugger() -> str:
    path = find_debugger()
    version, driver = debugger_version(path), driver_version()
    if not version:
        raise UserError(
            f"{path} does not run, or is not cuda-gdb. Run `dap-cuda setup`, or set DAP_CUDA_GDB."
        )
    if refusal := why_too_old(path, version):
        raise UserError(refusal)
    unless_named = ", which is used unless $DAP_CUDA_GDB names another" * (
        "DAP_CUDA_GDB" in os.environ
    )
    if not version.suits(driver):
        raise UserError(
            f"{path} is cuda-gdb {version}, which is too new for a driver for CUDA {driver}. "
            f"`dap-cuda setup` installs one that suits it{unless_named}."
        )
    if version >= MISSES_FEWER_FAULTS:
        return f"{version} at {path}"
    fix = f"`dap-cuda setup` installs a newer one{unless_named}"
    if not (newer := MISSES_FEWER_FAULTS).suits(driver):
        fix = f"{newer} misses fewer, but needs a driver for CUDA {newer.major}"
    return f"{version} at {path}. It can miss a fault in optimised code; {fix}."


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
    name = ctypes.create_string_buffer(256)
    if status := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        raise UserError(f"The NVIDIA driver finds no usable GPU (CUDA error {status}). {fix}")
    return f"{name.value.decode()}, with a driver for CUDA {driver_version()}"


async def _back_end() -> str:
    try:
        ctypes.CDLL("libcudadebugger.so.1")
    except OSError:
        raise UserError(problems.NO_BACK_END) from None
    return "libcudadebugger.so.1 loads"


async def _kernel_string(nvrtc: Awaitable[Nvrtc]) -> str:
    """All that a kernel breakpoint needs short of a GPU."""
    python, version = await nvrtc
    script, line = str(demo.SCRIPT), demo.breakpoint_line()
    async with Client() as client:
        # The script is in an installed package.
        launch = demo.LAUNCH | {"python": python, "args": ["compile"], "justMyCode": False}
        await client.start(launch, {script: [line, demo.breakpoint_line("sys.exit()")]})
        await client.stopped()
        place = {"path": script, "line": line}
        if not (await client.request("cuda/compiledLines", place))["lines"]:
            raise UserError(
                "A kernel was compiled, but not matched to its string. Please report this."
            )
    return f"version {version} in {python} compiled a kernel string, and its lines were mapped"


async def _kernel_breakpoint(nvrtc: Awaitable[Nvrtc]) -> str:
    line = demo.breakpoint_line()
    async with Client() as client:
        launch = demo.LAUNCH | {"python": (await nvrtc).python}
        await client.start(launch, {str(demo.SCRIPT): [line]})
        await client.stopped()
        moved = await client.request("cuda/focus", {"block": [1], "thread": [5]})
        frame = (await client.frames(moved["threadId"]))[0]
        seen = frame["line"], (await client.values(frame)).get("i")
    if seen != (line, "69"):
        raise UserError(f"Expected line {line} and i = 69, but got {seen}. Please report this.")
    return f"stopped at {demo.SCRIPT.name}:{line} on the GPU and read a local"


def _checks(python: str | None) -> list[tuple[str, Callable[[], Awaitable[str]], tuple[str, ...]]]:
    """Name, check, and the checks that must have passed first."""
    nvrtc = cache(lambda: asyncio.ensure_future(find_nvrtc(python)))
    return [
        ("cuda-gdb", _debugger, ()),
        ("disassemblers", _disassemblers, ("cuda-gdb",)),
        ("host debugging", _host_debugging, ("cuda-gdb",)),
        ("Python debugging", _python_debugging, ("host debugging",)),
        ("GPU", _gpu, ()),
        ("debugger back end", _back_end, ("GPU",)),
        ("NVRTC", lambda: _kernel_string(nvrtc()), ("Python debugging",)),
        ("kernel breakpoint", lambda: _kernel_breakpoint(nvrtc()), ("debugger back end", "NVRTC")),
    ]


async def doctor(as_json: bool, python: str | None) -> int:
    results = []
    passed: set[str] = set()
    for name, check, needs in _checks(python):
        if unmet := [each for each in needs if each not in passed]:
            status, detail = "skipped", f"needs: {unmet[0]}"
        else:
            try:
                status, detail = "ok", await check()
                passed.add(name)
            except NoNvrtc as error:
                status, detail = "skipped", str(error)
            except UserError as error:
                status, detail = "failed", str(error)
        results.append({"name": name, "status": status, "detail": detail})
        if not as_json:
            wrapper = textwrap.TextWrapper(72, break_long_words=False, break_on_hyphens=False)
            # An indented line is a command, which must stay whole to be copied.
            lines = [
                part
                for each in detail.splitlines()
                for part in ([each] if each.startswith("  ") else wrapper.wrap(each))
            ]
            print(f"{status:8}{name:19}" + f"\n{'':27}".join(lines), flush=True)
    works = len(passed) == len(results)
    if as_json:
        print(json.dumps({"version": REPORT_VERSION, "ok": works, "checks": results}, indent=2))
    elif works or any(each["status"] == "failed" for each in results):
        print(f"\nGPU debugging {'works' if works else 'does not work'} here.")
    else:
        print("\nNothing is wrong so far, but no kernel was tried.")
    return 0 if works else 1

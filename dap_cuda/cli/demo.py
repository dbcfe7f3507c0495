"""`dap-cuda demo`: a real DAP exchange with the adapter, told as it happens."""

import linecache
import os
import textwrap
from typing import Any

from dap_cuda import demo as bundled
from dap_cuda.cli.nvrtc import NoNvrtc, find_nvrtc
from dap_cuda.cli.style import BOLD, CYAN, YELLOW, styled
from dap_cuda.client.client import Body, Client
from dap_cuda.gdb.problems import has_gpu
from dap_cuda.protocol.framing import Message

_LISTED_THREADS = 4


class Narrator(Client):
    def on_sent(self, message: Message) -> None:
        _line(CYAN, "->", message["command"], _brief(message.get("arguments", {})))

    def on_received(self, message: Message) -> None:
        body = message.get("body", {})
        if message["type"] == "event":
            shown = {key: value for key, value in body.items() if key != "text"}
            _line(YELLOW, "<-", message["event"], _brief(shown))
        elif message["success"]:
            for text in _describe(message["command"], body):
                print(f"     {text}")


async def demo(python: str | None) -> int:
    nvrtc, lack = None, "No NVIDIA GPU here"
    try:
        nvrtc = await find_nvrtc(python) if has_gpu() else None
    except NoNvrtc as error:
        print(error)
        lack = "No kernel can be compiled"
    if nvrtc:
        print(f"Debugging {bundled.SCRIPT.name} live on the GPU. Its kernel is a Python string.")
    else:
        print(f"{lack}, so this opens a bundled core dump of {bundled.SCRIPT.name},")
        print("whose kernel is a Python string. The adapter and cuda-gdb are the real ones.")
    print("-> is a request from the editor's side, with its answer below; <- is an event.")
    async with Narrator() as client:
        if nvrtc:
            await _break_and_step(client, bundled.LAUNCH | {"python": nvrtc.python})
        else:
            _heading("Open the dump")
            await client.start(bundled.ATTACH)
        stop = await client.stopped()
        _heading("The fault, on the line of the .py file")
        await client.request("exceptionInfo", {"threadId": stop["threadId"]})
        await client.request("threads")
        await _inspect(client, stop)
        await _visit(client, "cuda block 1 thread 33")
        _heading("Done")
    return 0


async def _break_and_step(client: Client, launch: Body) -> None:
    _heading("Set a breakpoint inside the string, and launch")
    await client.start(launch, {str(bundled.SCRIPT): [bundled.breakpoint_line()]})
    await _inspect(client, await client.stopped())
    stop = await _visit(client, "cuda block 2 thread 7")
    _heading("Step that thread")
    await client.request("next", {"threadId": stop["threadId"]})
    await _inspect(client, await client.stopped())
    _heading("Run on to the bug")
    await client.set_breakpoints(str(bundled.SCRIPT))
    await client.request("continue", {"threadId": stop["threadId"]})


async def _visit(client: Client, command: str) -> Body:
    _heading("Look at another GPU thread")
    await client.request("evaluate", {"expression": command, "context": "repl"})
    stop = await client.stopped()
    await _inspect(client, stop)
    return stop


async def _inspect(client: Client, stop: Body) -> None:
    await client.values((await client.frames(stop["threadId"]))[0])


def _describe(command: str, body: Body) -> list[str]:
    if command == "threads":
        names = [thread["name"] for thread in body["threads"]]
        return [*names[:_LISTED_THREADS], f"and {len(names) - _LISTED_THREADS} more"]
    if command == "stackTrace":
        return list(map(_describe_frame, body["stackFrames"]))
    if command == "variables":
        return [f"{each['name']} = {each['value']}" for each in body["variables"]]
    if command == "scopes":
        return [", ".join(scope["name"] for scope in body["scopes"])]
    if command == "setBreakpoints":
        return list(map(_brief, body["breakpoints"]))
    return textwrap.wrap(body.get("description") or body.get("result") or "", 90)


def _describe_frame(frame: Body) -> str:
    path = frame.get("source", {}).get("path", "")
    if not path:
        return str(frame["name"])
    code = linecache.getline(path, frame["line"]).strip()
    return f"{frame['name']} at {os.path.basename(path)}:{frame['line']}    {code}"


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_nested(each)}" for key, each in value.items())
    return _nested(value)


def _nested(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{_brief(value)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_nested, value))}]"
    if isinstance(value, str):
        return os.path.basename(value) if os.path.isabs(value) else value.strip()
    return str(value).lower()


def _heading(text: str) -> None:
    print(f"\n{styled(BOLD, f'# {text}')}")


def _line(colour: str, arrow: str, name: str, details: str) -> None:
    print(f"{styled(colour, f'{arrow} {name}')} {details}".rstrip())

"""A notebook's front end, on Jupyter's own client."""

import asyncio
import contextlib
import itertools
import re
from dataclasses import dataclass, field

import zmq
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager

from tests.support import check_message, eventually

SECONDS = 120


def line_of(code, marker):
    (number,) = (at for at, line in enumerate(code.split("\n"), 1) if line.endswith(f"@{marker}"))
    return number


@dataclass
class Cell:
    reply: dict | None = None
    is_idle: bool = False
    messages: list = field(default_factory=list)

    @property
    def output(self):
        return "".join(each["text"] for each in self.of("stream"))

    def of(self, kind):
        return [each["content"] for each in self.messages if each["msg_type"] == kind]

    async def printed(self, text):
        await eventually(lambda: text in self.output, SECONDS)

    async def end(self):
        await eventually(lambda: self.reply and self.is_idle, SECONDS)
        return self.reply


class Notebook:
    def __init__(self, manager):
        self.manager = manager
        self.client = manager.client()
        self.events = []
        self._unclaimed = []
        self._requests = {}
        self._numbers = itertools.count(1)

    @property
    def pid(self):
        return self.manager.provisioner.process.pid

    @contextlib.asynccontextmanager
    async def connected(self):
        client = self.client
        client.start_channels()
        await client.wait_for_ready(SECONDS)
        readers = [client.get_shell_msg, client.get_control_msg, client.get_iopub_msg]
        tasks = [asyncio.create_task(self._read(each)) for each in readers]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            client.stop_channels()

    async def _read(self, receive):
        while True:
            message = await receive()
            kind, content = message["msg_type"], message["content"]
            if kind == "debug_event":
                self.events.append(content)
                self._unclaimed.append(content)
            elif request := self._requests.get(message["parent_header"].get("msg_id")):
                request.messages.append(message)
                request.is_idle |= content.get("execution_state") == "idle"
                request.reply = content if kind.endswith("_reply") else request.reply

    async def restart(self):
        await self.manager.restart_kernel()
        self._unclaimed.clear()
        # What is published before the client has subscribed again is lost.
        for _ in range(SECONDS):
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.send("shell", "kernel_info_request", {}).end(), 1)
                break

    def heart_beats(self):
        with zmq.Context() as context, context.socket(zmq.REQ) as socket:
            socket.connect(f"tcp://{self.manager.ip}:{self.manager.hb_port}")
            socket.send(b"ping")
            return socket.poll(SECONDS * 1000) and socket.recv() == b"ping"

    def send(self, channel, kind, content):
        message = self.client.session.msg(kind, content)
        request = self._requests[message["header"]["msg_id"]] = Cell()
        (sender := getattr(self.client, f"{channel}_channel")).send(message)
        # That goes by a shadow socket, and can use up the wake-up for a reply that has come.
        sender.socket.get(zmq.EVENTS)
        return request

    def start(self, code, **more):
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        return self.send("shell", "execute_request", content | more)

    async def run(self, code, **more):
        cell = self.start(code, **more)
        assert (await cell.end())["status"] == "ok", (cell.reply, cell.output)
        return cell.output

    async def response(self, command, **arguments):
        request = {"type": "request", "seq": next(self._numbers), "command": command}
        reply = await self.send(
            "control", "debug_request", request | {"arguments": arguments}
        ).end()
        assert (reply["request_seq"], reply["command"]) == (request["seq"], command)
        return reply

    async def ask(self, command, **arguments):
        reply = await self.response(command, **arguments)
        assert reply["success"], reply
        return reply["body"]

    async def event(self, name):
        found = await eventually(
            lambda: next((each for each in self._unclaimed if each["event"] == name), None), SECONDS
        )
        self._unclaimed.remove(found)
        check_message(found)
        return found["body"]

    async def debug(self, client="jupyterlab", **arguments):
        capabilities = await self.ask("initialize", clientID=client, adapterID="dap-cuda")
        await self.ask("attach", **arguments)
        await self.event("initialized")
        return capabilities

    async def break_at(self, path, *lines):
        wanted = [{"line": each} if isinstance(each, int) else each for each in lines]
        body = await self.ask("setBreakpoints", source={"path": path}, breakpoints=wanted)
        return body["breakpoints"]

    async def break_in(self, code, *markers):
        """Returns the cell's path, and the breakpoints."""
        path = (await self.ask("dumpCell", code=code))["sourcePath"]
        return path, await self.break_at(path, *(line_of(code, each) for each in markers))

    def latest(self, breakpoint):
        changes = (e["body"]["breakpoint"] for e in self.events if e["event"] == "breakpoint")
        return [breakpoint, *(each for each in changes if each["id"] == breakpoint["id"])][-1]

    async def break_in_python(self, code, *markers):
        path, breakpoints = await self.break_in(code, *markers)
        await self.verified(breakpoints)
        return path

    async def verified(self, breakpoints):
        await eventually(lambda: all(self.latest(e)["verified"] for e in breakpoints), SECONDS)

    async def halt(self):
        self.stop = await self.event("stopped")
        self.thread = self.stop["threadId"]
        self.stack = (await self.ask("stackTrace", threadId=self.thread))["stackFrames"]
        return self.places()[0]

    def places(self):
        return [
            (each["source"].get("path"), each["line"]) for each in self.stack if "source" in each
        ]

    async def go(self, command="continue"):
        await self.ask(command, threadId=self.thread)
        assert (await self.event("continued"))["threadId"] == self.thread

    async def values(self, frame=0, scope=0):
        scopes = (await self.ask("scopes", frameId=self.stack[frame]["id"]))["scopes"]
        body = await self.ask("variables", variablesReference=scopes[scope]["variablesReference"])
        return {each["name"]: each["value"] for each in body["variables"]}

    async def value(self, expression, frame=0, context="repl"):
        frame_id = self.stack[frame]["id"]
        body = await self.ask("evaluate", expression=expression, frameId=frame_id, context=context)
        return body["result"]


@contextlib.asynccontextmanager
async def notebook(prefix, env, cwd, **options):
    specs = KernelSpecManager(kernel_dirs=[str(prefix / "share/jupyter/kernels")])
    manager = AsyncKernelManager(kernel_name="dap-cuda", kernel_spec_manager=specs, **options)
    manager.connection_file = str(cwd / "connection.json")
    await manager.start_kernel(env=env, cwd=str(cwd))
    try:
        async with Notebook(manager).connected() as opened:
            yield opened
    finally:
        if manager.has_kernel:
            await manager.shutdown_kernel(now=True)


def plain(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)

"""The test client, which checks every message, and helpers for the test programs."""

import asyncio
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import psutil
import pytest

from dap_cuda.client.client import Client, RequestFailed
from dap_cuda.gdb.locate import find_debugger, tool_path
from tests import fork_server

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
DUMPS = ROOT / "tests" / "dumps"
# Every process of a test inherits this variable, which is how one that is left behind is found.
TAG = "DAP_CUDA_TEST_TAG"


class Marked:
    """A test program: `program.name` is the number of the line marked `@name`."""

    def __init__(self, name):
        self.path = str(PROGRAMS / name)
        for number, line in enumerate(Path(self.path).read_text().splitlines(), 1):
            if marker := re.search(r"(?://|#) @(\w+)", line):
                setattr(self, marker[1], number)


LAUNCHED = "[Launched by Python's MainThread]"
HOST = Marked("host.c")
GRID = Marked("grid.cu")
FORMS = Marked("forms/main.py")
# Each form's marker, the file that it is in, and what its kernel adds to `threadIdx.x` to get `v`.
FORM_LINES = [
    *(
        (name, FORMS, 100 * number)
        for number, name in enumerate(["raw", "escaped", "continued", "adjacent", "added"], 1)
    ),
    ("other_module", Marked("forms/parts.py"), 600),
    ("f_string", FORMS, 700),
    ("percent", FORMS, 800),
    ("format", FORMS, 900),
    ("substituted", FORMS, 1000),
    ("template", FORMS, 1100),
    ("jinja", FORMS, 1200),
    ("dedent", FORMS, 1300),
    ("replace", FORMS, 1400),
    ("appended", FORMS, 1500),
    ("from_file", Marked("forms/from_file.cu"), 1600),
    ("header", FORMS, 1700),
]


def form_breakpoints():
    by_file = {}
    for name, file, _ in FORM_LINES:
        by_file.setdefault(file.path, []).append(getattr(file, name))
    return by_file


def python_config(script, *args, **more):
    return {"program": script.path, "python": sys.executable, "args": list(args), **more}


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


needs_nvim_dap = pytest.mark.skipif(
    not (shutil.which("nvim") and os.environ.get("NVIM_DAP")),
    reason="needs nvim, and a checkout of nvim-dap in $NVIM_DAP",
)


def run_nvim(script, arguments, env, state_folder):
    """The script gets the adapter's interpreter and the arguments, and prints JSON."""
    command = ["nvim", "--headless", "--clean", "-n", "-l", script, sys.executable, *arguments]
    env = env | {"XDG_STATE_HOME": str(state_folder)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def nvrtc_caller(build):
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    folders = [str(library.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {
        "program": build("c++", "calls_nvrtc.cpp", "-g", "-ldl"),
        "args": [str(library)],
        "cwd": str(PROGRAMS),
        "env": {"LD_LIBRARY_PATH": os.pathsep.join(folders)},
    }


@functools.cache
def _dap_definitions():
    debugpy = Path(importlib.util.find_spec("debugpy").origin).parent
    return json.loads(next(debugpy.rglob("debugProtocol.json")).read_text())["definitions"]


@functools.cache
def _dap_validator(name):
    schema = {"$ref": f"#/definitions/{name}", "definitions": _dap_definitions()}
    return jsonschema.Draft4Validator(schema)


@functools.cache
def own_validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name.replace('/', '-')}.json").read_text())
    return jsonschema.Draft202012Validator(schema)


def check_message(message):
    name = message.get("event") or message["command"]
    kind = message["type"].capitalize()
    if message.get("success") is False:
        _dap_validator("ErrorResponse").validate(message)
    elif name.startswith("cuda/"):
        _dap_validator(kind).validate(message)
        own_validator(f"{name}.body").validate(message["body"])
    elif name == "changeCudaFocus":
        _dap_validator(kind).validate(message)
    else:
        _dap_validator(name[0].upper() + name[1:] + kind).validate(message)


@functools.lru_cache(maxsize=4096)
def _check_text(text: str) -> None:
    check_message(json.loads(text))


def tagged_processes(tag):
    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get(TAG) == tag and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
        except psutil.Error:
            continue
    return found


async def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)
    return result


def is_free(pid):
    """Whether a process is neither traced nor stopped."""
    status = Path(f"/proc/{pid}/status").read_text()
    return "TracerPid:\t0\n" in status and not re.search(r"State:\t[tTZ]", status)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def no_run_folder(env):
    return not [name for name in os.listdir(env["TMPDIR"]) if name.startswith("dap-cuda-")]


def server_path():
    return shutil.which("cuda-gdbserver", path=tool_path(find_debugger()))


def on_stdio(*arguments):
    return {"command": [server_path(), "--once", *map(str, arguments)]}


def command_line(env, *arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "dap_cuda", *map(str, arguments)]
    options = options if "input" in options else {"stdin": subprocess.DEVNULL} | options
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, **options)


def reported(env, command, *arguments, **options):
    """The exit status and the JSON report of a headless command."""
    done = command_line(env, command, "--json", *arguments, **options)
    report = json.loads(done.stdout)
    own_validator("report").validate(report)
    return done.returncode, report


class Dap(Client):
    def __init__(self, env, log):
        super().__init__(timeout=120, env=env)
        self.log = log
        self.received = []
        self.requests = []
        self.on_reverse_request = None

    async def start_adapter(self):
        if fork_server.stands_for(self.command, self._env):
            return await fork_server.shared().start(self._env)
        return await super().start_adapter()

    def on_sent(self, message):
        if message["type"] == "request":
            self.requests.append(message["seq"])

    def on_received(self, message):
        self.received.append(message)
        if message["type"] == "request":
            self.on_reverse_request(message)

    def check_transcript(self):
        for message in self.received:
            # The numbers are checked below. Without them, most messages have been seen before.
            text = json.dumps(message | dict.fromkeys(message.keys() & {"seq", "request_seq"}, 1))
            _check_text(text)
            assert "failed inside" not in text
        assert [each["seq"] for each in self.received] == list(range(1, len(self.received) + 1))
        answered = [each["request_seq"] for each in self.received if each["type"] == "response"]
        assert sorted(answered) == self.requests
        restarts = [each for each in self.received if each.get("command") == "restart"]
        assert len(self.named("terminated")) <= 1 + len(restarts)

    def named(self, name):
        return [each.get("body") for each in self.events if each["event"] == name]

    async def start(self, config, breakpoints=None, **traits):
        return await super().start({"logFile": str(self.log), **config}, breakpoints, **traits)

    async def refused(self, command, arguments=None):
        try:
            body = await self.request(command, arguments)
        except RequestFailed as error:
            return str(error)
        raise AssertionError(f"{command} succeeded: {body}")

    async def halt(self):
        """Waits for a stop, and keeps it, its thread and its top frame at hand."""
        self.stop = await self.stopped()
        self.thread = self.stop["threadId"]
        self.stack = await self.frames(self.thread)
        self.top = self.stack[0]
        return self.top["line"]

    async def go(self, command="continue", **more):
        await self.request(command, {"threadId": self.thread, **more})
        return await self.halt()

    def places(self):
        return [(each["name"], each["line"]) for each in self.stack]

    async def text(self, source=None):
        """The lines of a source that the adapter serves."""
        source = source or self.top["source"]
        return (await self.request("source", source))["content"].split("\n")

    async def value(self, expression, frame=None, context="watch"):
        arguments = {"expression": expression, "frameId": (frame or self.top)["id"]}
        return (await self.request("evaluate", arguments | {"context": context}))["result"]

    async def console(self, text):
        return (await self.request("evaluate", {"expression": text, "context": "repl"}))["result"]

    async def focus(self, **coordinates):
        await self.request("cuda/focus", coordinates)
        return await self.halt()

    async def neighbour(self, lane):
        """Moves to another lane of the focused warp, which is sure to be where the stop is."""
        await self.focus(lane=lane)
        block, thread = await self.where()
        return block * 256 + thread

    async def where(self):
        focus = (await self.request("cuda/focus"))["focus"]
        return focus["block"][0], focus["thread"][0]

    async def threads(self):
        return (await self.request("threads"))["threads"]

    async def set_variable(self, parent, name, value):
        arguments = {"variablesReference": parent["variablesReference"], "name": name}
        return (await self.request("setVariable", arguments | {"value": value}))["value"]

    async def exit_code(self):
        event = await self.event("exited", "stopped", "terminated")
        assert event["event"] == "exited", (event, self.output("console", "important"))
        await self.event("terminated")
        return event["body"]["exitCode"]

    async def finish(self):
        await self.request("continue", {"threadId": self.thread})
        return await self.exit_code()

    async def printed(self, text):
        await eventually(lambda: text in self.output("stdout"))

    def latest(self, breakpoint):
        changes = (each["breakpoint"] for each in self.named("breakpoint"))
        return [breakpoint, *(each for each in changes if each["id"] == breakpoint["id"])][-1]

    def debugger(self):
        (child,) = self.started("--interpreter=mi3")
        return child

    def started(self, word):
        """The adapter's children that have this word in their command line."""
        children = psutil.Process(self.process.pid).children()
        return [each for each in children if word in each.cmdline()]

"""Typed MI commands. Users' text reaches cuda-gdb only through `quote`."""

import mmap
import re
from collections.abc import Awaitable, Callable

from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.breakpoints import (
    BreakpointManager,
    at_function,
)
from dap_cuda.gdb.process import GdbError, Reply
from dap_cuda.gdb.records import Frame, HostThreadInfo
from dap_cuda.gdb.unwinding import Unwinder
from dap_cuda.mi.quoting import on_console, quote

_REQUIRED_SETTINGS = ("confirm off", "pagination off", "cuda coalescing off")
# These come and go between versions, and none is essential.
_OPTIONAL_SETTINGS = (
    "width 0",
    "debuginfod enabled off",
    "charset UTF-8",
    "print object on",
    "print static-members off",
    "print null-stop on",
    "print characters 4096",
    "print max-depth 3",
    "print frame-arguments none",
    "max-value-size 16777216",
    "unwindonsignal on",
    "mem inaccessible-by-default off",
    "cuda api_failures hide",
    "cuda context_events on",
    "cuda printf_flushing on",
    "cuda device_resume_on_cpu_dynamic_function_call off",
)
# Each of these would read the MI stream as its own input, or replace the debuggee behind our back.
# The number is the shortest abbreviation that cuda-gdb accepts.
_REFUSED_COMMANDS = {
    **{"commands": 4, "define": 3, "document": 3, "if": 2, "while": 3, "actions": 2},
    **{"python-interactive": 7, "pi": 2, "guile-repl": 2, "compile": 5, "expression": 4},
    **{"explore": 4, "shell": 3, "!": 1, "edit": 2, "run": 1, "start": 5, "starti": 6},
    **{"attach": 2, "detach": 3, "kill": 1, "target": 3, "quit": 1, "exit": 3},
}
_PAGE = 4096
_MAX_PROLOGUE = 4096
_SENT_BY_KERNEL = 128
_MAP_FAILED = 2**64 - 1


class Gdb(Unwinder):
    def __init__(self, trace: Callable[[str, str], None]) -> None:
        super().__init__(trace)
        self.breakpoints = BreakpointManager(self)
        self.before_user_command: Callable[[str], Awaitable[None]] | None = None
        # How often the user may have changed a variable.
        self.assignments = 0

    async def configure(self) -> None:
        replies = await self.send_all(f"-gdb-set {each}" for each in _REQUIRED_SETTINGS)
        if refusal := next((reply.error for reply in replies if reply.error), None):
            raise UserError(
                f"The debugger is not a usable cuda-gdb: it said '{refusal}'. "
                'Point "debuggerPath" at cuda-gdb, or run `dap-cuda setup`.'
            )
        await self.send_all(f"-gdb-set {each}" for each in _OPTIONAL_SETTINGS)
        await self.send("-enable-pretty-printing")
        await self.console("handle SIGPIPE SIG32 SIG33 SIG34 nostop noprint pass")
        # cuda-gdb wakes itself with SIGURG. If it may pass one on, it can do so unread, and hang.
        await self.console("handle SIGSTOP SIGURG nopass")

    async def console(self, command: str) -> Reply:
        return await self.send(on_console(command))

    async def user_command(self, command: str) -> Reply:
        word = next(iter(re.findall(r"!|[\w-]+", command)), "")
        opens_python_block = command.strip() in ("py", "python")
        if opens_python_block or any(
            name.startswith(word) and len(word) >= shortest
            for name, shortest in _REFUSED_COMMANDS.items()
        ):
            raise UserError(
                f"`{word}` cannot be used here: it needs cuda-gdb's own prompt, or ends the debug "
                "session. Use the editor's controls, or put it in a file and `source` that."
            )
        if re.fullmatch(r"\s*i(?:nfo?)?\s+source\s*", command):
            raise UserError("`info source` crashes cuda-gdb in code that has line tables only.")
        if self.before_user_command:
            await self.before_user_command(command)
        self.assignments += 1
        return await self.console(command)

    async def stop_on_kernel_launch(self, enabled: bool) -> None:
        # Newer versions take on and off; the one that is not understood is refused.
        values = ("application", "on") if enabled else ("none", "off")
        for value in values:
            (reply,) = await self.send_all([f"-gdb-set cuda break_on_launch {value}"])
            if reply.error is None:
                return
        raise GdbError(f"This cuda-gdb cannot stop at kernel launches: {reply.error}")

    async def load_program(self, path: str) -> None:
        await self.console(f"file {console_word(path)}")

    async def process_id(self) -> int | None:
        (inferior, *_) = (await self.send("-list-thread-groups")).results["groups"]
        return int(inferior["pid"]) if "pid" in inferior else None

    async def executable(self) -> str:
        (inferior, *_) = (await self.send("-list-thread-groups")).results["groups"]
        return str(inferior.get("executable", "")).removeprefix("target:")

    async def version(self) -> str:
        """Such as "13.0", or "" if it does not say."""
        text = (await self.send("-gdb-version")).console
        found = re.search(r"cuda-gdb (\d+\.\d+)|(\d+\.\d+) release", text)
        return found[1] or found[2] if found else ""

    async def write_gpu_dump(self, path: str) -> None:
        """Takes as long as the GPU's memory does."""
        command = f"gcore --no-cpu --cuda-core-file {path}"
        if (reply := await self.post(on_console(command))).error:
            raise GdbError(reply.error)

    async def call(self, function: str, *arguments: int | str) -> int:
        """Calls a function of the C library that returns an int, in the selected host thread."""
        return int((await self.send(c_call(function, *arguments))).value)

    async def map_memory(self, size: int, protection: int) -> int:
        """Has the selected host thread call mmap."""
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        kind = "void*(*)(void*,unsigned long,int,int,int,long)"
        call = f"(({kind})%s)(0,{size},{protection},{flags},-1,0)"
        # Another thread could cut the call short, at a breakpoint.
        with self.setting("scheduler-locking", "on", "replay"):
            try:
                # The plain name makes cuda-gdb read all the debug information of conda's Python,
                # which takes seconds, and slows the loading of every library after it.
                base = await self.evaluate_integer(call % "__mmap")
            except GdbError:
                base = await self.evaluate_integer(call % "mmap")
        if base == _MAP_FAILED:
            raise GdbError("The program cannot map more memory.")
        return base

    async def source_files(self, basename: str = "") -> list[str]:
        """The files in the debug information loaded so far, or those named like `basename`."""
        command = "-file-list-exec-source-files"
        if basename:
            command += " --basename -- " + re.sub(r"[^\w-]+", ".*", f"/{basename}", flags=re.ASCII)
        (reply,) = await self.send_all([command])
        files = [] if reply.error else reply.results.get("files", [])
        return [each.get("fullname") or each["file"] for each in files]

    async def places_of_type(self, name: str) -> list[tuple[str, int]]:
        """The file and line of each type of that name."""
        pattern = re.sub(r"\W", ".", name)
        (reply,) = await self.send_all([f"-symbol-info-types --name {quote(f'^{pattern}$')}"])
        return [
            (file.get("fullname") or file["filename"], int(each["line"]))
            for file in (reply.results.get("symbols") or {}).get("debug", [])
            for each in file["symbols"]
            if each["name"] == name and "line" in each
        ]

    async def host_threads(self) -> list[HostThreadInfo]:
        reply = await self.send("-thread-info")
        return [HostThreadInfo.parse(each) for each in reply.results.get("threads", [])]

    async def threads_by_handle(self, threads: list[HostThreadInfo]) -> dict[int, int]:
        """Their numbers by pthread handle, which cuda-gdb lists only if libthread_db fits."""
        replies = await self.send_all(
            f"-data-evaluate-expression --thread {each.number} --frame 0 $fs_base"
            for each in threads
        )
        on_x86 = (reply.results.get("value", "") for reply in replies)
        return {
            each.handle or (int(base) if base.isdecimal() else 0): each.number
            for each, base in zip(threads, on_x86, strict=True)
        }

    async def describe_addresses(self, addresses: list[int]) -> str:
        """Their symbols and libraries. A frame that has a source line does not name its library."""
        replies = await self.send_all(on_console(f"info symbol {each:#x}") for each in addresses)
        return "".join(reply.console for reply in replies)

    async def section_at(self, address: int) -> tuple[str, str] | None:
        """Its name, and the file that it is in. For GPU code, that is cuda-gdb's copy."""
        described = await self.describe_addresses([address])
        found = re.search(r" in section (\S+) of (/.*)$", described, re.MULTILINE)
        return (found[1], found[2]) if found else None

    async def sender_of_sigint(self) -> int | None:
        """For the selected host thread. It is 0 for the terminal, and None if unknown."""
        # A sender outside the program's container has the id 0 there.
        pid = "$_siginfo._sifields._kill.si_pid"
        sender = f"$_siginfo.si_code == {_SENT_BY_KERNEL} ? 0 : {pid} ? {pid} : -1"
        (reply,) = await self.send_all([c_evaluation(f"$_siginfo.si_signo == 2 ? ({sender}) : -1")])
        value = str(reply.results.get("value", ""))
        return int(value) if value.isdecimal() else None

    async def function_start(self, pointer: str = "$pc") -> int:
        printed = await self.evaluate(pointer)
        offset = re.search(r"\+(\d+)>$", printed)
        address = re.search(r"0x[0-9a-f]+", printed)
        return (int(address[0], 16) if address else 0) - (int(offset[1]) if offset else 0)

    async def end_of_prologue(self, top: Frame) -> int | None:
        """Where the body of the selected top frame's function begins, if that is still ahead."""
        start = await self.function_start()
        # Only a breakpoint tells; it has a location in each function of that name.
        probe = await self.breakpoints.probe(at_function(top.function))
        addresses = (each.address for each in probe.locations)
        body = min((each for each in addresses if 0 <= each - start < _MAX_PROLOGUE), default=0)
        return body if body > top.address else None

    async def is_at_entry(self) -> bool:
        """Whether the selected frame is at the first instruction of its function."""
        return is_function_entry(await self.evaluate("$pc"))

    async def is_at_start_of(self, file: str, line: int) -> bool:
        """Whether the selected frame is at the first instruction that its function has there."""
        place = f"-source {console_word(file)} -line {line}"
        (reply,) = await self.send_all([on_console(f"info line {place}")])
        starts = [int(each, 16) for each in re.findall(r"at address (0x\w+)", reply.console)]
        function = await self.function_start()
        first = min((each for each in starts if each >= function), default=None)
        return first == (await self.selected_frame()).address

    async def selected_frame(self) -> Frame:
        return Frame.parse((await self.send("-stack-info-frame")).results["frame"])

    async def is_tail_call(self) -> bool:
        """Whether the selected frame is one that cuda-gdb has inferred, and nothing returns to."""
        return "\n tail call frame" in (await self.console("info frame")).console

    async def entry_line(self, address: int) -> int | None:
        """The first line of the function around an address, which is the one with its name."""
        start = await self.function_start(f"(void(*)()){address:#x}")
        return (await self.line_at(start))[1] or None

    async def line_at(self, address: int) -> tuple[str, int]:
        """The file is named as it was given to the compiler. With no line, that is 0."""
        reply = await self.console(f"info line *{address:#x}")
        place = re.match(r'Line (\d+) of "(.*?)"', reply.console)
        return (place[2], int(place[1])) if place else ("", 0)

    async def is_on_arm(self) -> bool:
        """Needs a host thread selected."""
        return bool(await self.evaluate_integer("$_isvoid($rdi)"))

    async def set_registers(self, values: dict[str, int]) -> None:
        # cuda-gdb unwinds after each change, and a stray address can make it fail.
        with self.unwinding_at_most(1):
            for name, value in values.items():
                await self.evaluate_integer(f"{name} = {value:#x}")

    async def evaluate(self, expression: str) -> str:
        return (await self.send(evaluation(expression))).value

    async def evaluate_integer(self, expression: str) -> int:
        """The expression is C, whatever the language of the program."""
        reply = await self.send(c_evaluation(f"(unsigned long long)({expression})"))
        return int(reply.results["value"], 0)

    async def types_of(self, expressions: list[str]) -> list[str]:
        """Their types with typedefs resolved, or "" where not valid. Evaluates nothing."""
        replies = await self.send_all(on_console(f"ptype/rmt ({each})") for each in expressions)
        return ["" if reply.error else type_names.from_ptype(reply.console) for reply in replies]

    async def real_types(self, expressions: list[str]) -> list[str]:
        """For a pointer or reference to an object of a derived class, its true type, or else ""."""
        replies = await self.send_all(on_console(f"whatis ({each})") for each in expressions)
        found = (re.search(r"/\* real type = (.*?) \*/", reply.console) for reply in replies)
        return [match[1] if match else "" for match in found]

    async def complete(self, line: str) -> list[str]:
        reply = await self.send(f"-complete {quote(line)}")
        return list(reply.results.get("matches", []))

    async def read_host_memory(self, address: int, count: int) -> bytes:
        """Up to `count` bytes. On device memory this command would give zeros."""
        reply = await self.send(f"-data-read-memory-bytes {address:#x} {count}")
        block = reply.results["memory"][0]
        if int(block["begin"], 16) != address:
            raise GdbError(f"Cannot read memory at {address:#x}.")
        return bytes.fromhex(block["contents"])

    async def read_host_pieces(self, addresses: list[int], count: int) -> list[bytes]:
        """Leaves out those that cannot be read."""
        replies = await self.send_all(
            f"-data-read-memory-bytes {at:#x} {count}" for at in addresses
        )
        blocks = (reply.results["memory"][0] for reply in replies if reply.error is None)
        return [bytes.fromhex(block["contents"]) for block in blocks]

    async def read_host_string(self, address: int, limit: int) -> bytes:
        data = bytearray()
        while len(data) < limit:
            start = address + len(data)
            # Ending on a page boundary keeps a short string from reaching unmapped memory.
            count = _PAGE - start % _PAGE + len(data) // _PAGE * _PAGE
            text, terminator, _ = (await self.read_host_memory(start, count)).partition(b"\0")
            data += text
            if terminator:
                return bytes(data)
        raise GdbError(f"The text at {address:#x} is longer than {limit >> 20} MiB.")

    async def write_host_memory(self, address: int, data: bytes) -> None:
        await self.send(f"-data-write-memory-bytes {address:#x} {data.hex()}")


def is_function_entry(printed_pc: str) -> bool:
    return re.search(r"\+\d+>$|^0x\w+$", printed_pc) is None


def console_word(text: str) -> str:
    """For the console's own word splitter, which is not MI's."""
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def evaluation(expression: str) -> str:
    return f"-data-evaluate-expression {quote(expression)}"


def c_evaluation(expression: str) -> str:
    return f"-data-evaluate-expression --language c {quote(expression)}"


def c_call(function: str, *arguments: int | str) -> str:
    types = ",".join("long" if isinstance(each, int) else "char*" for each in arguments)
    values = ",".join(str(each) if isinstance(each, int) else quote(each) for each in arguments)
    return c_evaluation(f"((int(*)({types})){function})({values})")

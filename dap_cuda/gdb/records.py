"""What cuda-gdb reports about frames, stops and breakpoints, as types."""

import re
import signal
from dataclasses import dataclass, field, replace

from dap_cuda.mi.records import Results, values_of
from dap_cuda.protocol.cuda import Dim3, Focus

# A signal's name goes on with the exception's number.
GPU_EXCEPTION = "CUDA_EXCEPTION"


def parse_dim3(text: str) -> Dim3:
    x, y, z = text.strip("()").split(",")
    return int(x), int(y), int(z)


def parse_address(text: str) -> int | None:
    match = re.match(r"0x[0-9a-f]+", text)
    return int(match[0], 16) if match else None


def parse_focus(results: Results) -> Focus | None:
    fields = next(iter(values_of(results, "CudaFocus")), None)
    if not fields or any("invalid" in value for value in fields.values()):
        return None
    numbers = {key: int(fields[key]) for key in ("kernel", "grid", "device", "sm", "warp", "lane")}
    block, thread = parse_dim3(fields["blockIdx"]), parse_dim3(fields["threadIdx"])
    return Focus(block=block, thread=thread, **numbers)


@dataclass(frozen=True)
class Frame:
    level: int
    address: int
    function: str
    file: str
    line: int
    library: str = ""
    # The symbol of the inlined function that the line is in, where that has no frame of its own.
    inlined: str = ""
    # For the site of a fault: the file and line that this function was inlined at.
    inlined_at: tuple[str, int] = ("", 0)

    @classmethod
    def parse(cls, fields: Results) -> "Frame":
        return cls(
            level=int(fields.get("level", 0)),
            address=parse_address(fields.get("addr", "")) or 0,
            function=fields.get("func", "??"),
            file=fields.get("fullname") or fields.get("file", ""),
            line=int(fields.get("line", 0)),
            library=fields.get("from", ""),
            inlined=fields.get("inline_function", ""),
        )


@dataclass(frozen=True)
class Stop:
    reasons: tuple[str, ...]
    host_thread: int
    focus: Focus | None
    frame: Frame | None
    breakpoint: int | None
    signal: str
    meaning: str
    # After a GPU fault `frame` is somewhere past the instruction at fault, which is this one.
    fault_site: Frame | None
    exit_code: int | None
    # The values before and after, by watchpoint. A read has only the second.
    watched: dict[int, tuple[str | None, str]] = field(default_factory=dict)
    # The watchpoints that cuda-gdb has deleted, as their frame has returned.
    out_of_scope: frozenset[int] = frozenset()
    # The driver's own words on a GPU exception, from 13.1.
    message: str = ""

    @classmethod
    def parse(cls, results: Results) -> "Stop":
        def first(key: str, default: str = "") -> str:
            return str(next(iter(values_of(results, key)), default))

        reasons = tuple(values_of(results, "reason"))
        frames = values_of(results, "frame")
        fault_pc = parse_address(first("pc"))
        site = Frame(
            0, fault_pc or 0, first("function"), first("filename"), int(first("line", "0"))
        )
        site = replace(site, inlined_at=(first("inline_filename"), int(first("inline_line", "0"))))
        return cls(
            reasons=reasons,
            host_thread=int(first("thread-id", "1")),
            focus=parse_focus(results),
            frame=Frame.parse(frames[0]) if frames else None,
            breakpoint=int(first("bkptno", "0")) or None,
            signal=first("signal-name"),
            meaning=first("signal-meaning") or first("exception_name"),
            fault_site=site if fault_pc is not None else None,
            exit_code=_exit_code(reasons, first("exit-code", "0"), first("signal-name")),
            watched=_watched(results),
            out_of_scope=frozenset(map(int, values_of(results, "wpnum"))),
            message=first("message"),
        )

    @classmethod
    def killed(cls) -> "Stop":
        return cls.parse({"reason": "exited-signalled", "signal-name": "SIGKILL"})

    @property
    def is_gpu_exception(self) -> bool:
        return self.signal.startswith(GPU_EXCEPTION)

    @property
    def ends_step(self) -> bool:
        return bool({"end-stepping-range", "function-finished"} & set(self.reasons))


def _watched(results: Results) -> dict[int, tuple[str | None, str]]:
    points = [each for key in ("wpt", "hw-rwpt", "hw-awpt") for each in values_of(results, key)]
    values = values_of(results, "value")
    # With several at once, there is no telling which values are whose.
    change = values[0] if len(points) == len(values) == 1 else {}
    return {
        int(each["number"]): (change.get("old"), change.get("new") or change.get("value", ""))
        for each in points
    }


def _exit_code(reasons: tuple[str, ...], octal: str, signal_name: str) -> int | None:
    if "exited-signalled" in reasons:
        real_time = re.fullmatch(r"SIG(\d+)", signal_name)
        return 128 + (int(real_time[1]) if real_time else getattr(signal, signal_name, 0))
    return int(octal, 8) if {"exited", "exited-normally"} & set(reasons) else None


@dataclass(frozen=True)
class Location:
    address: int
    line: int
    # cuda-gdb switches a location off, and says nothing, when the condition makes no sense there.
    bad_condition: bool


@dataclass(frozen=True)
class GdbBreakpoint:
    number: int
    hits: int
    locations: tuple[Location, ...]
    # If it has one location.
    function: str = ""

    @classmethod
    def parse(cls, fields: Results) -> "GdbBreakpoint":
        """Leaves out pending locations, and the disabled ones on a kernel's host stub."""
        listed = fields.get("locations") or [{**fields, "enabled": "y"}]
        locations = tuple(
            Location(address, int(each.get("line", 0)), each["enabled"].startswith("N"))
            for each in listed
            if each["enabled"] != "n"
            and (address := parse_address(each.get("addr", ""))) is not None
        )
        return cls(
            int(fields["number"]), int(fields.get("times", 0)), locations, fields.get("func", "")
        )


@dataclass(frozen=True)
class HostThreadInfo:
    number: int
    name: str
    system_id: str
    handle: int

    @classmethod
    def parse(cls, fields: Results) -> "HostThreadInfo":
        described = fields.get("target-id", "")
        system_id = re.search(r"(?:LWP |process |^Thread \d+\.)(\d+)", described)
        handle = parse_address(described.removeprefix("Thread ")) or 0
        name = fields.get("name", "")
        return cls(int(fields["id"]), name, system_id[1] if system_id else "", handle)

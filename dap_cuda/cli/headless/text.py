"""A stop as a person would paste it into a bug report."""

import os
import re
import signal
import textwrap
from collections.abc import Iterator

from dap_cuda.cli.style import BOLD, CYAN, DIM, RED, YELLOW, styled
from dap_cuda.protocol.report import Crowd, Frame, Report, Stop

_WIDTH = 100
_MOST_ROWS = 12
# The program's data must not drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_ENDINGS = {
    "faulted": "The program was ended after the fault.",
    "timeout": "The program was ended, as the time was up.",
    "interrupted": "The program was ended.",
    "detached": "Detached from the program.",
}
_SIGNAL_OF_STATUS = {
    128 + signal.Signals[f"SIG{name}"]: f"SIG{name}"
    for name in ("HUP", "INT", "ILL", "ABRT", "BUS", "FPE", "KILL", "SEGV", "PIPE", "TERM")
}


def describe_stop(stop: Stop) -> str:
    who = f"process {stop.pid}" if stop.pid else ""
    who = who if stop.rank is None else f"rank {stop.rank}, {who}"
    heading = styled(RED if stop.is_fault else BOLD, _safe(stop.title))
    lines = [f"{heading} ({who})" if who else heading]
    lines += textwrap.wrap(_safe(stop.detail), _WIDTH)
    if stop.thread:
        lines.append(f"Thread: {_safe(stop.thread)}")
    for title, rows in _sections(stop):
        if rows:
            lines += ["", styled(BOLD, title), *(f"  {row}".rstrip() for row in rows)]
    return "\n".join(["", *lines, ""])


def describe_ending(report: Report) -> str:
    if report.exit_code == 0 and not report.stops:
        return ""
    if report.exit_code is not None:
        # Only a sign: a program can also exit with that status by itself.
        name = _SIGNAL_OF_STATUS.get(report.exit_code)
        meaning = f", the usual sign of {name}" if name else ""
        return f"The program exited with status {report.exit_code}{meaning}."
    return _ENDINGS.get(report.outcome, "")


def _sections(stop: Stop) -> Iterator[tuple[str, list[str]]]:
    middle = _frame_shown(stop)
    yield _place(middle.path, middle.line) if middle else "", list(_source(stop, middle))
    yield "Stack", list(map(_frame, stop.frames))
    is_top = middle is None or middle is stop.frames[0]
    rows = [f"{styled(CYAN, _safe(name))} = {_safe(value)}" for name, value in stop.locals.items()]
    yield "Locals" if middle is None or is_top else f"Locals of {_safe(middle.name)}", rows
    yield (
        "Printed",
        [
            f"{styled(CYAN, _safe(each.expression))} = "
            + (_safe(each.value or "") if each.error is None else f"<{_safe(each.error)}>")
            for each in stop.prints
        ],
    )
    others = stop.other_threads
    yield "Threads of this block", _crowds(others.block, "thread")
    yield "Warps of this kernel on the GPU", _crowds(others.grid, "warp")
    yield (
        "Host threads",
        [
            f"{_safe(each.name)}{f' in {_frame(each.frame)}' if each.frame else ''}"
            for each in others.host
        ],
    )
    yield "Python stack", list(map(_frame, stop.python_stack))
    yield "Core dump", [_safe(stop.dump)] if stop.dump else []


def _frame_shown(stop: Stop) -> Frame | None:
    return stop.frames[stop.source_frame] if stop.source and stop.frames else None


def _source(stop: Stop, frame: Frame | None) -> Iterator[str]:
    width = len(str(stop.source[-1].line)) if stop.source else 0
    for each in stop.source:
        row = f"{each.line:>{width}}  {_safe(each.text)}"
        yield styled(YELLOW, f"> {row}") if frame and each.line == frame.line else f"  {row}"


def _crowds(crowds: list[Crowd], unit: str) -> list[str]:
    width = max((len(str(each.count)) for each in crowds), default=0)
    rows = [
        f"{each.count:>{width}} {unit}{'s' * (each.count != 1)} "
        f"{f'at {_place(each.path, each.line)}' if each.path else 'at no known line'} "
        + styled(DIM, f"({each.which})")
        for each in crowds[:_MOST_ROWS]
    ]
    rest = sum(each.count for each in crowds[_MOST_ROWS:])
    return rows + [f"{rest} more elsewhere"] * bool(rest)


def _frame(frame: Frame) -> str:
    return _safe(frame.name) + (f" at {_place(frame.path, frame.line)}" if frame.path else "")


def _place(path: str | None, line: int | None) -> str:
    return f"{_safe((path or '').removeprefix(os.path.join(os.getcwd(), '')))}:{line}"


def _safe(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\n", " "))

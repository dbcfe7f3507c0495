"""A stop as a person would paste it into a bug report."""

import itertools
import os
import re
import signal
import textwrap
from collections.abc import Iterator

from dap_cuda.cli.style import BOLD, CYAN, DIM, RED, YELLOW, styled
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.protocol.report import HANG, Crowd, Frame, Report, Stop

WIDTH = 100
_MOST_ROWS = 12
_MOST_LOCALS = 16
_MOST_LAUNCHES = 4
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


def describe_stop(stop: Stop, is_verbose: bool) -> str:
    who = f"process {stop.pid}" if stop.pid else ""
    who = who if stop.rank is None else f"rank {stop.rank}, {who}"
    heading = styled(RED if stop.is_fault else BOLD, safe(stop.title))
    lines = [f"{heading} ({who})" if who else heading]
    for text in (stop.detail, stop.more * is_verbose):
        lines += textwrap.wrap(safe(text), WIDTH)
    if stop.thread:
        lines.append(f"Thread: {_name(stop.thread, is_verbose)}")
    for title, rows in _sections(stop, is_verbose):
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


def _sections(stop: Stop, is_verbose: bool) -> Iterator[tuple[str, list[str]]]:
    place = stop.place if stop.source else None
    yield _place(place.path, place.line) if place else "", list(_source(stop, place))
    is_top = place is None or [place] == stop.frames[:1]
    names = list(stop.locals) if is_verbose else _locals_that_matter(stop)
    rows = [f"{styled(CYAN, safe(name))} = {safe(stop.locals[name])}" for name in names]
    rows += _left_out(len(stop.locals) - len(names), "more")
    yield "Locals" if place is None or is_top else f"Locals of {safe(place.name)}", rows
    yield (
        "Printed",
        [
            f"{styled(CYAN, safe(each.expression))} = "
            + (safe(each.value or "") if each.error is None else f"<{safe(each.error)}>")
            for each in stop.prints
        ],
    )
    yield "Stack", describe_stack(stop.frames, is_verbose)
    yield "Python stack", describe_stack(stop.python_stack, is_verbose)
    launches = stop.launches[: None if is_verbose else _MOST_LAUNCHES]
    yield (
        "Last launches, the latest first",
        [
            describe_frame(Frame(each.kernel, each.path, each.line))
            + f" ({each.count:,} times)" * (each.count > 1)
            for each in launches
        ],
    )
    # What everyone else is doing explains a hang. Otherwise it tells something only if they differ.
    others, shows_all = (
        stop.other_threads,
        is_verbose or stop.reason == "pause" or stop.check == HANG,
    )
    if shows_all or len(others.block) > 1:
        yield "Threads of this block", _crowds(others.block, "thread")
    if shows_all:
        yield "Warps of this kernel on the GPU", _crowds(others.grid, "warp")
        hosts = [each for each in others.host if is_verbose or _is_users(each.frame)]
        rows = [safe(e.name) + (f" in {describe_frame(e.frame)}" if e.frame else "") for e in hosts]
        yield "Host threads", rows + _left_out(len(others.host) - len(hosts), "in library code")
    yield "Core dump", [safe(stop.dump)] if stop.dump else []


def _locals_that_matter(stop: Stop) -> list[str]:
    """All of a few. Of many, or of Python's at a kernel's fault, those that the source shows."""
    is_launch = stop.place is not None and stop.place not in stop.frames
    if not stop.source or not (is_launch or len(stop.locals) > _MOST_LOCALS):
        return list(stop.locals)
    lines = [e for e in stop.source if not is_launch or (stop.place and e.line == stop.place.line)]
    words = set(re.findall(r"\w+", " ".join(each.text for each in lines)))
    return [name for name in stop.locals if name in words]


def describe_stack(frames: list[Frame], is_verbose: bool) -> list[str]:
    rows: list[str] = []
    has_own = any(map(_is_users, frames))
    for is_shown, group in itertools.groupby(frames, lambda each: is_verbose or _is_users(each)):
        run = list(group)
        # The innermost says what failed, and with none of the user's, the others are all there is.
        kept = len(run) if is_shown or not has_own else int(not rows)
        kept += len(run) == kept + 1
        rows += [describe_frame(each, is_verbose) for each in run[:kept]]
        rows += _left_out(len(run) - kept, "frames of library code")
    return rows


def _is_users(frame: Frame | None) -> bool:
    return frame is not None and frame.path is not None and not is_library_code(frame.path)


def _left_out(count: int, what: str) -> list[str]:
    return [styled(DIM, f"({count} {what}; --verbose shows them)")] if count else []


def _source(stop: Stop, frame: Frame | None) -> Iterator[str]:
    width = len(str(stop.source[-1].line)) if stop.source else 0
    for each in stop.source:
        row = f"{each.line:>{width}}  {safe(each.text)}"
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


def describe_frame(frame: Frame, is_verbose: bool = False) -> str:
    return _name(frame.name, is_verbose) + (
        f" at {_place(frame.path, frame.line)}" if frame.path else ""
    )


def _name(name: str, is_verbose: bool) -> str:
    """A library's kernel can have a screenful of template arguments."""
    if len(name) > WIDTH and not is_verbose:
        name = re.sub(r"<.*>", "<...>", name, count=1)
    return safe(name)


def _place(path: str | None, line: int | None) -> str:
    return f"{safe((path or '').removeprefix(os.path.join(os.getcwd(), '')))}:{line}"


def safe(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text.replace("\n", " "))

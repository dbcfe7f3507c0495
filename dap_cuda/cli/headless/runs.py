"""Checks that cannot share a process each get a run of the program, and all share one report."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dap_cuda.cli.headless.job import Job
from dap_cuda.errors import UserError
from dap_cuda.gdb.locate import find_sanitizer
from dap_cuda.protocol.config import CHECKS
from dap_cuda.protocol.report import Report
from dap_cuda.targets.sanitizer_tools import TOOLS

_FOR_FIRST_RUN = ("captureLaunch", "captureTo", "recordTo", "resultsTo")


def grouped(checks: Iterable[str]) -> list[list[str]]:
    """The checks of each run: those under cuda-gdb together, and each of the sanitizer's alone."""
    wanted = list(dict.fromkeys(checks))
    debugged = [each for each in wanted if each not in TOOLS]
    return [debugged] * bool(debugged) + [[each] for each in TOOLS if each in wanted]


def runs_of(job: Job) -> list[Job]:
    if not any(each in TOOLS for each in job.checks):
        return [job]
    if not job.is_local_launch:
        raise UserError(
            f"{listed(TOOLS)} are checked only in a program that dap-cuda starts on this machine. "
            "Run dap-cuda there, or name the other checks with --check."
        )
    # Now, as the run that needs it may be an hour away.
    find_sanitizer(str(job.config.get("debuggerPath") or ""))
    groups = grouped(job.checks)
    needs_debugger = job.lines or job.functions or job.writes or job.config.get("captureLaunch")
    if needs_debugger and groups[0][0] in TOOLS:
        groups.insert(0, [])
    config = {key: value for key, value in job.config.items() if key not in _FOR_FIRST_RUN}
    later = replace(job, lines={}, functions=[], writes=[])
    first = replace(job, config=job.config | {"checks": groups[0]})
    return [first, *(replace(later, config=config | {"checks": each}) for each in groups[1:])]


def announcement(runs: Sequence[Job]) -> str:
    purposes = [f"for {purpose(each)}" for each in runs]
    times = "once" if len(runs) == 1 else f"{len(runs)} times"
    return f"The program will be run {times}: {'; '.join(purposes)}."


def purpose(run: Job) -> str:
    has_breakpoints = run.lines or run.functions or run.writes
    return listed(run.checks) or ("the breakpoints" if has_breakpoints else "the capture")


def summary(report: Report, done: Sequence[Job], left: Sequence[Job]) -> str:
    counts = Counter(each.check for each in report.stops if each.check in CHECKS)
    found = ", ".join(f"{count} by {check}" for check, count in counts.items())
    ran = listed([check for each in done for check in each.checks])
    missed = listed([check for each in left for check in each.checks])
    until = " before the program failed" * bool(report.exit_code)
    sentences = [f"Findings: {found}." if found else f"No finding by {ran}{until}." * bool(ran)]
    sentences.append(f"Not checked to the end: {missed}." * bool(missed))
    return " ".join(filter(None, sentences))


def listed(words: Iterable[str]) -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def input_position() -> int | None:
    """Standard input can be given to each run if it is a file."""
    with contextlib.suppress(OSError):
        return os.lseek(0, 0, os.SEEK_CUR)
    return None

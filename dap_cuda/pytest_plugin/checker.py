"""The plug-in in the user's pytest: has the tests run under the checks, and then fails the guilty.

A finding ends the pytest that runs under the checks, and another takes the remaining tests. So a
fault spoils no other test, and a kernel that two tests use fails both.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import pytest

from dap_cuda.cli.headless.options import check_names
from dap_cuda.cli.headless.runs import grouped, listed
from dap_cuda.cli.headless.text import describe_stop
from dap_cuda.protocol.config import CHECKS
from dap_cuda.protocol.report import Report, Stop
from dap_cuda.pytest_plugin import FOLDER_VARIABLE, MARKER
from dap_cuda.pytest_plugin.progress import Progress

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_LAST_LINES = 20


@dataclass(frozen=True)
class Failure:
    phase: str
    text: str


class Checker:
    def __init__(self, config: pytest.Config) -> None:
        if getattr(config.option, "numprocesses", None):
            raise pytest.UsageError(
                "--cuda-check runs one test at a time, as a debugger needs the GPU to itself. "
                "Add -n0."
            )
        names = config.option.cuda_checks
        try:
            self._groups = grouped(CHECKS if names is None else check_names(names))
        except argparse.ArgumentTypeError as error:
            raise pytest.UsageError(f"--cuda-checks: {error}") from None
        self._config = config
        self._failures: dict[str, Failure] = {}
        self._remarks: dict[str, None] = {}
        # By test, the checks that it did not get through.
        self._unchecked: dict[str, list[str]] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        option = self._config.option
        ids = [each.nodeid for each in session.items if not each.get_closest_marker(MARKER)]
        is_broken = session.testsfailed and not option.continue_on_collection_errors
        if option.collectonly or is_broken or not ids:
            return
        purposes = "; ".join(f"for {listed(each)}" for each in self._groups)
        times = len(self._groups) + 1
        self._say(f"The tests will be run {times} times: {purposes}; and as usual.")
        with tempfile.TemporaryDirectory(prefix="dap-cuda-") as folder:
            for checks in self._groups:
                self._check([id for id in ids if id not in self._failures], checks, folder)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Neither hook lets the guilty code run, since a fault would fail all the tests after it.
        if (failure := self._failures.get(item.nodeid)) and failure.phase != "call":
            pytest.fail(f"In the test's {failure.phase}: {failure.text}", pytrace=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if failure := self._failures.get(item.nodeid):
            pytest.fail(failure.text, pytrace=False)

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        lines = [*self._remarks]
        for id, checks in self._unchecked.items():
            if id not in self._failures:
                lines.append(f"{id} failed or did not run under {listed(checks)}.")
        if lines:
            terminalreporter.section("not covered by --cuda-check")
            for line in lines:
                terminalreporter.line(line)

    def _check(self, ids: list[str], checks: list[str], folder: str) -> None:
        progress, left = Progress(folder), ids
        while left:
            self._say(f"Checking {len(left)} of {len(ids)} for {listed(checks)}.")
            progress.begin(left)
            report, output = self._run(checks, folder)
            self._remarks |= dict.fromkeys(report.messages)
            started = progress.started()
            if report.outcome == "faulted":
                text = _text_of(report.stops[-1])
                if not (started and (phase := started[-1].phase)):
                    pytest.exit(f"Outside any test: {text}", pytest.ExitCode.TESTS_FAILED)
                self._failures[started[-1].id] = Failure(phase, text)
            elif not started and left is ids:
                raise pytest.UsageError(f"No test ran under {listed(checks)}:\n{output}")
            missed = [e.id for e in started if e.phase or "failed" in e.outcomes.values()]
            for id in missed if started else left:
                self._unchecked.setdefault(id, []).extend(checks)
            done = {each.id for each in started}
            left = [id for id in left if id not in done] if started else []

    def _run(self, checks: list[str], folder: str) -> tuple[Report, str]:
        """The report, and the end of what pytest printed."""
        invocation = self._config.invocation_params
        command = [sys.executable, "-m", "dap_cuda", "run", "--json", "--max-stops=1"]
        command += [f"--check={','.join(checks)}", "--", sys.executable, "-m", "pytest"]
        if self._config.pluginmanager.has_plugin("cacheprovider"):
            command += ["-o", f"cache_dir={os.path.join(folder, 'cache')}"]
        # A pipe would keep this waiting for any process that a test has left behind.
        with tempfile.TemporaryFile("w+", errors="replace") as printed:
            done = subprocess.run(
                [*command, *invocation.args],
                cwd=invocation.dir,
                env=os.environ | {FOLDER_VARIABLE: folder},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=printed,
            )
            printed.seek(0)
            output = "".join(printed.readlines()[-_LAST_LINES:])
        report = msgspec.json.decode(done.stdout, type=Report) if done.stdout else None
        if report is None or report.error:
            raise pytest.UsageError(f"--cuda-check: {report.error if report else output}")
        if report.outcome == "interrupted":
            raise KeyboardInterrupt
        return report, output

    def _say(self, text: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(f"dap-cuda: {text}")


def _text_of(stop: Stop) -> str:
    # With no colour, as it also goes into files.
    with contextlib.redirect_stdout(io.StringIO()):
        return describe_stop(stop, is_verbose=False).strip()

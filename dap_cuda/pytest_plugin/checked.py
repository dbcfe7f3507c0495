"""The plug-in in a pytest that runs under the checks. A finding ends this process."""

import contextlib
import ctypes
import os
import sys

import pytest

from dap_cuda import agent
from dap_cuda.pytest_plugin.progress import Progress


class Checked:
    def __init__(self, config: pytest.Config, folder: str) -> None:
        self._progress = Progress(folder)
        # These are for the user's own run.
        vars(config.option).update(maxfail=0, usepdb=False, trace=False, xmlpath=None)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        by_id = {each.nodeid: each for each in items}
        items[:] = [by_id[id] for id in self._progress.wanted() if id in by_id]

    def pytest_collection_finish(self) -> None:
        _wait_for_findings()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._progress.note(nodeid, {})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        _wait_for_findings()
        self._progress.note(report.nodeid, {str(report.when): report.outcome})


def _wait_for_findings() -> None:
    """Or a kernel that is still running would be blamed on the next test."""
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuCtxSynchronize()
    if sanitized := sys.modules.get(f"{agent.PACKAGE}.sanitized"):
        sanitized.wait_for_findings()

"""`pytest --cuda-check`. Every pytest run loads this file, so it imports nothing until asked."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

# Set for a pytest that runs under the checks: the folder that it shares with the user's.
FOLDER_VARIABLE = "DAP_CUDA_PYTEST"
MARKER = "no_cuda_check"


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("dap-cuda")
    group.addoption(
        "--cuda-check",
        action="store_true",
        help="first run the tests under dap-cuda's checks, and fail each one that has a finding",
    )
    group.addoption(
        "--cuda-checks",
        metavar="A,B",
        help="the same, with only these of bounds, nan, race, init and launch",
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line("markers", f"{MARKER}: --cuda-check leaves this test out")
    # Removed, as a test may start a pytest of its own.
    if folder := os.environ.pop(FOLDER_VARIABLE, None):
        from dap_cuda.pytest_plugin.checked import Checked

        config.pluginmanager.register(Checked(config, folder))
    elif config.option.cuda_check or config.option.cuda_checks is not None:
        from dap_cuda.pytest_plugin.checker import Checker

        config.pluginmanager.register(Checker(config))

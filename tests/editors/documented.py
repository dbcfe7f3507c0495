"""The tests set each editor up with the very text that the docs give."""

import os
import re
import sys
from pathlib import Path

import pytest

from dap_cuda.gdb.locate import find_debugger
from tests.support import ROOT


def snippet(language, word):
    page = (ROOT / "docs" / "editors.md").read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    (block,) = (each for each in blocks if word in each)
    return block


def user_env(env, home):
    """That of a user who has `dap-cuda` on PATH, and no settings of their own."""
    home.mkdir()
    kept = {name: value for name, value in env.items() if not name.startswith("XDG_")}
    return kept | {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]]),
        "VIRTUAL_ENV": sys.prefix,
        "DAP_CUDA_GDB": str(find_debugger()),
    }


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found

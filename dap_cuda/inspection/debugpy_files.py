"""Where the debugpy is that the adapter lends to the program."""

import importlib.util
import os
from functools import cache


@cache
def debugpy_folder() -> str:
    spec = importlib.util.find_spec("debugpy")
    return os.path.dirname(os.path.realpath(spec.origin)) if spec and spec.origin else ""


def is_in_debugpy(path: str) -> bool:
    return bool(debugpy_folder()) and path.startswith(debugpy_folder() + os.sep)

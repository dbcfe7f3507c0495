"""The program and core dump behind `dap-cuda demo` and `dap-cuda doctor`."""

import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
SCRIPT = FOLDER / "gather.py"
LAUNCH: dict[str, Any] = {"program": str(SCRIPT), "python": sys.executable}
ATTACH: dict[str, Any] = {"coreFile": str(FOLDER / "gather.nvcudmp.xz"), "cwd": str(FOLDER)}


def breakpoint_line(code: str = "float weight =") -> int:
    lines = SCRIPT.read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if code in text)

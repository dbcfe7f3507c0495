"""Starts the processes that must be able to outlive the adapter."""

import asyncio
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

_PYTHON = (sys.executable, "-I", "-S")


def script_command(path: str | Path, *arguments: object) -> list[str]:
    """For a file that uses only the standard library, untouched by the user's Python settings."""
    return [*_PYTHON, str(path), *map(str, arguments)]


def start_apart(argv: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """asyncio would kill a process of its own at exit. Ctrl-C does not reach this one either."""
    options["start_new_session"] = not options.get("preexec_fn")
    process = subprocess.Popen(argv, bufsize=0, **options)
    threading.Thread(target=process.wait, daemon=True).start()
    return process


async def has_ended(process: subprocess.Popen[bytes], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while process.returncode is None and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
    return process.returncode is not None

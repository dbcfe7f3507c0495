"""Starts helper processes, most of which must be able to outlive the adapter."""

import asyncio
import os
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


def run_probe(argv: list[str], seconds: float, **options: Any) -> tuple[str, str]:
    """Its output and its errors. If it does not start or end, the errors say why."""
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, **options
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return "", str(error)
    return os.fsdecode(done.stdout).strip(), os.fsdecode(done.stderr).strip()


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

"""Compiles a kernel string with NVRTC, where the debugger sees it as in any program."""

from __future__ import annotations

import glob
import os
import re
from typing import Any

from .. import QUESTION_SOCKET, nvrtc, watch
from ..libraries.builds import ask_build
from .calls import CannotReplay, result_of


def _is_sanitized() -> bool:
    """Then there is no debugger to catch the compile."""
    return os.path.exists(os.path.join(watch.RUN_FOLDER, QUESTION_SOCKET))


def compiled(plan: dict[str, Any], architecture: int) -> tuple[bytes, bytes]:
    """The cubin and the PTX."""
    job, (library, folder) = plan["compile"], _nvrtc(plan["nvrtc"])
    is_same_gpu = architecture == plan["capture"]["architecture"]
    target = f"-arch=sm_{architecture}{job['architectureSuffix'] * is_same_gpu}"
    # The capture's own folders of CUDA's headers may be another machine's.
    headers = [f"-I{each}" for each in glob.glob(f"{glob.escape(folder)}/../include") if folder]
    text, *others = job["texts"]
    options = [*job["options"], *headers, target]
    if _is_sanitized():
        (text,), options = ask_build([text], options, "nvrtc", [])
    try:
        return nvrtc.build(library, [text, *others], job["names"], job["nameExpressions"], options)
    except nvrtc.CompileError as error:
        log = error.args[0].decode(errors="replace")
    said = re.search(r"\berror\b.*", log)
    raise CannotReplay(f"The kernel does not compile: {said[0] if said else log.strip()}")


def _nvrtc(candidates: list[str]) -> tuple[Any, str]:
    """The first that suits the driver, and its folder."""
    newest = result_of("cuDriverGetVersion") // 1000
    for path in (each for each in candidates if int(each.rpartition(".")[2]) <= newest):
        try:
            return nvrtc.load(path), os.path.dirname(path)
        except OSError:
            continue
    package = "nvidia-cuda-nvrtc" + "-cu12" * (newest < 13)
    raise CannotReplay(f"NVRTC was not found. `pip install {package}` installs it.")

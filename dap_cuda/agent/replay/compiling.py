"""Compiles a kernel string with NVRTC, where the debugger sees it as in any program."""

from __future__ import annotations

import ctypes
import glob
import os
import re
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

from .. import QUESTION_SOCKET, watch
from ..libraries.builds import ask_build
from .calls import CannotReplay, result_of


def _is_sanitized() -> bool:
    """Then there is no debugger to catch the compile."""
    return os.path.exists(os.path.join(watch.RUN_FOLDER, QUESTION_SOCKET))


def compiled(plan: dict[str, Any], architecture: int) -> tuple[bytes, bytes]:
    """The cubin and the PTX."""
    job, (nvrtc, folder) = plan["compile"], _nvrtc(plan["nvrtc"])
    is_same_gpu = architecture == plan["capture"]["architecture"]
    target = f"-arch=sm_{architecture}{job['architectureSuffix'] * is_same_gpu}"
    # The capture's own folders of CUDA's headers may be another machine's.
    headers = [f"-I{each}" for each in glob.glob(f"{glob.escape(folder)}/../include") if folder]
    (text, *others), (name, *names) = job["texts"], job["names"]
    options = [*job["options"], *headers, target]
    if _is_sanitized():
        (text,), options = ask_build([text], options, "nvrtc", [])
    program = c_void_p()
    given = os.fsencode(text), os.fsencode(name), len(others), _strings(others), _strings(names)
    nvrtc.nvrtcCreateProgram(byref(program), *given)
    for each in job["nameExpressions"]:
        nvrtc.nvrtcAddNameExpression(program, os.fsencode(each))
    if nvrtc.nvrtcCompileProgram(program, len(options), _strings(options)):
        log = _fetch(nvrtc, program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        said = re.search(r"\berror\b.*", log)
        raise CannotReplay(f"The kernel does not compile: {said[0] if said else log.strip()}")
    return _fetch(nvrtc, program, "CUBIN"), _fetch(nvrtc, program, "PTX")


def _nvrtc(candidates: list[str]) -> tuple[Any, str]:
    """The first that suits the driver, and its folder."""
    newest = result_of("cuDriverGetVersion") // 1000
    for path in (each for each in candidates if int(each.rpartition(".")[2]) <= newest):
        folder = os.path.dirname(path)
        # NVRTC opens it by its name alone.
        builtins = glob.glob(f"{glob.escape(folder)}/libnvrtc-builtins.so.*") if folder else []
        try:
            return [ctypes.CDLL(each) for each in (*builtins, path)][-1], folder
        except OSError:
            continue
    package = "nvidia-cuda-nvrtc" + "-cu12" * (newest < 13)
    raise CannotReplay(f"NVRTC was not found. `pip install {package}` installs it.")


def _strings(texts: list[str]) -> Any:
    return (c_char_p * len(texts))(*map(os.fsencode, texts))


def _fetch(nvrtc: Any, program: c_void_p, what: str) -> bytes:
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size := c_size_t()))
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer := ctypes.create_string_buffer(size.value))
    return buffer.raw

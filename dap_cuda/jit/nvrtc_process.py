"""Compiles with the program's own NVRTC, while the program stands still. It is a script.

Its argument is a folder with `job.json`. It leaves `cubin` and `ptx` there, and prints the log.
"""

import ctypes
import glob
import json
import os
import sys
from collections.abc import Sequence
from typing import Any


def _strings(texts: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def _fetch(nvrtc: Any, program: ctypes.c_void_p, what: str) -> bytes:
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer := ctypes.create_string_buffer(size.value))
    return buffer.raw


def main(folder: str) -> None:
    with open(os.path.join(folder, "job.json")) as file:
        job = json.load(file)
    # NVRTC opens it by its name alone.
    for path in glob.glob(f"{glob.escape(os.path.dirname(job['nvrtc']))}/libnvrtc-builtins.so.*"):
        ctypes.CDLL(path)
    nvrtc, program = ctypes.CDLL(job["nvrtc"]), ctypes.c_void_p()
    (text, *headers), (name, *names) = job["texts"], job["names"]
    given = os.fsencode(text), os.fsencode(name), len(headers), _strings(headers), _strings(names)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), *given)
    for each in job["name_expressions"]:
        nvrtc.nvrtcAddNameExpression(program, os.fsencode(each))
    if nvrtc.nvrtcCompileProgram(program, len(job["options"]), _strings(job["options"])):
        sys.stdout.buffer.write(_fetch(nvrtc, program, "ProgramLog").rstrip(b"\0"))
        return
    for what in ("PTX", "CUBIN"):
        with open(os.path.join(folder, what.lower()), "wb") as result:
            result.write(_fetch(nvrtc, program, what))


if __name__ == "__main__":
    main(sys.argv[1])

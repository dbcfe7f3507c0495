"""Compiles with an NVRTC that is given by its path.

As a script, it does so for the adapter while the program stands still. Its argument is then a
folder with `job.json`. It leaves `cubin` and `ptx` there, or prints the log.
"""

from __future__ import annotations

import ctypes
import glob
import json
import os
import sys
from typing import Any


class CompileError(Exception):
    """Its argument is NVRTC's log."""


def load(path: str) -> Any:
    # NVRTC opens it by its name alone.
    if folder := os.path.dirname(path):
        for builtins in glob.glob(f"{glob.escape(folder)}/libnvrtc-builtins.so.*"):
            ctypes.CDLL(builtins)
    return ctypes.CDLL(path)


def build(
    nvrtc: Any, texts: list[str], names: list[str], name_expressions: list[str], options: list[str]
) -> tuple[bytes, bytes]:
    """The cubin and the PTX. The texts after the first are headers."""
    program = ctypes.c_void_p()
    first, headers = map(os.fsencode, (texts[0], names[0])), map(_strings, (texts[1:], names[1:]))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), *first, len(texts) - 1, *headers)
    for each in name_expressions:
        nvrtc.nvrtcAddNameExpression(program, os.fsencode(each))
    if nvrtc.nvrtcCompileProgram(program, len(options), _strings(options)):
        raise CompileError(_fetch(nvrtc, program, "ProgramLog").rstrip(b"\0"))
    return _fetch(nvrtc, program, "CUBIN"), _fetch(nvrtc, program, "PTX")


def _strings(texts: list[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def _fetch(nvrtc: Any, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def main(folder: str) -> None:
    with open(os.path.join(folder, "job.json")) as file:
        job = json.load(file)
    given = job["texts"], job["names"], job["name_expressions"], job["options"]
    try:
        cubin, ptx = build(load(job["nvrtc"]), *given)
    except CompileError as error:
        sys.stdout.buffer.write(error.args[0])
        return
    for name, data in (("ptx", ptx), ("cubin", cubin)):
        with open(os.path.join(folder, name), "wb") as result:
            result.write(data)


if __name__ == "__main__":
    main(sys.argv[1])

"""What the program of a replay, `agent/replay`, is to do."""

import glob
import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from dap_cuda.captures import format, options
from dap_cuda.captures.editing import Chosen
from dap_cuda.captures.reading import Opened

_MAJORS = (13, 12)
_IN_PREFIX = ("lib/python3*/site-packages/nvidia/*/lib", "lib", "lib64")


def plan_of(
    opened: Opened, chosen: Chosen, nvrtc: list[str], results_to: str
) -> tuple[dict[str, Any], list[str]]:
    """Also gives the compiler's options that are left out."""
    capture, folder = opened.capture, opened.folder
    compile, left_out = capture.compile, list[str]()
    if compile:
        kept, left_out = options.to_replay(compile.options, compile.cwd, chosen.root)
        texts = chosen.edited or compile.texts
        compile = msgspec.structs.replace(compile, texts=texts, options=kept)
    plan = {
        "capture": capture,
        "files": [str(folder / format.array_file(each)) for each in range(len(capture.arrays))],
        "code": str(folder / format.CODE),
        "ptx": str(folder / format.PTX) * opened.has_ptx,
        "sources": [chosen.root + each for each in capture.sources],
        "compile": compile,
        "is_edited": bool(chosen.edited),
        "nvrtc": nvrtc,
        "results_to": results_to,
    }
    return msgspec.to_builtins(plan), left_out


def nvrtc_libraries(interpreters: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """The likeliest first. A capture does not get to name a library."""
    prefixes = [os.path.dirname(os.path.dirname(each)) for each in interpreters]
    prefixes += env.get("CUDA_HOME", ""), env.get("CUDA_PATH", ""), "/usr/local/cuda"
    names = [f"libnvrtc.so.{each}" for each in _MAJORS]
    found = (
        path
        for prefix in filter(os.path.isabs, prefixes)
        for folder in _IN_PREFIX
        for name in names
        for path in sorted(glob.glob(f"{glob.escape(prefix)}/{folder}/{name}"))
    )
    return [*dict.fromkeys(found), *names]

"""Keeps the dump that the driver has written, with its sources."""

import contextlib
import gzip
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from dap_cuda.jit import bundle
from dap_cuda.jit.kernels import Kernels
from dap_cuda.ranks.folder import MAX_SOURCE_BYTES

MAX_DUMP_BYTES = 256 << 20


def keep(raw: Path, place: Path, kernels: Kernels) -> Path:
    """`place` is an empty, private folder. After an error, nothing is left of it."""
    packed = place / f"{bundle.DUMP}.gz"
    try:
        bundle.new_bundle(place)
        with raw.open("rb") as plain, gzip.open(draft := place / "draft", "wb", 1) as file:
            while piece := plain.read(1 << 20):
                file.write(piece)
                if draft.stat().st_size > MAX_DUMP_BYTES:
                    raise OSError(f"the dump is over {MAX_DUMP_BYTES >> 20} MiB")
        draft.rename(packed)
        programs = list(kernels.programs.values())
        bundle.add_sources(place, (each.text for each in programs), [])
    except OSError:
        shutil.rmtree(place, ignore_errors=True)
        raise
    add_files(place, (file.path for file in kernels.files_used()))
    return packed


def add_files(place: Path, paths: Iterable[str]) -> None:
    for path in set(paths):
        with contextlib.suppress(OSError):
            if os.path.getsize(path) <= MAX_SOURCE_BYTES:
                bundle.add_sources(place, [], [path])

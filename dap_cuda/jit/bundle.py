"""A folder with a GPU core dump and all that it takes to open it mapped on another machine.

dap-cuda-dump.json    {"version": 1}
core.nvcudmp
dapcuda1_<hash>.cu    each compiled text
sources/<path>        each of the user's files, under its whole path
"""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.sources.naming import program_name

MANIFEST, DUMP = "dap-cuda-dump.json", "core.nvcudmp"
# A capture's. Its copies of sources, like a dump's, are not the project's.
CAPTURE_MANIFEST = "dap-cuda-capture.json"
VERSION = 1
_SOURCES = "sources"


def new_bundle(place: Path) -> Path:
    """`place` itself if it is empty, or else a new folder in it. Nothing is ever overwritten."""
    place.mkdir(parents=True, exist_ok=True)
    inner = (place / f"dump-{number}" for number in itertools.count(1))
    for folder in itertools.chain([] if any(place.iterdir()) else [place], inner):
        try:
            folder.mkdir(exist_ok=folder is place)
            with open(folder / MANIFEST, "x") as manifest:
                json.dump({"version": VERSION}, manifest)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def add_sources(bundle: Path, texts: Iterable[str], files: Iterable[str]) -> None:
    for text in texts:
        (bundle / program_name(text)).write_bytes(text.encode("utf-8", "surrogateescape"))
    for path in files:
        copy = bundle / _SOURCES / os.path.abspath(path).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def dump_in(path: str) -> str:
    """The dump that a path means, which may be a bundle's."""
    if not os.path.isdir(path):
        return path
    if not os.path.exists(os.path.join(path, MANIFEST)):
        raise UserError(f"{path} is a folder, and not a GPU core dump. Name the file in it.")
    packed = (os.path.join(path, DUMP + suffix) for suffix in ("", ".xz", ".gz"))
    return next(filter(os.path.exists, packed), os.path.join(path, DUMP))


def copied_sources(folder: str) -> dict[str, str]:
    """A source map to a bundle's copies, as the originals may have changed."""
    is_bundle = os.path.exists(os.path.join(folder, MANIFEST))
    return {"/": os.path.join(folder, _SOURCES)} if is_bundle else {}


def copy_folders(source_map: Mapping[str, str]) -> list[str]:
    return [folder for root in source_map.values() for folder, _, files in os.walk(root) if files]

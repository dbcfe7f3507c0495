"""Opens a capture, which may come from anyone."""

import hashlib
import json
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from dap_cuda.captures import format
from dap_cuda.captures.format import MANIFEST, SOURCES, VERSION, Capture, Manifest
from dap_cuda.errors import UserError

_LARGEST_JSON = 256 << 20
_PARAMETER_BYTES = 32768


class _Damaged(Exception):
    pass


@dataclass(frozen=True)
class Opened:
    folder: Path
    capture: Capture
    has_ptx: bool

    def copy_of(self, source: str) -> str:
        return f"{self.folder / SOURCES}{source}"

    def text_of(self, source: str) -> str:
        """As it was compiled."""
        name = format.original_file(self.capture.sources.index(source))
        return (self.folder / name).read_bytes().decode(errors="surrogateescape")


def open_capture(path: str) -> Opened:
    folder = _folder_at(Path(path))
    try:
        return _checked(folder)
    except (_Damaged, msgspec.ValidationError) as error:
        raise UserError(f"The capture {folder} is damaged: {error}. Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or folder}: {error.strerror}.") from None


def _folder_at(path: Path) -> Path:
    folder = Path(os.path.realpath(path))
    if not os.path.isdir(folder):
        problem = "is a file. Unpack it, and name" if os.path.exists(folder) else "is missing. Name"
        raise UserError(f"{path} {problem} the folder of a capture.")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UserError(f"Cannot read {path}: Permission denied.")
    if os.path.lexists(folder / MANIFEST):
        return folder
    inner = sorted(each.parent for each in folder.glob(f"capture-*/{MANIFEST}"))
    if inner[1:]:
        raise UserError(f"{path} holds {len(inner)} captures. Name one, such as {inner[0]}.")
    if not inner or inner[0].is_symlink():
        raise UserError(f"{path} is not a capture, as it has no {MANIFEST}.")
    return inner[0]


def _checked(folder: Path) -> Opened:
    listed = _json_in(_file(folder, MANIFEST))
    version = listed.get("version") if isinstance(listed, dict) else None
    if type(version) is int and version > VERSION:
        raise UserError(
            f"The capture {folder} has format version {version}, and this dap-cuda reads up to "
            f"{VERSION}. Upgrade dap-cuda."
        )
    if version != VERSION:
        raise _Damaged(f"{MANIFEST} has no version")
    manifest = msgspec.convert(listed, Manifest)
    description = _verified(folder, manifest, format.DESCRIPTION)
    capture = msgspec.convert(_json_in(description), Capture)
    _verified(folder, manifest, format.CODE)
    if has_ptx := format.PTX in manifest.files:
        _verified(folder, manifest, format.PTX)
    for index, source in enumerate(capture.sources):
        _verified(folder, manifest, format.original_file(index))
        _file(folder, SOURCES + source)
    for index, array in enumerate(capture.arrays):
        if _verified(folder, manifest, format.array_file(index)).stat().st_size != array.bytes:
            raise _Damaged(f"{format.array_file(index)} has another size than its array")
    _check_sense(capture)
    return Opened(folder, capture, has_ptx)


def _file(folder: Path, name: str) -> Path:
    path = folder / name
    if os.path.realpath(path) != str(path):
        raise _Damaged(f"{name} is behind a symbolic link")
    if not path.is_file():
        raise _Damaged(f"{name} is missing")
    return path


def _verified(folder: Path, manifest: Manifest, name: str) -> Path:
    path, wanted = _file(folder, name), manifest.files.get(name)
    if wanted is None:
        raise _Damaged(f"{name} has no checksum")
    if (size := path.stat().st_size) != wanted.bytes:
        state = "is truncated, to" if size < wanted.bytes else "has grown, to"
        raise _Damaged(f"{name} {state} {size:,} bytes from {wanted.bytes:,}")
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    if digest.hexdigest() != wanted.sha256:
        raise _Damaged(f"{name} does not match its checksum")
    return path


def _json_in(path: Path) -> Any:
    with open(path, "rb") as file:
        try:
            return json.loads(file.read(_LARGEST_JSON))
        except (ValueError, RecursionError):
            raise _Damaged(f"{path.name} is truncated, or is not JSON") from None


def _check_sense(capture: Capture) -> None:
    arrays = sorted(capture.arrays, key=lambda each: each.address)
    if any(a.address + a.bytes + a.padding > b.address for a, b in pairwise(arrays)):
        raise _Damaged("its arrays overlap")
    if len({each.name for each in arrays}) < len(arrays):
        raise _Damaged("two of its arrays have one name")
    if any(each.bytes % int(each.dtype[1]) for each in arrays):
        raise _Damaged("an array ends within an element")
    if any(each.offset + len(each.value) // 2 > _PARAMETER_BYTES for each in capture.arguments):
        raise _Damaged("its arguments are too large")
    if not {*capture.aliases.values()} <= {*capture.sources}:
        raise _Damaged("an alias is of none of its sources")
    if capture.compile and len(capture.compile.names) != len(capture.compile.texts):
        raise _Damaged("a text has no name")

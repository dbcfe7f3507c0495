"""Makes a capture's folder, which only its owner can read, whole or not at all."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from dap_cuda.captures.format import (
    DESCRIPTION,
    MANIFEST,
    SOURCES,
    VERSION,
    Capture,
    Checksum,
    Manifest,
)
from dap_cuda.errors import UserError


def write_capture(
    place: Path,
    capture: Capture,
    files: Mapping[str, Iterable[bytes]],
    sources: Mapping[str, bytes],
    is_shared: bool = False,
) -> Path:
    """In `place` itself if that is empty and no other process shares it, else in a new folder."""
    try:
        # What could not be opened again is not worth writing.
        description = msgspec.to_builtins(msgspec.convert(msgspec.to_builtins(capture), Capture))
    except msgspec.ValidationError as error:
        raise UserError(f"This launch does not fit a capture's format: {error}.") from None
    missing = [each for each in (place, *place.parents) if not os.path.lexists(each)]
    try:
        place.mkdir(0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".capture-", dir=place))
        try:
            files = {DESCRIPTION: [_as_json(description)], **files}
            sums = {name: _write(draft, name, pieces) for name, pieces in files.items()}
            for path, content in sources.items():
                _write(draft, SOURCES + path, [content])
            _write(draft, MANIFEST, [_as_json(msgspec.to_builtins(Manifest(VERSION, sums)))])
            return _publish(draft, is_shared)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except BaseException as error:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        if isinstance(error, OSError):
            raise UserError(f"Cannot write a capture in {place}: {error.strerror}.") from None
        raise


def _as_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=1)}\n".encode()


def _write(draft: Path, name: str, pieces: Iterable[bytes]) -> Checksum:
    for folder in reversed(Path(name).parents):
        (draft / folder).mkdir(0o700, exist_ok=True)
    digest = hashlib.sha256()
    with open(draft / name, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        return Checksum(file.tell(), digest.hexdigest())


def _publish(draft: Path, is_shared: bool) -> Path:
    place = draft.parent
    if not is_shared and list(place.iterdir()) == [draft]:
        for path in sorted(draft.iterdir(), key=lambda each: each.name == MANIFEST):
            path.rename(place / path.name)
        return place
    for folder in (place / f"capture-{number}" for number in itertools.count(1)):
        with contextlib.suppress(FileExistsError):
            folder.mkdir(0o700)
            return draft.rename(folder)
    raise AssertionError

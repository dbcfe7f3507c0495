"""What NVRTC was given for each of the user's modules, so that it can be compiled again.

They are kept by the hash of the result, as a library's cache may answer for the compile next time.
"""

import contextlib
import hashlib
import os
from pathlib import Path

import msgspec

from dap_cuda.agent import checks_format
from dap_cuda.jit.cache import FORMAT, RECIPES, cache_home


class Recipe(msgspec.Struct, frozen=True):
    # The main text and then the headers, as the program gave them.
    texts: tuple[str, ...]
    # The program's own name, and then the headers'.
    names: tuple[str, ...]
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    cwd: str = ""
    # Of the user's headers on disk.
    headers_digest: str = ""


def save_recipe(image: bytes, recipe: Recipe) -> None:
    path = _path_for(image)
    with contextlib.suppress(OSError, UnicodeError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode(recipe))
        draft.replace(path)


def load_recipe(image: bytes) -> Recipe | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path_for(image).read_bytes(), type=Recipe)
    return None


def _path_for(image: bytes) -> Path:
    is_cubin = image.startswith(b"\x7fELF")
    name = checks_format.ptx_name(image) if is_cubin else hashlib.sha256(image).hexdigest()
    return cache_home() / FORMAT / RECIPES / f"{name}.json"

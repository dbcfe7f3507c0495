"""Gives the adapter the PTX that it adds checks to."""

from __future__ import annotations

import functools
import os

from .. import checks_format, link
from ..watch import RUN_FOLDER


@functools.lru_cache(maxsize=None)
def wanted() -> list[str]:
    return link.ask("checks") or []


def needs_ptx() -> bool:
    return bool({"bounds", "nan"} & set(wanted()))


def offer(cubin: bytes, ptx: bytes, name: str = checks_format.PTX_FOLDER) -> None:
    """The adapter looks for it when the cubin is loaded."""
    if cubin.startswith(b"\x7fELF"):
        os.makedirs(folder := os.path.join(RUN_FOLDER, name), exist_ok=True)
        with open(os.path.join(folder, checks_format.ptx_name(cubin)), "wb") as file:
            file.write(ptx.rstrip(b"\0"))

"""Cache keys that cannot serve the line table of a file as it used to be."""

from __future__ import annotations

from .. import modified_ns, watch
from .builds import digest


def key_with_files(key: object, path: str) -> str:
    """For a library whose key has each function's text, but not its file or line.

    `path` has the kernel, and any of the user's files may have a function that it calls.
    """
    return digest((key, path, modified_ns(path), sorted(watch.loaded.items())))

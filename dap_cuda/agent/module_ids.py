"""The module's id, which NVRTC puts into the names of what is static or in an unnamed namespace.

It is made from the text's first external name, or else from the compiling process's id. So two
builds of one text can have different names for the same variable.
"""

from __future__ import annotations

import re

_PREFIXES = ("_INTERNAL_", "_GLOBAL__N__")
_WITH_ID = re.compile(rf"NK?(\d+)({'|'.join(_PREFIXES)})")


def module_id(text: str) -> str:
    """Of mangled names, or of PTX. It is empty if no name has one."""
    found = _WITH_ID.search(text)
    return text[found.end() : found.start(2) + int(found[1])] if found else ""


def with_module_id(text: str, wanted: str) -> str:
    own = module_id(text)
    for prefix in _PREFIXES if own and wanted else ():
        text = text.replace(_mangled(prefix + own), _mangled(prefix + wanted))
    return text


def _mangled(name: str) -> str:
    return f"{len(name)}{name}"

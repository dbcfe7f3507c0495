"""Puts into a kernel's line table where each helper was called, which Triton leaves in comments."""

from __future__ import annotations

import os
import re

# Such as `.loc 2 170 27 // standard.py:170:27 @[ standard.py:191:40 @[ model.py:10:18 ] ]`.
_LOCATION = re.compile(r"^\s*\.loc\s+\d+ \d+ \d+\s*// (.* @\[ .*)$", re.MULTILINE)
_NAME = "$L__dapcuda_inlined"
_STRINGS = f"\n.section .debug_str {{\n{_NAME}:\n.b8 {','.join(map(str, b'helper'))},0\n}}\n"


def with_call_sites(ptx: str, paths: set[str], own_folder: str) -> str:
    """`paths` are the files of its functions. Code of Triton's own counts as its caller's."""
    numbers = {path: int(at) for at, path in re.findall(r'\.file\s+(\d+) "(.*)"', ptx)}
    unlisted = sorted(paths - numbers.keys())
    numbers.update({path: at for at, path in enumerate(unlisted, len(numbers) + 1)})
    by_name = {os.path.basename(path): path for path in numbers}
    if "inlined_at" in ptx or len(by_name) < len(numbers) or not all(map(str.isascii, numbers)):
        return ptx

    def nested(found: re.Match[str]) -> str:
        places = [each.strip(" ]").rsplit(":", 2) for each in found[1].split(" @[ ")][::-1]
        if any(len(each) != 3 or each[0] not in by_name for each in places):
            return found[0]
        kept = places[:1] + [e for e in places[1:] if not by_name[e[0]].startswith(own_folder)]
        texts = [f"{numbers[by_name[name]]} {line} {column}" for name, line, column in kept]
        inner = zip(texts[1:], texts)
        calls = [f".loc {at}, function_name {_NAME}, inlined_at {caller}" for at, caller in inner]
        return "\n".join([f".loc {texts[0]}", *calls])

    if (changed := _LOCATION.sub(nested, ptx)) == ptx:
        return ptx
    return changed + "".join(f'\n.file {numbers[path]} "{path}"' for path in unlisted) + _STRINGS

"""Takes out the breakpoints that a lost cuda-gdb has left in a process's host code.

The watchdog runs this, so it can import only the standard library.
"""

import contextlib
import mmap
import os
import platform
import re
from pathlib import Path

_TRAP = b"\x00\x00\x20\xd4" if platform.machine() == "aarch64" else b"\xcc"
_CODE = re.compile(rb"(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/.*)")
_NEVER_WRITTEN = re.compile(rb"^Anonymous: +0 kB", re.MULTILINE)


def traps_in(page: bytes, original: bytes) -> list[int]:
    """A page that differs in any other way was changed by someone else, and is left alone."""
    size = len(_TRAP)
    places = range(0, len(original), size) if page[: len(original)] != original else ()
    changed = [at for at in places if page[at : at + size] != original[at : at + size]]
    return changed if all(page.startswith(_TRAP, at) for at in changed) else []


def remove_breakpoints(pid: int) -> None:
    mappings = re.split(rb"\n(?=\w+-\w+ )", Path(f"/proc/{pid}/smaps").read_bytes())
    with open(f"/proc/{pid}/mem", "r+b", 0) as memory:
        for mapping in mappings:
            if (code := _CODE.match(mapping)) and not _NEVER_WRITTEN.search(mapping):
                start, end, offset = (int(each, 16) for each in code.groups()[:3])
                path = b"/proc/%d/root%b" % (pid, code[4])
                with contextlib.suppress(OSError), open(path, "rb", 0) as file:
                    for address in range(start, end, mmap.PAGESIZE):
                        original = os.pread(file.fileno(), mmap.PAGESIZE, offset + address - start)
                        _restore(memory.fileno(), address, original)


def _restore(memory: int, address: int, original: bytes) -> None:
    for at in traps_in(os.pread(memory, len(original), address), original):
        os.pwrite(memory, original[at : at + len(_TRAP)], address + at)

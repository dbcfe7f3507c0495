"""Whether a C, C++ or CUDA file is still the text that the loaded code was built from."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dap_cuda.agent import modified_ns
from dap_cuda.gdb.line_tables import LineTables
from dap_cuda.jit.cache import FORMAT, cache_home
from dap_cuda.jit.snapshots import MAX_FILE_BYTES
from dap_cuda.sources.built_from import FileEntry, Fit, Text, has_code_at

# A generator's input, such as Cython's, has its lines in the table but not its columns.
_C_FILE = re.compile(r".*\.(?:c|cc|cpp|cxx|c\+\+|cu|cuh|h|hh|hpp|hxx|inl|tpp)", re.DOTALL)
# The texts that were seen to be built, by their checksum files. They outlast a restart.
_built_texts: dict[Path, bytes] = {}


@dataclass(frozen=True)
class Verdict:
    fit: Fit
    source: str
    binary: str
    # False if the file was built in another place, so that this one may be just a namesake.
    is_in_place: bool
    # The text that was built, if it has been seen.
    built: bytes | None = None

    def __str__(self) -> str:
        source, binary = os.path.basename(self.source), self.binary
        if self.fit is Fit.CHANGED:
            return f"{source} is not the text that {binary} was built from. Rebuild, and restart."
        return (
            f"{source} is newer than {binary}. Its lines still fit, but if you have edited it, "
            "rebuild."
        )


@dataclass
class _Binary:
    tables: LineTables
    name: str
    # A dump's own time says nothing of when its code was built.
    built_ns: int | None
    verdicts: dict[tuple[str, str, int], Verdict | None] = field(default_factory=dict)


def read_text(path: str) -> Text | None:
    """None for a file that cannot be judged."""
    if not (_C_FILE.fullmatch(path) and os.path.isfile(path)):
        return None
    with contextlib.suppress(OSError), open(path, "rb") as file:
        time, content = modified_ns(path), file.read(MAX_FILE_BYTES + 1)
        if len(content) <= MAX_FILE_BYTES:
            return Text(os.path.realpath(path), content, time)
    return None


class BuildCheck:
    def __init__(self, cwd: str, tool_path: Callable[[], str]) -> None:
        """`cwd` is cuda-gdb's."""
        self._cwd = os.path.realpath(cwd)
        self._tool_path = tool_path
        self._binaries: dict[str, _Binary] = {}

    def on_loaded(self, path: str, is_dump: bool = False) -> None:
        """Opens it at once, as a rebuild may replace the file while the old code runs."""
        with contextlib.suppress(OSError, ValueError):
            tables = LineTables(os.path.join(self._cwd, path), self._tool_path())
            name = "the dump's code" if is_dump else os.path.basename(path)
            if tables.may_have_lines:
                built_ns = None if is_dump else tables.modified_ns
                self._binaries[path] = _Binary(tables, name, built_ns)

    def judge(self, built_name: str, text: Text | None) -> Verdict | None:
        """The worst for any loaded code with that file in its debug information."""
        if text is None or text.path.startswith(("/usr/include/", "/usr/lib/", "/usr/local/cuda")):
            return None
        verdicts = []
        for binary in self._binaries.values():
            if (key := (built_name, text.path, text.modified_ns)) not in binary.verdicts:
                binary.verdicts[key] = _judge(binary, built_name, text, self._cwd)
            verdicts.append(binary.verdicts[key])
        return max(filter(None, verdicts), key=lambda each: each.fit.value, default=None)


def _judge(binary: _Binary, built_name: str, text: Text, cwd: str) -> Verdict | None:
    is_in_place = os.path.realpath(built_name) == text.path
    is_older = is_in_place and text.modified_ns <= (binary.built_ns or 0)
    if is_older and not binary.tables.is_quick:
        return None
    named = binary.tables.entries(os.path.basename(built_name))
    entries = [each for each in named if _is_same_name(each.path, built_name)]
    if not entries and os.path.isfile(built_name):
        # cuda-gdb takes a file in its own folder for one that is gone, and gives us that name.
        tail = os.path.relpath(os.path.realpath(built_name), cwd)
        gone = (each for each in named if not os.path.exists(each.path))
        entries = [each for each in gone if each.path.endswith(f"/{tail}")]
        is_in_place = is_older = False
    if not entries:
        return None
    checksum = _Checksum(binary, text.path)
    fits = {each.judge(text) for each in entries}
    if Fit.CHANGED in fits:
        fit = Fit.CHANGED
    elif Fit.SAME in fits and any(each.md5 for each in entries):
        fit = Fit.SAME
    elif known := checksum.read():
        fit = Fit.SAME if known == text.md5 else Fit.CHANGED
    elif Fit.SAME in fits or (is_older and not any(each.modified for each in entries)):
        fit = Fit.SAME
    else:
        fit = _by_positions(entries, text)
    if fit is Fit.SAME:
        checksum.write(text)
    elif fit is Fit.LIKELY and not (is_in_place and binary.built_ns and not is_older):
        fit = Fit.SAME  # A copy's time means nothing, so there is no sign of an edit.
    return Verdict(fit, text.path, binary.name, is_in_place, checksum.text())


def _by_positions(entries: list[FileEntry], text: Text) -> Fit:
    positions = frozenset().union(*(each.positions for each in entries))
    return Fit.LIKELY if has_code_at(text.content, positions) else Fit.CHANGED


def _is_same_name(recorded: str, built_name: str) -> bool:
    """Before DWARF 5, a table leaves out the compiler's working folder."""
    one, other = (re.sub(r"^(?:\.\./)+", "", os.path.normpath(n)) for n in (recorded, built_name))
    if os.path.isabs(one) and os.path.isabs(other):
        return os.path.realpath(one) == os.path.realpath(other)
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")


class _Checksum:
    """GCC records none, so one is kept in the cache from when the source was seen to be fresh."""

    def __init__(self, binary: _Binary, source: str) -> None:
        name = hashlib.sha256(os.fsencode(f"{binary.tables.path}\0{source}")).hexdigest()[:32]
        self._path = cache_home() / FORMAT / "checksums" / name
        self._build = f"{binary.built_ns} ".encode() if binary.built_ns else None

    def read(self) -> bytes:
        with contextlib.suppress(OSError):
            saved = self._path.read_bytes()
            if self._build and saved.startswith(self._build):
                return saved.removeprefix(self._build)
        return b""

    def write(self, text: Text) -> None:
        if not self._build:
            return
        _built_texts[self._path] = text.content
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft = self._path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(self._build + text.md5)
            draft.replace(self._path)

    def text(self) -> bytes | None:
        content = _built_texts.get(self._path)
        return content if content and Text("", content, 0).md5 == self.read() else None

"""Source files as they were when this run first needed them."""

import io
import os
import re
import tokenize

from dap_cuda.agent import modified_ns
from dap_cuda.sources.c_file import read_c
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.revising import same_lines

MAX_FILE_BYTES = 8 << 20
# Most files have nothing to do with kernels, and are not worth reading closely.
_PROMISING = re.compile(
    rb"""__global__|__device__|Kernel|Module|Program|nvrtc|jit|ufunc|reduction_func|load_inline"""
    rb"""|get_kernel|get_function|;[ \t]*(?:\\n|["'\r\n])"""
    rb"""|\.(?:replace|sub)\(\s*(?:\w+\s*[,.(]|[fr]?["'][^\w"']*(?:\\b)?[_A-Z{@])"""
)


class Snapshots:
    def __init__(self) -> None:
        self._files: dict[str, tuple[SourceFile, int]] = {}
        self._unpromising: dict[str, int] = {}
        # Those whose kernels run as they were edited. The program's own code is still the old.
        self.revised: dict[str, SourceFile] = {}

    def latest(self, path: str) -> SourceFile:
        return self.revised.get(path) or self.read(path)

    def revise(self, path: str) -> SourceFile:
        self.revised[path] = _load(path)[0]
        return self.revised[path]

    def line_now(self, path: str, line: int) -> int:
        """Where a line that Python runs is in the editor. One that has changed keeps its offset."""
        if not self.revised or (path := os.path.realpath(path)) not in self.revised:
            return line
        moved = same_lines(self.read(path).text, self.revised[path].text)
        nearest = max((each for each in moved if each <= line), default=0)
        return moved.get(nearest, 0) + line - nearest

    def line_as_loaded(self, path: str, line: int) -> int | None:
        """The other way. None for a line that Python does not have."""
        if path not in self.revised:
            return line
        moved = same_lines(self.read(path).text, self.revised[path].text)
        return next((old for old, new in moved.items() if new == line), None)

    def read(self, path: str) -> SourceFile:
        if path not in self._files:
            self._files[path] = _load(path)
        return self._files[path][0]

    def read_if_promising(self, path: str) -> SourceFile | None:
        if path not in self._files and self._unpromising.get(path) != (time := modified_ns(path)):
            try:
                if _PROMISING.search(_content(path)):
                    return self.latest(path)
            except OSError:
                return None
            self._unpromising[path] = time
        return self.latest(path) if path in self._files else None

    def on_loaded(self, path: str, time: int) -> None:
        """The program has loaded a file anew, and what it got is still there to read."""
        if (
            path in self._files
            and time == modified_ns(path)
            and self.is_edited(self._files[path][0])
        ):
            del self._files[path]
            self.revised.pop(path, None)

    def is_edited(self, file: SourceFile) -> bool:
        """Whether the editor would now show something else."""
        held, time = self._files.get(file.path, (None, 0))
        if held is file and time == modified_ns(file.path):
            return False
        now, time = _load(file.path)
        is_same = (now.text, now.problem) == (file.text, file.problem)
        if is_same and held is file:
            self._files[file.path] = file, time
        return not is_same


def read_source(path: str) -> str:
    """With the lines that an editor shows, or "" if it cannot be read."""
    return _load(path)[0].text


def _content(path: str) -> bytes:
    if not os.path.isfile(path):
        raise OSError("there is no such file")
    with open(path, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise OSError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
    return content


def _decode_python(content: bytes) -> str:
    # Python allows any byte on or before the coding line. `tokenize` wants UTF-8 there.
    opening = content[:4096].decode("utf-8", "replace").encode()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(opening).readline)
    return io.TextIOWrapper(io.BytesIO(content), encoding).read()


def _load(path: str) -> tuple[SourceFile, int]:
    time = modified_ns(path)
    try:
        content = _content(path)
        if path.endswith(".py"):
            return read_python(path, _decode_python(content)), time
        text = content.decode("utf-8-sig", "surrogateescape")
        return read_c(path, re.sub(r"\r\n?", "\n", text)), time
    except OSError as error:
        return SourceFile(path, problem=error.strerror or str(error)), time
    except (SyntaxError, UnicodeError, LookupError) as error:
        return SourceFile(path, problem=f"it is not valid Python ({error})"), time

"""Tells the interpreter's C frames from the code that Python called."""

import re
from collections.abc import Sequence
from itertools import takewhile

from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.debugpy_files import is_in_debugpy
from dap_cuda.inspection.spy import PythonFrame
from dap_cuda.linux.host_map import HostMap

_CORE = re.compile(r"/libpython[^/]*$")
_GLUE = re.compile(r"/lib-dynload/|/libffi[^/]*$")
_C_LIBRARY = re.compile(r"/(?:libc|libm|libpthread|libdl|librt|ld)[.-][^/]*$|^\[vdso]")
# These run with the GIL held. ctypes may be linked into the interpreter, and lets go of it.
_HOLDS_GIL = re.compile(r"_?Py(?!CFuncPtr)|cfunction_|method_vectorcall|_TAIL_CALL_")
# Fewer are sure to, where it is the interpreter itself that waits.
_MAKES_CALL = re.compile(r"_?PyObject_(?:Call|Vectorcall|MakeTpCall)|cfunction_|method_vectorcall")
_RUNS_PYTHON = re.compile(r"_PyEval_EvalFrameDefault\b|_TAIL_CALL_")


class Interpreter:
    """It knows the process's mappings as they were when it was made."""

    def __init__(self, host_map: HostMap | None, executable: str) -> None:
        self._map = host_map
        self._executable = executable

    def is_foreign(self, frame: Frame) -> bool:
        """Whether it is of an extension or of a library that one uses."""
        return not (self._is_pythons(frame) or _C_LIBRARY.search(self._file_of(frame)))

    def callers(self, frames: Sequence[Frame]) -> list[Frame]:
        """The interpreter's frames that the innermost foreign code returns through, in order."""
        start = next((at for at, each in enumerate(frames) if self.is_foreign(each)), len(frames))
        if any(map(runs_python, frames[:start])):
            return []
        below = frames[start:]
        return [each for each in below if self._is_core(each) and _HOLDS_GIL.match(each.function)]

    def callers_of_wait(self, frames: Sequence[Frame]) -> list[Frame]:
        """The same for a thread that has let go of the GIL, and waits in the C library."""
        return [
            each
            for each in (frames if self.library_call(frames) else ())
            if self._is_core(each) and (_MAKES_CALL.match(each.function) or runs_python(each))
        ]

    def called_code(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        """The frames above the innermost Python code, down to the last that is foreign."""
        callers = self.callers(frames)
        end = frames.index(callers[0]) if callers else 0
        while end and not self.is_foreign(frames[end - 1]):
            end -= 1
        return frames[:end]

    def library_call(self, frames: Sequence[Frame]) -> list[Frame]:
        """The innermost frames, as far as they are the C library's."""
        return list(takewhile(lambda each: _C_LIBRARY.search(self._file_of(each)), frames))

    def merge(
        self, frames: Sequence[Frame], python: Sequence[PythonFrame]
    ) -> list[Frame | PythonFrame]:
        """One stack, with the Python frames in place of the interpreter's."""
        top = self.called_code(frames)
        runs: list[list[PythonFrame]] = [[]]
        for each in python:
            runs[-1].append(each)
            if each.was_called_from_c:
                runs.append([])
        runs = [run for run in runs if run]
        # With the two out of step, there is no telling where deeper native frames belong.
        if len(runs) != sum(map(runs_python, frames)):
            return [*top, *python]
        merged: list[Frame | PythonFrame] = [*top]
        for frame in frames[len(top) :]:
            if runs_python(frame):
                merged += runs.pop(0)
            elif self.is_foreign(frame):
                merged.append(frame)
        return merged

    def _is_core(self, frame: Frame) -> bool:
        file = self._file_of(frame)
        return file == self._executable or _CORE.search(file) is not None

    def _is_pythons(self, frame: Frame) -> bool:
        file = self._file_of(frame)
        return self._is_core(frame) or _GLUE.search(file) is not None or is_in_debugpy(file)

    def _file_of(self, frame: Frame) -> str:
        return self._map.at(frame.address).file if self._map else ""


def runs_python(frame: Frame) -> bool:
    return _RUNS_PYTHON.match(frame.function) is not None

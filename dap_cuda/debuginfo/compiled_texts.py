"""The adapter's read-only sources: compiled texts, and files as they were launched or built."""

import hashlib
import os
import re

from dap_cuda.errors import UserError
from dap_cuda.jit.cache import read_recording
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Source
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.naming import NAME
from dap_cuda.sources.programs import Program

# The type that VS Code highlights as CUDA.
_CUDA = "text/x-cuda-cpp"
_DIGITS = 7


def program_named_by(source: Source) -> str | None:
    """nvim-dap sends no reference, only the name of its buffer, which ends in the source's path."""
    match = NAME.fullmatch(os.path.basename(source.path or source.name or ""))
    return match[0] if match else None


def source_of(program: Program) -> Source:
    """The reference comes from the name, so that it and its breakpoints outlast a restart."""
    return Source(program.name, program.name, _reference(program.name), origin="compiled text")


def _reference(name: str) -> int:
    return int(re.split(r"[_.]", name)[1][:_DIGITS], 16) + 1


class CompiledTexts:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._launched: dict[int, tuple[str, str]] = {}

    def as_launched(self, file: SourceFile) -> Source:
        if file.path.endswith(".py"):
            return self._serve(file.path, file.text, "text/x-python", "as launched")
        return self._serve(file.path, file.text, _CUDA, "as built")

    def stand_in(self, name: str, comments: str, origin: str) -> Source:
        return self._serve(name, comments, _CUDA, origin)

    def _serve(self, path: str, text: str, kind: str, origin: str) -> Source:
        digest = hashlib.sha256(ascii((path, text)).encode()).hexdigest()
        reference = int(digest[:_DIGITS], 16) + 16**_DIGITS + 1
        self._launched[reference] = text, kind
        return Source(os.path.basename(path), None, reference, origin=origin)

    def program_for(self, reference: int) -> str | None:
        return next(
            (name for name in self._kernels.programs if _reference(name) == reference), None
        )

    def content(self, reference: int) -> tuple[str, str]:
        """The text and its MIME type."""
        if reference in self._launched:
            return self._launched[reference]
        if name := self.program_for(reference):
            return self._kernels.programs[name].text, _CUDA
        # An editor reopens the texts of earlier runs.
        earlier = self._kernels.recordings.folder.glob(f"*_{reference - 1:0{_DIGITS}x}*.cu")
        if text := next(filter(None, map(read_recording, earlier)), None):
            return text, _CUDA
        raise UserError('That source is not available. Set "cwd" or "sourceMap" to find it.')

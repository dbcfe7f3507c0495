"""The user's files behind a kernel, and no others."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.gdb.line_tables import files_in
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.naming import is_program_name


def is_users(path: str) -> bool:
    return not (is_library_code(path) or is_program_name(os.path.basename(path)))


def files_named_in(cubin: bytes) -> list[str]:
    return [each.path for each in files_in(io.BytesIO(cubin))]


async def files_behind(
    kernels: Kernels, paths: SourcePaths, texts: Iterable[str], names: Iterable[str]
) -> dict[str, SourceFile]:
    """`texts` were compiled at run time, and `names` are those of the debug information."""
    found: dict[str, SourceFile] = {}
    for text in texts:
        program = await kernels.add(text)
        found |= {each.path: each for each in program.files_used()}
    for name in filter(is_users, names):
        if copy := kernels.copy_at(name):
            found[copy.source.path] = copy.source
        elif (path := paths.find(name)) and is_users(path) and os.path.realpath(path) not in found:
            # The code knows it by this name, symbolic links and all.
            found[name if os.path.isabs(name) else path] = kernels.index.read(path)
    return {path: file for path, file in sorted(found.items()) if not file.problem}


def aliases_among(kernels: Kernels, names: Iterable[str]) -> dict[str, str]:
    """A second build of a Triton or Numba kernel names copies, which end with the debug session."""
    return {name: copy.source.path for name in names if (copy := kernels.copy_at(name))}


def content_of(kernels: Kernels, file: SourceFile) -> bytes:
    """As it was compiled."""
    if kernels.index.snapshots.is_edited(file):
        return file.text.encode(errors="surrogateescape")
    return Path(file.path).read_bytes()

"""The user's files behind a kernel, and no others."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.gdb.line_tables import _files_in
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.naming import is_program_name


def is_users(path: str) -> bool:
    return not (is_library_code(path) or is_program_name(os.path.basename(path)))


def files_named_in(cubin: bytes) -> list[str]:
    return [each.path for each in _files_in(io.BytesIO(cubin))]


async def files_behind(
    kernels: Kernels, paths: SourcePaths, texts: Iterable[str], names: Iterable[str]
) -> dict[str, SourceFile]:
    """`texts` were compiled at run time, and `names` are those of the debug information."""
    found: dict[str, SourceFile] = {}
    for text in texts:
        program = await kernels.add(text)
        files = program.catalog.files.values()
        found |= {e.path: e for e in files if any(map(program.uses_of, e.literals))}
    for name in filter(is_users, names):
        path = paths.find(name)
        if path and is_users(path) and os.path.realpath(path) not in found:
            # The code knows it by this name, symbolic links and all.
            found[name if os.path.isabs(name) else path] = kernels.index.read(path)
    return {path: file for path, file in sorted(found.items()) if not file.problem}


def content_of(kernels: Kernels, file: SourceFile) -> bytes:
    """As it was compiled."""
    if kernels.index.snapshots.is_edited(file):
        return file.text.encode(errors="surrogateescape")
    return Path(file.path).read_bytes()

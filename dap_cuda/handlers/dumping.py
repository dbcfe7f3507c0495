"""Saves the GPU's state at a stop, with the sources that it takes to read it elsewhere."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dap_cuda.agent import SOURCE_SUFFIXES, is_installed
from dap_cuda.errors import UserError
from dap_cuda.gdb.process import GdbError
from dap_cuda.jit import bundle
from dap_cuda.session.debuggee import Debuggee

_KERNEL_SUFFIXES = (".cu", ".cuh", ".py")


async def save_dump(debuggee: Debuggee, place: Path) -> Path:
    if not (debuggee.target.is_live and await debuggee.grid.kernels()):
        raise UserError("No kernel is running on a GPU, so there is nothing to dump.")
    try:
        with private_bundle(place) as (folder, draft):
            await _write(debuggee, draft)
            texts = [each.text for each in debuggee.kernels.programs.values()]
            await asyncio.to_thread(bundle.add_sources, draft, texts, await _files(debuggee))
    except OSError as error:
        raise UserError(f"Cannot write a dump in {place}: {error.strerror}.") from None
    return folder / bundle.DUMP


@contextmanager
def private_bundle(place: Path) -> Iterator[tuple[Path, Path]]:
    """A new bundle, and a folder to write its files in, where nobody else can open them meanwhile.

    GPU memory holds the program's data, and cuda-gdb would let anyone read it.
    """
    is_users = place.exists()
    folder = bundle.new_bundle(place)
    made = [folder / bundle.MANIFEST, *[folder] * (folder != place or not is_users)]
    try:
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            yield folder, Path(draft)
            for path in [*made, *Path(draft).rglob("*")]:
                path.chmod(0o700 if path.is_dir() else 0o600)
            for path in list(Path(draft).iterdir()):
                path.rename(folder / path.name)
    except BaseException:
        for path in made:
            with suppress(OSError):
                (path.rmdir if path.is_dir() else path.unlink)()
        raise


async def _write(debuggee: Debuggee, folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        async with debuggee.selector.on_side(False, debuggee.threads.focus) as gdb:
            # A name that needs no quoting.
            await gdb.write_gpu_dump(f"/proc/{os.getpid()}/fd/{descriptor}/{bundle.DUMP}")
        os.stat(folder / bundle.DUMP)
    except (GdbError, FileNotFoundError) as error:
        raise UserError(f"cuda-gdb could not write a GPU core dump: {error}") from None
    finally:
        os.close(descriptor)


async def _files(debuggee: Debuggee) -> list[str]:
    index = debuggee.kernels.index
    files = debuggee.kernels.files_used()
    for name in await debuggee.gdb.source_files():
        path = debuggee.paths.find_exactly(name) if name.endswith(SOURCE_SUFFIXES) else None
        is_users = path and not is_installed(path) and not path.startswith("/usr/")
        if path and is_users and (path.endswith(_KERNEL_SUFFIXES) or index.project.holds(path)):
            files.add(index.read(path))
    return sorted({each.path for each in files if not index.snapshots.is_edited(each)})

"""The user's kernels get true line tables, and can be compiled again with probes."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any, Iterator

from ... import checks_format, link, watch
from .. import checks, rebuilds
from ..builds import digest, level_of
from ..versions import tolerating
from ..wrapping import Arguments, Call, around
from . import inlining, launching, probes, ptx

_lock = threading.RLock()


def triton_compiler(module: Any) -> None:
    from triton.backends.nvidia.compiler import CUDABackend

    original = module.compile
    own_folder = os.path.join(os.path.dirname(os.path.dirname(module.__file__)), "")
    # For PTX that does not assemble, it would print all of it among the program's output.
    backend = sys.modules[CUDABackend.__module__]
    vars(backend)["print"] = lambda *words, **more: probes.current.build or print(*words, **more)

    @around(module, "compile", "src", "options")
    def _(arguments: Arguments, call: Call) -> Any:
        source = arguments["src"]
        level = level_of(getattr(getattr(source, "fn", None), "fn", None))
        link.restore_cache_variables()
        if level:
            # Triton's key has each function's text and line, but not its file.
            files = sorted({*watch.loaded, source.fn.fn.__code__.co_filename})
            key = digest((source.hash(), files, _version()))
            source.hash = lambda: key
        with _line_tables() if level else contextlib.nullcontext():
            kernel = call()
        if level:
            with tolerating("triton"):
                checks.offer(
                    kernel.kernel, launching.ptx_of(kernel), checks_format.LATER_PTX_FOLDER
                )
        if hasattr(source, "fn"):
            options = dict(arguments["options"] or {})
            launching.offer(kernel, options, functools.partial(_probed, original, options))
        return kernel

    @around(CUDABackend, "make_ptx", "src", "metadata")
    def _(arguments: Arguments, call: Call) -> Any:
        if (build := probes.current.build) is None:
            ptx_text = call()
            with tolerating("triton"):
                files = re.findall(
                    r'DIFile\(filename: "(.*?)", directory: "(.*?)"', arguments["src"]
                )
                paths = {os.path.join(folder, name) for name, folder in files}
                return inlining.with_call_sites(ptx_text, paths, own_folder)
            return ptx_text
        metadata, cells = arguments["metadata"], build.cells
        metadata.update(dap_cuda_slot_bytes=cells.size, shared=max(metadata["shared"], 8))
        layout = {"sites": build.sites, "slot_bytes": cells.size, "arguments": cells.arguments}
        return ptx.complete(call(), {**layout, "note": launching.current.note})

    launching.install(module.CompiledKernel)
    link.keep_cache("TRITON_CACHE_DIR")


def triton_generator(module: Any) -> None:
    probes.install(module)


def _probed(compile: Any, options: dict[str, Any], kernel: Any, build: probes.Build) -> Any:
    source = copy.copy(kernel.src)
    # A library's kernel has got here through a breakpoint in a function that it calls.
    files = sorted(set(re.findall(r'loc\("(/[^"]*)":', kernel.asm["source"])))
    wanted = build.conditions, build.logpoints
    key = digest((kernel.src.hash(), files, wanted, launching.current.note, _version()))
    source.hash = lambda: key
    probes.current.build, probes.current.failure = build, None
    try:
        with _line_tables():
            return compile(source, kernel.metadata.target, {**options, "num_stages": 1})
    finally:
        probes.current.build = None


@functools.lru_cache(maxsize=None)
def _version() -> str:
    """Of the code here, which a cached binary was built with."""
    folders = Path(__file__).parent, Path(rebuilds.__file__).parent
    return digest([e.read_bytes() for folder in folders for e in sorted(folder.glob("*.p[yt]*"))])


@contextlib.contextmanager
def _line_tables() -> Iterator[None]:
    name = "TRITON_DISABLE_LINE_INFO"
    with _lock:
        before, os.environ[name] = os.environ.get(name), "0"
        try:
            yield
        finally:
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before

"""The user's kernels get true line tables, and can be compiled again with probes."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import threading
from glob import escape, glob
from pathlib import Path
from typing import Any, Iterator

from ... import link, watch
from ..builds import digest, level_of
from ..wrapping import Arguments, Call, around
from . import launching, probes, ptx

_lock = threading.RLock()


def triton_compiler(module: Any) -> None:
    from triton.backends.nvidia.compiler import CUDABackend

    original = module.compile

    @around(module, "compile", "src", "options")
    def _(arguments: Arguments, call: Call) -> Any:
        source = arguments["src"]
        level = level_of(getattr(getattr(source, "fn", None), "fn", None))
        link.restore_cache_variables()
        if level:
            # Triton's key has each function's text and line, but not its file.
            files = sorted({*watch.loaded, source.fn.fn.__code__.co_filename})
            key = digest((source.hash(), files))
            source.hash = lambda: key
        with _line_tables() if level else contextlib.nullcontext():
            kernel = call()
        options = dict(arguments["options"] or {})
        kernel._dap_cuda_probed = lambda wanted: _probed(original, kernel, options, wanted)
        return kernel

    @around(CUDABackend, "make_ptx", "metadata")
    def _(arguments: Arguments, call: Call) -> Any:
        if (build := probes.current.build) is None:
            return call()
        metadata, cells = arguments["metadata"], build.cells
        metadata.update(dap_cuda_slot_bytes=cells.size, shared=max(metadata["shared"], 8))
        layout = {"sites": build.sites, "slot_bytes": cells.size, "arguments": cells.arguments}
        return ptx.complete(call(), {**layout, "note": launching.current.note})

    launching.install(module.CompiledKernel)
    link.keep_cache("TRITON_CACHE_DIR")


def triton_generator(module: Any) -> None:
    probes.install(module)


def _probed(compile: Any, kernel: Any, options: dict[str, Any], wanted: probes.Conditions) -> Any:
    source = copy.copy(kernel.src)
    own = sorted(glob(os.path.join(escape(os.path.dirname(__file__)), "*.p[yt]*")))
    version = [Path(each).read_bytes() for each in own]
    # A library's kernel has got here through a breakpoint in a function that it calls.
    files = sorted(set(re.findall(r'loc\("(/[^"]*)":', kernel.asm["source"])))
    key = digest((kernel.src.hash(), files, wanted, launching.current.note, version))
    source.hash = lambda: key
    probes.current.build = probes.Build(wanted)
    try:
        with _line_tables():
            return compile(source, kernel.metadata.target, {**options, "num_stages": 1})
    finally:
        probes.current.build = None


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

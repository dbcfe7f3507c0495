"""Each line that `torch.compile` generates gets a comment that names the user's line behind it.

That line is handed on from a node of the graph, to the loop that it is lowered to, to the
operations that the loop is traced into, to the code that is written for those.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
from typing import Any, Callable, Iterator
from urllib.parse import quote, unquote_to_bytes

from .. import is_installed, link, watch
from .builds import digest, generated
from .versions import tolerating
from .wrapping import Arguments, Call, around

_MARK = "# dap-cuda: "
_KEY = "dap_cuda_origin"


class _Current(threading.local):
    # Such as `/src/model.py:12`.
    origin = ""


_current = _Current()


@contextlib.contextmanager
def _from(origin: str) -> Iterator[None]:
    before, _current.origin = _current.origin, origin or _current.origin
    try:
        yield
    finally:
        _current.origin = before


def _marking(function: Callable[..., Any], origin: str) -> Callable[..., Any]:
    def marked(*arguments: Any, **keywords: Any) -> Any:
        with _from(origin):
            return function(*arguments, **keywords)

    return marked


def inductor_graph(module: Any) -> None:
    @around(module.GraphLowering, "run_node", "n")
    def _(arguments: Arguments, call: Call) -> Any:
        trace = arguments["n"].meta.get("stack_trace") or ""
        places = re.findall(r'File "(.*?)", line (\d+)', trace)
        own = [f"{os.path.abspath(at)}:{line}" for at, line in places if not is_installed(at)]
        with _from(own[-1] if own else ""):
            return call()


def inductor_loops(module: Any) -> None:
    @around(module.IRNode, "__post_init__", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        object.__setattr__(arguments["self"], _KEY, _current.origin)
        return call()

    @around(module.Pointwise, "make_loader", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        return _marking(call(), getattr(arguments["self"], _KEY, ""))

    def in_own_line(arguments: Arguments, call: Call) -> Any:
        with _from(getattr(arguments["self"], _KEY, "")):
            return call()

    for kind in vars(module).values():
        for name in ("store_output", "store_reduction") if isinstance(kind, type) else ():
            if name in vars(kind) and issubclass(kind, module.Loops):
                around(kind, name, "self")(in_own_line)


def inductor_bodies(module: Any) -> None:
    @around(module.LightTracer, "create_node")
    def _(arguments: Arguments, call: Call) -> Any:
        (node := call()).meta[_KEY] = _current.origin
        return node

    @around(module.InterpreterShim, "run_node", "n")
    def _(arguments: Arguments, call: Call) -> Any:
        with _from(arguments["n"].meta.get(_KEY, "")):
            return call()


def inductor_triton(module: Any) -> None:
    from importlib import import_module

    buffer = import_module("torch._inductor.utils").IndentedBuffer
    write = buffer.writeline

    @functools.wraps(write)
    def writeline(self: Any, line: Any) -> None:
        if _current.origin and isinstance(module.V.kernel, module.TritonKernel):
            write(self, f"{_MARK}{quote(os.fsencode(_current.origin), '/:')}")
        write(self, line)

    buffer.writeline = writeline


def inductor_cache(module: Any) -> None:
    # Its key has the graph, but not the lines that the graph was traced from.
    @around(module.FxGraphHashDetails, "__init__", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        call()
        arguments["self"].dap_cuda = digest(sorted(watch.loaded.items()))


def inductor_compiles(module: Any) -> None:
    @around(module.AsyncCompile, "triton", "source_code")
    def _(arguments: Arguments, call: Call) -> Any:
        from torch._inductor.codecache import PyCodeCache

        with tolerating(module.__name__):
            if lines := origins_in(text := arguments["source_code"]):
                generated.add(path := PyCodeCache.write(text)[1])
                link.ask("generated", path=path, lines=lines)
        return call()


def origins_in(text: str) -> dict[int, tuple[str, int]]:
    """By line. One with no comment of its own finishes what the line before it began."""
    origins, origin = {}, None
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith(_MARK):
            path, _, at = line.lstrip()[len(_MARK) :].rpartition(":")
            origin = os.fsdecode(unquote_to_bytes(path)), int(at)
        elif origin and line.strip():
            origins[number] = origin
    return origins

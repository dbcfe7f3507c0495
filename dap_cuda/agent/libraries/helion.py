"""Tells the adapter which of the user's lines each line of Helion's generated file came from."""

from __future__ import annotations

import ast
import threading
from pathlib import Path
from typing import Any, Dict, Tuple

from .. import link
from .builds import digest, generated, level_of
from .versions import tolerating
from .wrapping import Arguments, Call, around

# By generated line: the user's file and line.
Lines = Dict[int, Tuple[str, int]]


def helion_kernels(module: Any) -> None:
    latest = threading.local()
    # By the digest of a generated text.
    maps: dict[str, Lines] = {}

    @around(module, "unparse", "ast_obj")
    def _(arguments: Arguments, call: Call) -> Any:
        latest.tree = arguments["ast_obj"]
        return call()

    @around(module.BoundKernel, "to_code", "self")
    def _(arguments: Arguments, call: Call) -> Any:
        text = call()
        with tolerating("helion"):
            if level_of(arguments["self"].kernel.fn):
                maps[digest(text.strip())] = _lines_of(text, latest.tree)
        return text

    @around(module.BoundKernel, "compile_config", "self", "config", "allow_print")
    def _(arguments: Arguments, call: Call) -> Any:
        compiled = call()
        with tolerating("helion"):
            if level_of(arguments["self"].kernel.fn):
                generated.add(path := arguments["self"].get_cached_path(arguments["config"]))
                # Only the tuner's trials may not print. With no map, no breakpoint stops in them.
                if arguments["allow_print"]:
                    text = Path(path).read_text(encoding="utf-8")
                    link.ask("generated", path=path, lines=maps[digest(text.strip())])
        return compiled


def _lines_of(text: str, tree: ast.Module) -> Lines:
    """The tree knows where each statement came from. The text is that tree, after some imports."""
    lines: Lines = {}

    def pair(made: Any, printed: Any, origin: tuple[str, int] | None) -> None:
        if isinstance(printed, ast.stmt):
            if type(printed).__name__ not in [each.__name__ for each in type(made).__mro__]:
                raise ValueError(f"line {printed.lineno} is not the statement that was generated")
            # It is false for what Helion has added of its own, which counts as the block around it.
            if place := getattr(made, "_location", None):
                origin = place.filename, place.lineno
            if origin:
                span = range(printed.lineno, (printed.end_lineno or printed.lineno) + 1)
                lines.update(dict.fromkeys(span, origin))
        for block in ("body", "handlers", "orelse", "finalbody"):
            for each in zip(getattr(made, block, []), getattr(printed, block, [])):
                pair(*each, origin)

    for each in zip(tree.body, ast.parse(text).body[-len(tree.body) :]):
        pair(*each, None)
    return lines

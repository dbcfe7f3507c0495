"""The user's Triton functions with their edits, in the program and in a trial."""

from __future__ import annotations

import copy
import inspect
import os
import sys
from collections import ChainMap
from types import ModuleType
from typing import Any, Mapping

from ... import is_installed
from ..rebuilds.describing import describe
from ..rebuilds.parts import Definition, Edits, Part, Parts, twins_of, with_callers
from . import expressions

# By the id of the function's object, whose hash is that of its text.
_definitions: dict[int, Definition] = {}


def definition_of(value: Any) -> Definition | None:
    if sys.modules["triton"].JITFunction not in type(value).__mro__:
        return None
    function, path = value.fn, os.path.realpath(value.fn.__code__.co_filename)
    if is_installed(path) or value.is_gluon():
        return None
    if id(value) not in _definitions:
        above = next(at for at, e in enumerate(value.raw_src) if e.lstrip().startswith("def "))
        line = value.starting_line_number + above
        _definitions[id(value)] = Definition(
            *(
                path,
                line,
                "\n" * (line - 1) + value.src,
                function.__module__,
                function.__qualname__,
            ),
            scope=ChainMap(dict(inspect.getclosurevars(function).nonlocals), function.__globals__),
            options={"noinline": value.noinline, "debug": value.debug},
            defaults=function.__defaults__,
            original=value,
        )
    return _definitions[id(value)]


def described(kernel: Any, options: dict[str, Any]) -> int:
    source = kernel.src
    parts, _, _ = _parts_of(source, {})
    facts = {
        "source": (source.signature, list(source.constants), source.attrs),
        **{f"constant {at}": each for at, each in enumerate(source.constants.values())},
        "target": kernel.metadata.target,
        "options": options,
    }
    return describe("triton.editing", kernel.name, parts.all, facts, definition_of)


def edited_source(source: Any, edits: Edits) -> Any:
    """None if they leave it as it is."""
    if not (edits and definition_of(source.fn)):
        return None
    parts, kernel, constants = _parts_of(source, edits)
    if not (changed := with_callers(parts.all, {each for each in parts.all if each.is_edited})):
        return None
    function, constants = _twins(kernel, constants, changed)
    return type(source)(function, source.signature, constants, source.attrs)


def prepare_trial() -> None:
    os.environ["TRITON_INTERPRET"] = "0"


def try_out(parts: Parts, kernel: Part, facts: Mapping[str, Any]) -> None:
    """As far as Triton's IR."""
    from triton._C.libtriton import ir
    from triton.compiler import ASTSource, CompilationError, make_backend

    from ..rebuilds.trial import CompileError

    (signature, keys, attributes), target = facts["source"], facts["target"]
    constants = {
        e: parts.linked(facts[f"constant {at}"], kernel, set()) for at, e in enumerate(keys)
    }
    backend, context = make_backend(target), ir.context()
    options = backend.parse_options(dict(facts["options"]))
    ir.load_dialects(context)
    backend.load_dialects(context)
    tools = backend.get_codegen_implementation(options), backend.get_module_map()
    function, constants = _twins(kernel, constants, parts.all)
    try:
        ASTSource(function, signature, constants, attributes).make_ir(
            target, options, *tools, context
        )
    except CompilationError as outermost:
        error, place = outermost, (kernel.file, kernel.node.lineno)
        while isinstance(error, CompilationError):
            if part := _part_with(error, parts):
                place = part.file, part.node.lineno + getattr(error.node, "lineno", 1) - 1
            error = error.__cause__
        raise CompileError(expressions.reason_of(outermost), *place) from None


def _part_with(error: Any, parts: Parts) -> Part | None:
    return next((e for e in parts.all if (error.src or "").startswith(f"def {e.node.name}(")), None)


def _parts_of(source: Any, edits: Edits) -> tuple[Parts, Part, dict[Any, Any]]:
    parts, definition = Parts(edits, definition_of), definition_of(source.fn)
    assert definition
    kernel = parts.of_kernel(definition)
    return parts, kernel, {k: parts.linked(e, kernel, set()) for k, e in source.constants.items()}


def _twins(kernel: Part, constants: dict[Any, Any], changed: list[Part]) -> tuple[Any, Any]:
    trees = {each: (each.node, each.file, _for_breakpoints(each)) for each in changed}
    made = twins_of([kernel], trees, _jitted)
    return made[kernel], {k: made[e] if type(e) is Part else e for k, e in constants.items()}


def _for_breakpoints(part: Part) -> dict[str, Any]:
    """The globals that a condition may name, though the function does not. No array is kept."""
    import triton.language as tl

    scope = part.definition.scope if isinstance(part.definition.scope, ChainMap) else {}
    kinds = ModuleType, tl.constexpr, tl.dtype, sys.modules["triton"].JITFunction
    return {name: each for name, each in scope.items() if type(each) in kinds}


def _jitted(function: Any, part: Part) -> Any:
    import triton

    original = part.definition.original
    if part.is_edited or original is None:
        name = getattr(original, "_repr", None)
        return triton.JITFunction(function, repr=name, **part.definition.options)
    # Its file may no longer have its text.
    twin = copy.copy(original)
    twin.fn, twin.__globals__, twin.hash = function, function.__globals__, None
    return twin

"""Compiles a Numba kernel again, with its edits, guards and records.

That build names copies of the user's files, so the first one keeps its breakpoints to itself.
"""

from __future__ import annotations

import os
import re
import warnings
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from . import numba_statements
from .builds import digest
from .numba_definitions import debugged, dispatcher_for
from .numba_statements import Insertion
from .numba_terms import Unsupported
from .rebuilds.changes import FOLDER
from .rebuilds.parts import Part, twins_of, with_callers
from .rebuilds.texts import Refusal, first_line
from .rebuilds.trial import first_words

_HAS_VARIABLES = re.compile(r"__constant__|__managed__|__device__[^;(){}]*[;=\[]")
_UID = "_dap_cuda_uid"


@dataclass
class Built:
    # None if the first build will do.
    kernel: Any = None
    # What the adapter is told of each file.
    copies: list[dict[str, Any]] = field(default_factory=list)
    # Why a logpoint is left out, by its site.
    refused: list[tuple[int, str]] = field(default_factory=list)
    merges: dict[Part, set[Any]] = field(default_factory=dict)


def install() -> None:
    identities = import_module("numba.cuda.core.bytecode").FunctionIdentity
    original = identities.from_function.__func__

    # The shim counts the launches of a symbol, which has this number in it.
    def from_function(kind: Any, pyfunc: Any) -> Any:
        identity = original(kind, pyfunc)
        if (number := getattr(pyfunc, _UID, None)) is not None:
            identity.unique_id, identity.unique_name = number, f"{identity.func_qualname}${number}"
        return identity

    identities.from_function = classmethod(from_function)


def build(first: Any, parts: list[Part], breakpoints: list[dict[str, Any]]) -> Built:
    """The first part is the kernel. A breakpoint that does not compile costs only itself."""
    groups: list[list[Insertion]] = []
    refused = []
    # With the user's own `debug`, a division by zero ends the thread.
    functions = [first, *(each.definition.original for each in parts[1:] if each.old)]
    raises = any(each.py_func not in debugged for each in functions)
    for wanted in breakpoints:
        try:
            groups += filter(None, [numba_statements.insertion_for(wanted, parts, raises)])
        except Unsupported as error:
            refused.append((wanted["site"], str(error)))
    try:
        built = _compiled(first, parts, groups)
    except Refusal:
        raise
    except Exception as error:
        errors = [error] if len(groups) == 1 else [_error_with(first, parts, e) for e in groups]
        built = _compiled(first, parts, [e for e, why in zip(groups, errors) if not why])
        for group, why in zip(groups, errors):
            if why and group[0].values:
                refused.append((group[0].wanted["site"], group[0].problem or _explained(why)))
    built.refused = refused
    return built


def _explained(error: Exception) -> str:
    if "_element.<locals>" in str(error) or "intrinsic typed" in str(error):
        return "give an array one integer subscript for each axis, and a tuple a constant"
    return first_words(str(error))


def _error_with(first: Any, parts: list[Part], group: list[Insertion]) -> Exception | None:
    try:
        _compiled(first, parts, [group])
    except Exception as error:
        return error
    return None


def _compiled(first: Any, parts: list[Part], groups: list[list[Insertion]]) -> Built:
    insertions = [each for group in groups for each in group]
    touched = {each.part for each in insertions} | {each for each in parts if each.is_edited}
    if not touched:
        return Built()
    _require_no_state(first)
    parts, width = with_callers(parts, touched), max([0, *(len(e.values) for e in insertions)])
    copies = {file: _copy_of(file, parts, insertions) for file in {each.file for each in parts}}
    changed = {}
    for part in parts:
        node, added = numba_statements.with_insertions(part, insertions, width)
        changed[part] = node, copies[part.file]["path"], added

    def decorate(function: Any, part: Part) -> Any:
        original = first if part is parts[0] else part.definition.original
        if original.py_func in debugged:
            debugged.add(function)
        return function if original is first else dispatcher_for(function, part.definition.options)

    # The first build has warned already.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        function = (twins := twins_of(parts[:1], changed, decorate))[parts[0]]
        setattr(function, _UID, first.fndesc.uid)
        options = dict(parts[0].definition.options)
        # Numba adds to it.
        options["link"] = list(options["link"] or ())
        kernel = type(first)(function, first.argtypes, **options)
        if kernel.entry_name != first.entry_name or kernel.cooperative != first.cooperative:
            raise Refusal("the new build cannot be launched as the first one is")
        merges = {part: _merges_in(each) for part, each in {**twins, parts[0]: kernel}.items()}
        _require_same_merges(first, parts, insertions, merges)
        modules = kernel.library.get_asm_strs()
        modules[:] = numba_statements.finished(modules)
        if kernel.library.get_asm_strs() != modules or kernel.library._lto:
            raise Refusal("it is linked with `lto`")
        kernel.library.get_cubin()
    return Built(kernel, list(copies.values()), merges=merges)


def _copy_of(file: str, parts: list[Part], insertions: list[Insertion]) -> dict[str, Any]:
    own = [each for each in insertions if each.part.file == file]
    here = [each for each in parts if each.file == file]
    facts = {
        "origin": here[0].definition.path,
        "functions": sorted({(first_line(each.node), each.node.end_lineno) for each in here}),
        "guards": [
            (e.wanted["line"], e.wanted["condition"], e.statement.lineno)
            for e in own
            if not e.values
        ],
        "sites": [each.wanted["site"] for each in own if each.values],
    }
    name = f"{digest((facts, here[0].text))[:12]}-{os.path.basename(here[0].definition.path)}"
    os.makedirs(FOLDER, exist_ok=True)
    if not os.path.exists(path := os.path.join(FOLDER, name)):
        with open(path, "w", encoding="utf-8") as copy:
            copy.write(here[0].text)
    return {"path": path, **facts}


def _require_same_merges(
    first: Any, parts: list[Part], insertions: list[Insertion], merges: dict[Part, set[Any]]
) -> None:
    """A variable's types share their storage, so one more merge of them could overwrite a value."""
    if not (insertions and any(merges.values())):
        return
    edited = _compiled(first, parts, []).merges
    for part in parts:
        original = first if part is parts[0] else part.definition.original
        if added := merges[part] - (edited[part] if part in edited else _merges_in(original)):
            raise Unsupported(f"`{min(name for _, name, _ in added)}` has no one type on this line")


def _merges_in(compiled: Any) -> set[Any]:
    """For each signature and each variable that has several types: how many versions it has."""
    found = set()
    for types, build in getattr(compiled, "overloads", {(): compiled}).items():
        versions: dict[str, list[Any]] = {}
        for name, type in build.fndesc.typemap.items():
            if (own := name.partition(".")[0]).isidentifier() and own != "arg":
                versions.setdefault(own, []).append(getattr(type, "literal_type", type))
        found |= {(types, name, len(each)) for name, each in versions.items() if len({*each}) > 1}
    return found


def _require_no_state(first: Any) -> None:
    """Another module would have variables of its own."""
    library = first.library
    texts = map(_source_of, library._linking_files)
    has_variables = any(not isinstance(each, str) or _HAS_VARIABLES.search(each) for each in texts)
    if has_variables or library._setup_functions:
        raise Refusal("it is linked with code that may have variables")


def _source_of(linked: Any) -> Any:
    if not isinstance(linked, str):
        return getattr(linked, "data", None)
    return Path(linked).read_text(errors="replace") if linked.endswith(".cu") else None

"""The functions that a kernel is made of, and twins of them that have other texts."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import importlib.util
import os
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Callable, Dict, Mapping

from ... import is_installed
from . import texts
from .texts import Edit, Refusal

# By the path of the user's file.
Edits = Dict[str, Edit]
# Those that a new global may be made with.
_CONVERSIONS = ("constexpr", "float32", "float64", "int32", "int64", "uint32", "uint64")


@dataclass(eq=False)
class Definition:
    """A function of the user's that a library compiles, as the program has defined it."""

    path: str
    line: int
    # Of its file, or at least with the function on its own lines.
    text: str
    module: str
    qualname: str
    scope: Mapping[str, Any]
    options: Mapping[str, Any]
    defaults: tuple[Any, ...] | None = None
    # The library's object. A trial has none.
    original: Any = None


@dataclass(eq=False)
class Namespace:
    """Stands for a module of the user's."""

    name: str
    members: Mapping[str, Any]


@dataclass(eq=False)
class Part:
    """A definition with the edits. In `scope`, a part stands for each function that it calls."""

    definition: Definition
    file: str
    text: str
    node: ast.FunctionDef
    old: ast.FunctionDef | None
    scope: dict[str, Any] = field(default_factory=dict)
    callees: list[Part] = field(default_factory=list)

    @property
    def is_edited(self) -> bool:
        return self.file != self.definition.path


class Parts:
    def __init__(self, edits: Edits, definition_of: Callable[[Any], Definition | None]) -> None:
        self._edits = edits
        self._definition_of = definition_of
        self._found: dict[object, Part] = {}

    @property
    def all(self) -> list[Part]:
        return list(self._found.values())

    def of_kernel(self, definition: Definition) -> Part:
        part = self._part(definition)
        if part.old and ast.dump(part.old.args) != ast.dump(part.node.args):
            raise Refusal(f"the edit changes the parameters of {part.node.name}")
        return part

    def linked(self, value: Any, caller: Part, attributes: set[str], depth: int = 4) -> Any:
        """With parts in the place of its functions."""
        definition = value if isinstance(value, Definition) else self._definition_of(value)
        if definition:
            caller.callees.append(part := self._part(definition))
            return part
        if is_users_module(value):
            value = Namespace(value.__name__, vars(value))
        if not (isinstance(value, Namespace) and depth):
            return value
        used = (each for each in sorted(attributes) if each in value.members)
        members = {e: self.linked(value.members[e], caller, attributes, depth - 1) for e in used}
        return Namespace(value.name, members)

    def _part(self, definition: Definition) -> Part:
        if definition not in self._found:
            if edit := self._edits.get(definition.path):
                old, new = texts.successor(edit, definition.line)
                part = Part(definition, edit.file, edit.new, new, old)
            else:
                _, node = texts.function_at(definition.text, definition.line)
                part = Part(definition, definition.path, definition.text, node, node)
            self._link(self._found.setdefault(definition, part))
        return self._found[definition]

    def _link(self, part: Part) -> None:
        node, scope = copy.copy(part.node), part.definition.scope
        node.decorator_list = [] if part.old else node.decorator_list
        names, attributes = texts.words_in(node)
        edit = self._edits.get(part.definition.path)
        for name in names:
            value = self.linked(scope[name], part, attributes) if name in scope else None
            is_own = isinstance(value, Part) and value.definition.path == part.definition.path
            if edit and not is_own and (statement := texts.new_binding(edit, name)):
                part.scope[name] = self._added(statement, name, part)
            elif name in scope:
                part.scope[name] = value

    def _added(self, statement: ast.stmt, name: str, caller: Part) -> Any:
        definition = caller.definition
        if isinstance(statement, ast.FunctionDef) and statement.decorator_list:
            if statement not in self._found:
                new = Definition(definition.path, 0, "", definition.module, name, {}, {})
                new.scope = definition.scope
                self._found[statement] = Part(new, caller.file, caller.text, statement, None)
                self._link(self._found[statement])
            caller.callees.append(self._found[statement])
            return self._found[statement]
        if not _is_harmless(statement):
            raise Refusal(f"the edit adds the global {name}, which only Python can work out")
        module = ast.fix_missing_locations(ast.Module([copy.deepcopy(statement)], []))
        made: dict[str, Any] = {}
        used = (each for each in texts.words_in(statement)[0] if each in definition.scope)
        scope = {**{each: definition.scope[each] for each in used}, **caller.scope}
        exec(compile(module, caller.file, "exec"), scope, made)
        return made[name]


def twins_of(
    roots: list[Part],
    changed: Mapping[Part, tuple[ast.FunctionDef, str, dict[str, Any]]],
    decorate: Callable[[Any, Part], Any],
) -> dict[Part, Any]:
    """The library's object for each part. `changed` has a tree, its file and its own globals.

    A part that is not among those keeps the object that it has.
    """
    made: dict[Part, Any] = {}
    namespaces: dict[Part, dict[str, Any]] = {}

    def value_of(value: Any) -> Any:
        if isinstance(value, Namespace):
            module = ModuleType(value.name)
            vars(module).update({name: value_of(each) for name, each in value.members.items()})
            return module
        return made.get(value) if isinstance(value, Part) else value

    def fill(part: Part) -> None:
        namespaces[part].update({name: value_of(each) for name, each in part.scope.items()})

    def make(part: Part) -> None:
        if part not in changed:
            made[part] = part.definition.original
        elif part not in namespaces:
            node, file, own = changed[part]
            namespaces[part] = {**own, "__name__": part.definition.module}
            for each in part.callees:
                make(each)
            fill(part)
            function = _defined(part, node, file, namespaces[part])
            made[part] = decorate(function, part) if part.old else function

    for part in roots:
        make(part)
    # Again, for one that calls itself.
    for part in namespaces:
        fill(part)
    return made


def with_callers(parts: list[Part], chosen: set[Part]) -> list[Part]:
    while callers := {e for e in parts if e not in chosen and chosen.intersection(e.callees)}:
        chosen = chosen | callers
    return [each for each in parts if each in chosen]


def is_users_module(value: Any) -> bool:
    # `isinstance` would ask the object for its class, which can run a lazy import.
    path = vars(value).get("__file__") if type(value) is ModuleType else None
    return isinstance(path, str) and not _is_librarys(path)


def read_edits(files: dict[str, tuple[str, str]]) -> Edits:
    return {path: Edit(_read(old), _read(new), new) for path, (old, new) in files.items()}


@functools.lru_cache(maxsize=None)
def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def _defined(part: Part, node: ast.FunctionDef, file: str, namespace: dict[str, Any]) -> Any:
    """What it had from a function around it, it now has as globals."""
    node = copy.copy(node)
    has_same_defaults = part.old and ast.dump(part.old.args) == ast.dump(node.args)
    if part.old:
        node.decorator_list = []
    if has_same_defaults:
        node.args = copy.copy(node.args)
        node.args.defaults = []
    made: dict[str, Any] = {}
    flags = __future__.annotations.compiler_flag
    exec(compile(ast.Module([node], []), file, "exec", flags), namespace, made)
    if part.old:
        made[node.name].__qualname__ = part.definition.qualname
    if has_same_defaults:
        made[node.name].__defaults__ = part.definition.defaults
    return made[node.name]


def _is_harmless(statement: ast.stmt) -> bool:
    """Whether it runs none of the user's code."""
    if isinstance(statement, ast.Import):
        return _is_library(statement.names[0].name)
    if isinstance(statement, ast.ImportFrom):
        return not statement.level and _is_library(statement.module or "")
    calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
    is_plain = all(texts.called_name(each) in _CONVERSIONS for each in calls)
    return isinstance(statement, (ast.Assign, ast.AnnAssign)) and is_plain


def _is_library(module: str) -> bool:
    if (name := module.partition(".")[0]) in sys.builtin_module_names:
        return True
    spec = importlib.util.find_spec(name)
    return bool(spec and spec.origin and _is_librarys(spec.origin))


def _is_librarys(path: str) -> bool:
    return is_installed(path) or path.startswith(os.path.dirname(os.__file__) + os.sep)

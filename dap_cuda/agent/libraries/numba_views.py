"""Finds the arrays whose shape is no proof that their elements exist.

Numba does not test the index in `row = x[i]`, so `row` may lie outside `x`. It clips a slice.
"""

from __future__ import annotations

import ast
from typing import Iterator, Sequence

from .rebuilds.texts import called_name

_WRAPPERS = (ast.Subscript, ast.Attribute, ast.NamedExpr, ast.Starred)
_OF_NUMBERS = ("shape", "strides")


class Views:
    def __init__(self, functions: Sequence[ast.FunctionDef]) -> None:
        """The first is the kernel."""
        self._functions = functions

    def may_stray(self, value: ast.expr, function: ast.FunctionDef) -> bool:
        seen, pending = set(), [(value, function)]
        while pending:
            node, function = pending.pop()
            if isinstance(node, ast.Subscript) and not _only_slices(node):
                return True
            if id(node) not in seen:
                seen.add(id(node))
                pending += self._sources(node, function)
        return False

    def _sources(
        self, node: ast.expr, function: ast.FunctionDef
    ) -> Iterator[tuple[ast.expr, ast.FunctionDef]]:
        """The expressions whose memory it may be in."""
        if isinstance(node, ast.Name):
            yield from ((each, function) for each in _assigned(node.id, function))
            yield from self._passed(node.id, function)
        elif isinstance(node, ast.Call):
            yield node.func, function
            for callee in (each for each in self._functions if each.name == called_name(node)):
                returns = (each for each in ast.walk(callee) if isinstance(each, ast.Return))
                yield from ((each.value, callee) for each in returns if each.value)
        elif isinstance(node, ast.IfExp):
            yield from ((node.body, function), (node.orelse, function))
        elif isinstance(node, ast.Tuple):
            yield from ((each, function) for each in node.elts)
        elif isinstance(node, _WRAPPERS) and getattr(node, "attr", "") not in _OF_NUMBERS:
            yield node.value, function

    def _passed(
        self, name: str, function: ast.FunctionDef
    ) -> Iterator[tuple[ast.expr, ast.FunctionDef]]:
        names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        if name not in names or function is self._functions[0]:
            return
        calls = [(e, f) for f in self._functions for e in ast.walk(f) if isinstance(e, ast.Call)]
        # With none of that name, any may be the one.
        for call, caller in [e for e in calls if called_name(e[0]) == function.name] or calls:
            given = [*zip(names, call.args), *((each.arg, each.value) for each in call.keywords)]
            yield from ((value, caller) for each, value in given if each == name)


def subscripted(tree: ast.expr) -> Iterator[ast.expr]:
    """What each chain of subscripts in it begins with."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and not isinstance(node.value, ast.Subscript):
            yield node.value


def _assigned(name: str, function: ast.FunctionDef) -> Iterator[ast.expr]:
    for node in ast.walk(function):
        if isinstance(node, (ast.Assign, ast.AnnAssign, ast.NamedExpr, ast.For)):
            value = node.iter if isinstance(node, ast.For) else node.value
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from _given(name, target, value) if value else ()


def _given(name: str, target: ast.expr, value: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Name) and target.id == name:
        yield value
    parts, values = getattr(target, "elts", []), getattr(value, "elts", [])
    for at, each in enumerate(parts):
        yield from _given(name, each, values[at] if len(values) == len(parts) else value)


def _only_slices(node: ast.Subscript) -> bool:
    parts = getattr(node.slice, "elts", None) or getattr(node.slice, "dims", [node.slice])
    return all(isinstance(each, ast.Slice) for each in parts)

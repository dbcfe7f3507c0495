"""Finds functions and globals in a file's text, as it was loaded and as it has been edited."""

from __future__ import annotations

import ast
import functools
from typing import Iterator, NamedTuple

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Refusal(Exception):
    """Its text is for the user."""


class Edit(NamedTuple):
    old: str
    new: str
    # Where the new text is kept. Its builds have this file in their line tables.
    file: str


@functools.lru_cache(maxsize=64)
def functions_in(text: str) -> dict[str, list[ast.FunctionDef]]:
    """By their names, with those of what they are in."""
    found: dict[str, list[ast.FunctionDef]] = {}

    def visit(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef):
                found.setdefault(prefix + child.name, []).append(child)
            if not isinstance(child, ast.expr):
                visit(child, f"{prefix}{child.name}." if isinstance(child, _SCOPES) else prefix)

    visit(ast.parse(text), "")
    return found


def function_at(text: str, line: int) -> tuple[str, ast.FunctionDef]:
    """`line` is that of its `def`, or of its first decorator."""
    for name, nodes in functions_in(text).items():
        for node in nodes:
            if line in (node.lineno, first_line(node)):
                return name, node
    raise Refusal("its text was not found")


def first_line(node: ast.FunctionDef) -> int:
    return min([node.lineno, *(each.lineno for each in node.decorator_list)])


def successor(edit: Edit, line: int) -> tuple[ast.FunctionDef, ast.FunctionDef]:
    """A function before the edit, and after it."""
    name, old = function_at(edit.old, line)
    before, after = functions_in(edit.old)[name], functions_in(edit.new).get(name, [])
    if len(before) != len(after):
        raise Refusal(f"the edit removes, renames or repeats the function {old.name}")
    new = after[before.index(old)]
    if list(map(ast.dump, old.decorator_list)) != list(map(ast.dump, new.decorator_list)):
        raise Refusal(f"the edit changes the decorators of {old.name}")
    return old, new


def new_binding(edit: Edit, name: str) -> ast.stmt | None:
    """The statement of a global that the edit adds. It refuses one that the edit changes."""
    old, new = (_bindings(each).get(name, []) for each in (edit.old, edit.new))
    if list(map(ast.dump, old)) == list(map(ast.dump, new)):
        return None
    if old or len(new) > 1:
        raise Refusal(f"the edit changes the global {name}, which Python has set already")
    return new[0]


def words_in(node: ast.AST) -> tuple[list[str], set[str]]:
    """The globals that it may name, and the attributes."""
    parts = list(ast.walk(node))
    names = {each.id for each in parts if isinstance(each, ast.Name)}
    attributes = {each.attr for each in parts if isinstance(each, ast.Attribute)}
    return sorted(names - locals_of(node)), attributes


def locals_of(node: ast.AST) -> set[str]:
    parts = list(ast.walk(node))
    stored = (e for e in parts if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store))
    return {each.id for each in stored} | {e.arg for e in parts if isinstance(e, ast.arg)}


def is_comment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def last_line(statement: ast.stmt) -> int:
    """Without the statements that it contains."""
    head = getattr(statement, "test", None) or getattr(statement, "iter", None)
    if isinstance(statement, ast.With):
        head = statement.items[-1].context_expr
    return (head if head and hasattr(statement, "body") else statement).end_lineno or 0


def statements_in(body: list[ast.stmt]) -> list[ast.stmt]:
    """In the order of their lines, with those that they contain."""
    inner = (each for statement in body for each in ast.walk(statement))
    statements = [each for each in inner if isinstance(each, ast.stmt) and not is_comment(each)]
    return sorted(statements, key=lambda each: (each.lineno, each.col_offset))


@functools.lru_cache(maxsize=64)
def _bindings(text: str) -> dict[str, list[ast.stmt]]:
    found: dict[str, list[ast.stmt]] = {}
    for name, statement in _bound_in(ast.parse(text)):
        found.setdefault(name, []).append(statement)
    return found


def _bound_in(node: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _SCOPES):
            yield child.name, child
        elif isinstance(child, ast.Import):
            for each in child.names:
                yield each.asname or each.name.partition(".")[0], ast.Import([each])
        elif isinstance(child, ast.ImportFrom):
            for each in child.names:
                yield each.asname or each.name, ast.ImportFrom(child.module, [each], child.level)
        elif isinstance(child, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            yield from ((name, child) for name in locals_of(child))
        elif not isinstance(child, ast.expr):
            yield from _bound_in(child)


def called_name(call: ast.Call) -> str:
    """`load` for `tl.load(x)`."""
    return getattr(call.func, "attr", getattr(call.func, "id", ""))

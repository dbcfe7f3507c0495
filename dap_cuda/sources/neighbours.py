"""A function's first statement, and the statement before another, in C++ and in Python."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from dap_cuda.sources.syntax import descendants, text_of, tree

if TYPE_CHECKING:
    from tree_sitter import Node

_BLOCKS = ("compound_statement", "case_statement")
_WITH_CODE = re.compile(
    r"(?:expression|if|for|while|do|switch|return|break|continue)_statement|for_"
)
_WITHOUT_CODE = re.compile(r"\b(?:static|constexpr|extern|__shared__)\b")
_WRITTEN = re.compile(
    r"(\w+)\s*(?:(?:[-+*/%&|^]|<<|>>|//)?=(?!=)|\+\+|--|\bin\b)|(?:\+\+|--|&)\s*(\w+)"
    r"|(?<=[(,])\s*(\w+)\s*(?=[,)])|^\s*(\w+)\s*,",
    re.MULTILINE,
)


class Statement(NamedTuple):
    line: int
    last_line: int
    # The first line of the function that it is in, and of the statement that it is in, or 0.
    function: int
    parent: int
    # The line that its branch begins on, if that is an `else` or a `case`.
    branch: int = 0


def first_statement(text: str, line: int, is_python: bool) -> int | None:
    """Of the function around a line."""
    statements = list(_in_python(text) if is_python else _in_c(text))
    if (here := _at(statements, line)) is None:
        return None
    return min(each.line for each in statements if each.function == here.function)


def statement_around(text: str, line: int, is_python: bool) -> Statement | None:
    return _at(list(_in_python(text) if is_python else _in_c(text)), line)


def statement_before(text: str, line: int, is_python: bool) -> Statement | None:
    """In the same block, or else the one that the block belongs to. None for a function's first."""
    statements = list(_in_python(text) if is_python else _in_c(text))
    if (here := _at(statements, line)) is None:
        return None
    earlier = [e for e in statements if e[2:] == here[2:] and e.line < here.line]
    around = [e for e in statements if e.line == here.parent < here.line]
    return max(earlier or around, default=None)


def written_in(text: str, statement: Statement) -> set[str]:
    """The names that it may change, and some more."""
    lines = text.split("\n")[statement.line - 1 : statement.last_line]
    return {name for found in _WRITTEN.findall("\n".join(lines)) for name in found if name}


def _at(statements: list[Statement], line: int) -> Statement | None:
    """The outermost that begins on the line, or else the innermost around it."""
    around = [each for each in statements if each.line <= line <= each.last_line]
    return max(around, key=lambda each: (each.line, each.parent < each.line), default=None)


def _in_c(text: str) -> Iterator[Statement]:
    for function in (
        each for each in descendants(tree(text)) if each.type == "function_definition"
    ):
        if body := function.child_by_field_name("body"):
            yield from _within(body, function.start_point[0] + 1, 0)


def _within(node: "Node", function: int, parent: int, branch: int = 0) -> Iterator[Statement]:
    for each in node.named_children:
        is_declared = each.type == "declaration" and node.type in _BLOCKS
        is_set = is_declared and any(part.type == "init_declarator" for part in each.children)
        if _WITH_CODE.match(each.type) or (is_set and not _WITHOUT_CODE.search(text_of(each))):
            yield Statement(
                each.start_point[0] + 1, each.end_point[0] + 1, function, parent, branch
            )
            yield from _within(each, function, each.start_point[0] + 1)
        elif each.type in (*_BLOCKS, "else_clause", "labeled_statement"):
            is_branch = each.type in ("else_clause", "case_statement")
            yield from _within(
                each, function, parent, each.start_point[0] + 1 if is_branch else branch
            )


def _in_python(text: str) -> Iterator[Statement]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return
    for function in (each for each in ast.walk(module) if isinstance(each, ast.FunctionDef)):
        yield from _in_block(function.body, function.lineno, 0)


def _in_block(
    block: list[ast.stmt], function: int, parent: int, branch: int = 0
) -> Iterator[Statement]:
    for each in block:
        is_docstring = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
        if not (is_docstring or isinstance(each, (ast.FunctionDef, ast.Pass))):
            yield Statement(each.lineno, each.end_lineno or each.lineno, function, parent, branch)
            yield from _in_block(getattr(each, "body", []), function, each.lineno)
            if other := getattr(each, "orelse", []):
                yield from _in_block(other, function, each.lineno, other[0].lineno)

"""Which of a function's locals cannot have been given a value when a line is reached.

Debug information says where a variable is kept, but not from when. The source tells for a variable
whose declaration is still ahead, and for one that nothing has named since. In doubt, it is set.
"""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING

from dap_cuda.sources import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_FUNCTIONS = ("function_definition", "lambda_expression")
# Declarations in these belong to the scope around them.
_TRANSPARENT = ("condition_clause", "init_statement", "case_statement", "labeled_statement")
# The compiler may run the lines of one of these in any order.
_UNORDERED = ("expression_statement", "return_statement", "declaration", "condition_clause")
_NOT_AUTOMATIC = {b"static", b"extern", b"thread_local", b"__shared__", b"constexpr"}


class State(Enum):
    SET = auto()
    UNSET = auto()
    # Declared with no initializer, and not named since.
    UNSET_UNLESS_CONSTRUCTED = auto()


@lru_cache(maxsize=64)
def c_locals(text: str, line: int, has_begun: bool) -> dict[str, list[State]]:
    """By name, from the innermost scope outwards. `has_begun`: some of the line has run."""
    row = line - 1
    scopes: list[Node] = []
    node = syntax.tree(text)
    while inner := next((each for each in node.children if _holds(each, row)), None):
        node = inner
        if node.type in _FUNCTIONS and (not scopes or node.start_point.row < row):
            scopes = [node]
        elif node.type in _FUNCTIONS:
            break  # Whether this stop is in the lambda or around it is not known.
        elif scopes:
            scopes.append(node)
    if not scopes or _may_have_jumped_back(scopes[0], row):
        return {}
    states: dict[str, list[State]] = {}
    for depth, scope in reversed(list(enumerate(scopes))):
        last_row = _last_row_run(scopes[depth:], row, has_begun)
        own: dict[str, State] = {}
        for declaration in _declarations(scope):
            for declarator in declaration.children_by_field_name("declarator"):
                state = _state(scopes[0], last_row, declaration, declarator, row, has_begun)
                for name in _declared(declarator):
                    # Each branch of an `#if` may declare it, and only one is compiled.
                    own[name] = state if own.get(name, state) is state else State.SET
        for name, state in own.items():
            states.setdefault(name, []).append(state)
    doubtful = set(_lambdas_names(scopes[0], row))
    return {name: each for name, each in states.items() if name not in doubtful}


@lru_cache(maxsize=64)
def python_locals(text: str, line: int) -> dict[str, list[State]]:
    """Those that are first assigned on the line or after it, and after any loop around it."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    around = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.FunctionDef | ast.For | ast.While | ast.ListComp)
        and each.lineno <= line <= (each.end_lineno or 0)
    ]
    functions = [each for each in around if isinstance(each, ast.FunctionDef)]
    if not functions:
        return {}
    inner = around[around.index(functions[-1]) + 1 :]
    # One line may hold several statements, of which some have run.
    count = sum(isinstance(each, ast.stmt) and each.lineno == line for each in ast.walk(tree))
    horizon = max([line - (count <= 1), *(each.end_lineno or 0 for each in inner)])
    first: dict[str, int] = {}
    for each in ast.walk(functions[-1]):
        if isinstance(each, ast.arg):
            first[each.arg] = 0
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            first[each.id] = min(first.get(each.id, each.lineno), each.lineno)
    return {name: [State.UNSET] for name, at in first.items() if at > horizon}


def _last_row_run(scopes: list["Node"], row: int, has_begun: bool) -> int:
    """The last row that may have run since a declaration in the first of `scopes`."""
    ends = (
        each.end_point.row
        for each in scopes
        if each.type in _LOOPS
        or (each.type in _UNORDERED and each.start_point.row < each.end_point.row)
    )
    return max(ends, default=row - (not has_begun))


def _may_have_jumped_back(function: "Node", row: int) -> bool:
    return any(
        each.type == "labeled_statement" and each.start_point.row <= row
        for each in syntax.descendants(function)
    ) and any(
        each.type == "goto" and each.start_point.row >= row for each in syntax.descendants(function)
    )


def _lambdas_names(function: "Node", row: int) -> Iterator[str]:
    """Those of the lambdas that share this line with the function: the stop may be in either."""
    for inner in syntax.descendants(function):
        if inner.type in _FUNCTIONS and inner != function and _holds(inner, row):
            for each in syntax.descendants(inner):
                for declarator in each.children_by_field_name("declarator"):
                    yield from _declared(declarator)


def _state(
    function: "Node", last_row: int, whole: "Node", part: "Node", row: int, has_begun: bool
) -> State:
    if whole.type == "for_range_loop":
        return State.UNSET if whole.start_point.row == row and not has_begun else State.SET
    is_parameter = whole.type != "declaration"
    if is_parameter or whole.has_error or any(e.text in _NOT_AUTOMATIC for e in whole.children):
        return State.SET
    if whole.start_point.row > row or (
        part.end_point.row >= row and _is_due(whole, part, row, has_begun)
    ):
        return State.UNSET
    is_initialized = whole.child_by_field_name("value") or any(
        each.type in ("init_declarator", "function_declarator") for each in _nested(part)
    )
    if is_initialized or function.has_error:
        return State.SET
    names = {name.encode() for name in _declared(part)}
    for each in (leaf for leaf in syntax.descendants(function) if not leaf.child_count):
        if each.type == "goto":
            return State.SET
        is_since = each.start_byte >= part.end_byte and each.start_point.row <= last_row
        if is_since and (each.text in names or _may_be_macro(function, each)):
            return State.SET
    return State.UNSET_UNLESS_CONSTRUCTED


def _is_due(whole: "Node", part: "Node", row: int, has_begun: bool) -> bool:
    """For a declaration that this line is part of. Its last act is to store the value."""
    if not has_begun or part.end_point.row > row:
        return True
    following = whole.next_sibling
    while following and following.type == "comment":
        following = following.next_sibling
    is_last_part = part.next_sibling is not None and part.next_sibling.type == ";"
    is_statement = whole.parent is not None and whole.parent.type == "compound_statement"
    ends_line = following is not None and following.start_point.row > row
    return is_last_part and is_statement and ends_line


def _may_be_macro(function: "Node", leaf: "Node") -> bool:
    """One that can assign a variable without naming it."""
    parent, name = leaf.parent, leaf.text or b""
    if leaf.type == "preproc_directive":
        return name != b"#pragma"
    if leaf.type != "identifier" or parent is None:
        return False
    root = function
    while root.parent:
        root = root.parent
    if parent.type == "expression_statement":
        return True
    pattern = rb"#\s*define\s+%b\b(.*)" % re.escape(name)
    body = re.search(pattern, root.text or b"")
    if parent.type == "call_expression":
        return name.isupper() or body is not None
    return body is not None and re.search(rb"[=&\\]", body[1]) is not None


def _holds(node: "Node", row: int) -> bool:
    return node.child_count > 0 and node.start_point.row <= row <= node.end_point.row


def _declarations(scope: "Node") -> Iterator["Node"]:
    is_function = scope.type in _FUNCTIONS
    if scope.type == "for_range_loop":
        yield scope
    pending = [] if _is_transparent(scope) else list(scope.children)
    while pending:
        each = pending.pop(0)
        if each.type in ("declaration", "parameter_declaration", "optional_parameter_declaration"):
            yield each
        elif _is_transparent(each) or (is_function and each.type.endswith(("declarator", "_list"))):
            pending += each.children


def _is_transparent(node: "Node") -> bool:
    return node.type in _TRANSPARENT or node.type.startswith("preproc_")


def _nested(declarator: "Node") -> Iterator["Node"]:
    """From the whole of `*x[4] = {}` down to `x`."""
    node: Node | None = declarator
    while node:
        yield node
        is_wrapper = node.type in ("reference_declarator", "parenthesized_declarator")
        node = node.named_children[-1] if is_wrapper else node.child_by_field_name("declarator")


def _declared(declarator: "Node") -> list[str]:
    *_, core = _nested(declarator)
    names = core.named_children if core.type == "structured_binding_declarator" else [core]
    return [(each.text or b"").decode() for each in names if each.type == "identifier"]

"""The subscripts that a kernel itself uses at a statement, and that are thus as safe to read there.

A GPU has no load that cannot fault. In doubt, a subscript is left out.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dap_cuda.sources.syntax import descendants, text_of, tree

if TYPE_CHECKING:
    from tree_sitter import Node

# These evaluate all that is in them.
_STRICT = (
    *("expression_statement", "return_statement", "declaration", "condition_clause"),
    *("parenthesized_expression", "cast_expression", "unary_expression", "update_expression"),
    *("subscript_argument_list", "argument_list", "assignment_expression", "binary_expression"),
)
# What is directly in one of these is only read.
_READERS = (
    *("subscript_expression", "subscript_argument_list", "binary_expression", "unary_expression"),
    *("condition_clause", "return_statement"),
)
_COORDINATES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize")
_SHARED = re.compile(r"\b(?:static|extern|volatile|__shared__)\b")


@dataclass(frozen=True)
class Subscript:
    text: str
    # That of the `if` which it is under.
    condition: str = ""


def used_at(text: str, start: int, takes_values: Callable[[str], object]) -> list[Subscript]:
    """For the statement at `start`. `takes_values` knows the functions that only read arguments."""
    position = len(text[:start].encode("utf-8", "replace"))
    node = tree(text).descendant_for_byte_range(position, position + 1)
    while node and not node.type.endswith(("_statement", "declaration")):
        node = node.parent
    if not node or node.start_byte != position or node.has_error:
        return []
    reader = _Reader(takes_values, " ".join(re.findall(r"#\s*define\b(?:\\\r?\n|.)*", text)))
    return [*reader.ahead(node), *reader.behind(node)]


@dataclass(frozen=True)
class _Reader:
    takes_values: Callable[[str], object]
    macros: str

    def ahead(self, statement: "Node") -> Iterator[Subscript]:
        """Those that it is about to read. A read in place of a write would misname a fault."""
        parts = [(statement, "")]
        test, body = map(statement.child_by_field_name, ("condition", "consequence"))
        if statement.type == "if_statement" and test and body:
            inner = body.named_children if body.type == "compound_statement" else [body]
            first = [each for each in inner if each.type != "comment"][:1]
            parts += [(each, text_of(test)) for each in first]
        touched = {text_of(each) for each in _names(statement) if not self._is_read(each)}
        for part, condition in parts:
            for each in self._evaluated(part):
                if not (_is_only_written(each) or touched & set(map(text_of, _names(each)))):
                    yield Subscript(text_of(each), condition)

    def behind(self, statement: "Node") -> Iterator[Subscript]:
        """Those that every thread has used on its way there, of variables that never change."""
        earlier, node = [], statement
        while node.parent and node.type not in ("function_definition", "lambda_expression"):
            if node.parent.type == "compound_statement":
                earlier += node.parent.children[: node.parent.children.index(node)]
            elif node.parent.type == "if_statement":
                earlier.append(node.parent)
            node = node.parent
        # A `case` in an inner block is a way past that block's first statements.
        if node.has_error or any(map(_can_jump_in, descendants(node))):
            return
        fixed = self._fixed(node)
        for each in (found for part in earlier for found in self._evaluated(part)):
            # An index that is in memory may have changed since.
            if text_of(each).count("[") == 1 and fixed >= set(map(text_of, _names(each))):
                yield Subscript(text_of(each))

    def _fixed(self, function: "Node") -> set[str]:
        """The variables that are declared once, are each thread's own, and are only read."""
        others: dict[str, list[Node]] = {}
        for name in _names(function):
            if not self._is_read(name):
                others.setdefault(text_of(name), []).append(name)
        declared = {name for name, uses in others.items() if len(uses) == 1 and _is_own(uses[0])}
        fixed = (declared - set(re.findall(r"\w+", self.macros))) | set(_COORDINATES)
        return fixed - (others.keys() - declared)

    def _evaluated(self, node: "Node") -> Iterator["Node"]:
        field, inner = node.child_by_field_name, []
        if node.type == "subscript_expression":
            yield node
            inner = node.named_children
        elif node.type in ("if_statement", "conditional_expression"):
            inner = _present(field("condition"))
        elif text_of(field("operator")) in ("&&", "||", "and", "or"):
            inner = _present(field("left"))
        elif node.type == "call_expression" and self.takes_values(text_of(field("function"))):
            inner = _present(field("arguments"))
        elif node.type == "init_declarator" and "&" not in text_of(field("declarator")):
            inner = _present(field("value"))
        elif node.type in _STRICT:
            inner = node.named_children
        for each in inner:
            yield from self._evaluated(each)

    def _is_read(self, node: "Node") -> bool:
        if not (parent := node.parent):
            return False
        field = parent.child_by_field_name
        if parent.type in ("parenthesized_expression", "field_expression", "cast_expression"):
            return self._is_read(parent)
        if parent.type == "argument_list" and parent.parent:
            return bool(self.takes_values(text_of(parent.parent.child_by_field_name("function"))))
        if parent.type == "init_declarator":
            return node == field("value") and "&" not in text_of(field("declarator"))
        return parent.type in _READERS or node in (field("right"), field("condition"))


def _present(node: "Node | None") -> list["Node"]:
    return [node] if node else []


def _names(node: "Node") -> Iterator["Node"]:
    return (each for each in descendants(node) if each.type == "identifier")


def _is_only_written(subscript: "Node") -> bool:
    parent = subscript.parent
    is_left = parent is not None and parent.child_by_field_name("left") == subscript
    return is_left and text_of(parent and parent.child_by_field_name("operator")) == "="


def _can_jump_in(node: "Node") -> bool:
    switch = node.parent and node.parent.parent
    is_inner_case = node.type == "case_statement" and not (switch and "switch" in switch.type)
    return is_inner_case or node.type == "goto_statement"


def _is_own(name: "Node") -> bool:
    """Whether this declares it, as a variable that no other thread or name stands for."""
    node = name
    while node.parent and node.parent.type in ("pointer_declarator", "init_declarator"):
        node = node.parent
    whole = node.parent
    is_declared = whole is not None and node in whole.children_by_field_name("declarator")
    is_variable = whole is not None and whole.type in ("declaration", "parameter_declaration")
    return is_declared and is_variable and not _SHARED.search(text_of(whole))

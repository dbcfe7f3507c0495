"""The subscripts that a kernel itself uses at a statement, and that are thus as safe to read there.

A GPU has no load that cannot fault. In doubt, a subscript is left out.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dap_cuda.sources.constants import template_parameters
from dap_cuda.sources.syntax import descendants, text_of, tree

if TYPE_CHECKING:
    from tree_sitter import Node

# These evaluate all that is in them.
_STRICT = (
    *("expression_statement", "condition_clause", "parenthesized_expression"),
    *("unary_expression", "update_expression"),
    *("subscript_argument_list", "argument_list", "assignment_expression", "binary_expression"),
)
# What is directly in one of these is only read.
_READERS = (
    *("subscript_expression", "subscript_argument_list", "binary_expression", "unary_expression"),
    *("condition_clause", "return_statement"),
)
_MAY_BE_BOUND = ("subscript_expression", "parenthesized_expression")
_FUNCTIONS = ("function_definition", "lambda_expression")
_COORDINATES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize")
_SHARED = re.compile(r"\b(?:static|extern|volatile|__shared__)\b")
_DEFINE = re.compile(r"#\s*define\s+(\w+)((?:\\\r?\n|.)*)")
_ENCLOSED = re.compile(r"//.*|/\*.*?\*/|\([^()]*\)")
_FLOW = {"if", "else", "for", "while", "do", "switch", "case", "goto", "&&", "||", *"{}();?:"}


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
    macros = _DEFINE.findall(text)
    in_macros = {word for each in macros for word in re.findall(r"\w+", " ".join(each))}
    types = set(template_parameters(text, node.start_point.row + 1))
    reader = _Reader(takes_values, in_macros, _hiding_flow(macros), types)
    return [*reader.ahead(node), *reader.behind(node)]


def _hiding_flow(macros: list[tuple[str, str]]) -> set[str]:
    """The macros that may skip the code around them, where the tree does not show it."""
    words: dict[str, set[str]] = {}
    for name, body in macros:
        while (outer := _ENCLOSED.sub(" ", body)) != body:
            body = outer
        words.setdefault(name, set()).update(re.findall(r"\w+|&&|\|\||\S", body))
    found = set(_FLOW)
    while more := {name for name, each in words.items() if each & found} - found:
        found |= more
    return found - _FLOW


@dataclass(frozen=True)
class _Reader:
    takes_values: Callable[[str], object]
    in_macros: set[str]
    hiding_flow: set[str]
    template_parameters: set[str]

    def ahead(self, statement: "Node") -> Iterator[Subscript]:
        """Those that it is about to read. A read in place of a write would misname a fault."""
        if self._has_hidden_flow(statement):
            return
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
        while node.parent and node.type not in _FUNCTIONS:
            if node.parent.type == "compound_statement":
                earlier += node.parent.children[: node.parent.children.index(node)]
            elif node.parent.type == "if_statement":
                earlier.append(node.parent)
            node = node.parent
        # A `case` in an inner block is a way past that block's first statements.
        has_jump = any(map(_can_jump_in, descendants(node)))
        if node.has_error or has_jump or self._has_hidden_flow(node):
            return
        fixed = self._fixed(node)
        for each in (found for part in earlier for found in self._evaluated(part)):
            # An index that is in memory may have changed since.
            if text_of(each).count("[") == 1 and fixed >= set(map(text_of, _names(each))):
                yield Subscript(text_of(each))

    def _has_hidden_flow(self, node: "Node") -> bool:
        return not self.hiding_flow.isdisjoint(re.findall(r"\w+", text_of(node)))

    def _fixed(self, function: "Node") -> set[str]:
        """The variables that are declared once, are each thread's own, and are only read."""
        every: dict[str, list[Node]] = {}
        others: dict[str, list[Node]] = {}
        for name in _names(function):
            every.setdefault(text_of(name), []).append(name)
            if not self._is_read(name):
                others.setdefault(text_of(name), []).append(name)
        declared = {
            name
            for name, (first, *more) in others.items()
            if not more and _is_own(first, every[name])
        }
        fixed = (declared - self.in_macros) | set(_COORDINATES)
        return fixed - (others.keys() - declared)

    def _evaluated(self, node: "Node") -> Iterator["Node"]:
        # A generated sum can be too deep for recursion.
        pending = [node]
        while pending:
            if (each := pending.pop()).type == "subscript_expression":
                yield each
            pending += reversed(self._operands(each))

    def _operands(self, node: "Node") -> list["Node"]:
        """Those whose values it always takes."""
        field, inner = node.child_by_field_name, []
        if node.type in ("if_statement", "conditional_expression"):
            inner = _present(field("condition"))
        elif text_of(field("operator")) in ("&&", "||", "and", "or"):
            inner = _present(field("left"))
        elif node.type == "call_expression" and self.takes_values(text_of(field("function"))):
            inner = _present(field("arguments"))
        elif node.type == "init_declarator":
            inner = _present(field("value")) if self._is_value(node.parent, node) else []
        elif node.type == "cast_expression":
            inner = _present(field("value")) if self._is_value(field("type"), field("type")) else []
        elif node.type == "return_statement":
            function, inner = _function_around(node), node.named_children
            if not self._is_value(function, function):
                inner = [each for each in inner if each.type not in _MAY_BE_BOUND]
        elif node.type in (*_STRICT, "declaration", "subscript_expression"):
            inner = node.named_children
        return inner

    def _is_value(self, typed: "Node | None", declared: "Node | None") -> bool:
        """Another type may be a reference, or a class that keeps one, or a header's macro."""
        type = typed and typed.child_by_field_name("type")
        if not (type and declared) or "&" in text_of(declared.child_by_field_name("declarator")):
            return False
        name = text_of(type)
        is_plain = type.type in ("primitive_type", "sized_type_specifier") and name != "void"
        return is_plain or name in ("auto", *self.template_parameters) or name.endswith("_t")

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


def _function_around(node: "Node") -> "Node":
    while node.parent and node.type not in _FUNCTIONS:
        node = node.parent
    return node


def _names(node: "Node") -> Iterator["Node"]:
    return (each for each in descendants(node) if each.type == "identifier")


def _is_only_written(subscript: "Node") -> bool:
    parent = subscript.parent
    is_left = parent is not None and parent.child_by_field_name("left") == subscript
    return is_left and text_of(parent and parent.child_by_field_name("operator")) == "="


def _can_jump_in(node: "Node") -> bool:
    switch = node.parent and node.parent.parent
    is_inner_case = node.type == "case_statement" and not (switch and "switch" in switch.type)
    return is_inner_case or node.type == "labeled_statement"


def _is_own(name: "Node", uses: list["Node"]) -> bool:
    """Whether this declares all of them, as a variable that no other thread or name stands for."""
    node = name
    while node.parent and node.parent.type in ("pointer_declarator", "init_declarator"):
        node = node.parent
    whole = node.parent
    if not (whole and whole.parent and whole.type in ("declaration", "parameter_declaration")):
        return False
    scope = whole.parent if whole.type == "declaration" else _function_around(whole)
    return (
        node in whole.children_by_field_name("declarator")
        and all(name.start_byte <= each.start_byte < scope.end_byte for each in uses)
        and not _SHARED.search(text_of(whole))
    )

"""What is in scope on a line besides locals. nvcc records few constants and template parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from dap_cuda.sources.syntax import text_of, tree

if TYPE_CHECKING:
    from tree_sitter import Node

_CLASSES = ("struct_specifier", "class_specifier", "union_specifier")
_NAMES = ("identifier", "type_identifier", "field_identifier")


@dataclass(frozen=True)
class Parameter:
    """It is the argument at `position` of the template whose name is `owner`."""

    owner: str
    position: int
    is_type: bool


@lru_cache(maxsize=64)
def template_parameters(text: str, line: int) -> dict[str, Parameter]:
    found = {}
    for scope in _scopes(text, line):
        listed = scope.child_by_field_name("parameters")
        if scope.type != "template_declaration" or listed is None:
            continue
        declared = [each for each in listed.named_children if each.type != "comment"]
        names = [_parameter_name(each) for each in declared]
        owners = list(_owners(scope))
        for name, each in zip(names, declared, strict=True):
            if "variadic" in each.type:
                break  # The positions of a pack, and of what follows it, are not known.
            # A specialization or a member of one says where it is, as in `Ring<float, N>::last`.
            for owner, arguments in owners:
                if name in (places := names if arguments is None else arguments):
                    found[name] = Parameter(owner, places.index(name), "type_param" in each.type)
                    break
    return found


@lru_cache(maxsize=64)
def constants(text: str, line: int) -> dict[str, str]:
    """An expression for each. An inner one hides an outer one."""
    found: dict[str, str] = {}
    is_local = False
    for scope in _scopes(text, line):
        is_local |= scope.type == "function_definition"
        for each in scope.named_children:
            words = {text_of(word) for word in each.children if not word.named_child_count}
            is_static = "static" in words or (each.type == "declaration" and not is_local)
            is_constant = "constexpr" in words or ("const" in words and is_static and not is_local)
            is_ahead = each.type != "field_declaration" and each.end_point.row >= line - 1
            if is_constant and not is_ahead:
                found |= dict(_initialized(each))
    return found


def may_be_method(text: str, line: int) -> bool:
    """Outside its class, a method cannot be told from a function of a namespace."""
    scopes = list(_scopes(text, line))
    functions = (each for each in scopes if each.type == "function_definition")
    heads = (text_of(each.child_by_field_name("declarator")) for each in functions)
    is_qualified = any("::" in each.partition("(")[0] for each in heads)
    return is_qualified or any(each.type in _CLASSES for each in scopes)


def _initialized(declaration: "Node") -> Iterator[tuple[str, str]]:
    type = text_of(declaration.child_by_field_name("type"))
    for each in declaration.children_by_field_name("declarator"):
        name = each.child_by_field_name("declarator") if each.type == "init_declarator" else each
        value = each.child_by_field_name("value") or each.next_named_sibling
        if name and name.type in _NAMES and value:
            number = text_of(value).removeprefix("{").removesuffix("}")
            yield text_of(name), f"({number})" if type == "auto" else f"(({type})({number}))"


def _scopes(text: str, line: int) -> Iterator["Node"]:
    """From the file inwards."""
    node: Node | None = tree(text)
    while node:
        yield node
        around = (e for e in node.named_children if e.start_point.row < line <= e.end_point.row + 1)
        node = max(around, key=lambda each: each.end_byte, default=None)


def _parameter_name(parameter: "Node") -> str:
    if "type_param" not in parameter.type:
        return text_of(parameter.child_by_field_name("declarator"))
    return text_of(next((each for each in parameter.children if each.type in _NAMES), None))


def _owners(template: "Node") -> Iterator[tuple[str, list[str] | None]]:
    """The parts of the name that it declares, each with its template arguments if it has any."""
    node: Node | None = template.named_children[-1]
    while node and node.type == "template_declaration":
        node = node.named_children[-1]
    while node and node.type not in _NAMES:
        for part in (node.child_by_field_name("scope"), node):
            if part and (arguments := part.child_by_field_name("arguments")):
                name = text_of(part.child_by_field_name("name"))
                yield name, [text_of(each) for each in arguments.named_children]
                if part is node:
                    return
        is_named = node.type in (*_CLASSES, "qualified_identifier")
        inner = node.child_by_field_name("name" if is_named else "declarator")
        node = inner or (node.named_children[-1] if node.type == "reference_declarator" else None)
    if node:
        yield text_of(node), None

"""C, C++ and CUDA as a tree. The parser is loaded when it is first needed."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser


@lru_cache(maxsize=8)
def tree(text: str) -> "Node":
    return _parser().parse(text.encode("utf-8", "replace")).root_node


def text_of(node: "Node | None") -> str:
    return (node.text or b"").decode() if node else ""


def descendants(node: "Node") -> Iterator["Node"]:
    """It is among them."""
    pending = [node]
    while pending:
        each = pending.pop()
        pending += each.children
        yield each


@cache
def _parser() -> "Parser":
    import tree_sitter_cuda
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_cuda.language()))

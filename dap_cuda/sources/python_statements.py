"""The statements of a Python file, and the functions and blocks that they lie in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dap_cuda.sources.literals import Blocks, Function
from dap_cuda.sources.python_tokens import Token, tokens

_COMPILING_DECORATOR = re.compile(
    r"@(?!jax\.|torch\.)[\w.]*(?:jit|kernel|vectorize|overload|\.(?:func|reduce|fuse|prim_func|macro))"
)
_COMPILED_BY_CALL = re.compile(r"\b(?:jit|kernel)(?:\([^\n]{0,200}?\))??\(\s*(\w+)\s*[,)]")
_BLOCK_WORDS = frozenset({"if", "elif", "else", "for", "while", "case", "except"})


@dataclass
class Statement:
    indent: int
    tokens: list[Token]
    last_line: int


def read_statements(text: str) -> Iterator[Statement]:
    """Logical lines, with adjacent strings joined."""
    indent, held = 0, list[Token]()
    opened: list[int] = []
    for token in tokens(text + "\n"):
        if token.text.startswith("\n"):
            if not opened:
                if held:
                    yield Statement(indent, held, token.line)
                indent, held = len(token.text[1:].expandtabs()), []
        elif token.pieces and held and held[-1].pieces:
            inner = [*(held[-1].inner or []), *(token.inner or [])]
            held[-1].pieces.extend(token.pieces)
            held[-1] = held[-1]._replace(inner=inner)
        else:
            held.append(token)
            if token.text in ("(", "[", "{"):
                opened.append(token.line)
            elif token.text in (")", "]", "}"):
                if not opened:
                    raise SyntaxError(f"the bracket on line {token.line} closes nothing")
                opened.pop()
    if opened:
        raise SyntaxError(f"the bracket on line {opened[-1]} is not closed")


def find_functions(statements: list[Statement], text: str) -> tuple[list[Function], list[int]]:
    """The functions, and for each statement the innermost one around it, counted from 1."""
    called = set(_COMPILED_BY_CALL.findall(text))
    functions: list[Function] = []
    scopes = []
    inside: list[tuple[int, int]] = []
    decorators: list[Statement] = []
    for statement in statements:
        while inside and statement.indent <= inside[-1][0]:
            inside.pop()
        words = [token.text for token in statement.tokens[:3] if token.text != "async"]
        if words[:1] == ["def"] and len(words) > 1:
            written = ("".join(token.text for token in each.tokens) for each in decorators)
            is_compiled = words[1] in called or any(map(_COMPILING_DECORATOR.match, written))
            first_line = [*decorators, statement][0].tokens[0].line
            inside.append((statement.indent, len(functions)))
            no_lines = range(first_line, first_line)
            functions.append(Function(words[1], no_lines, is_compiled, statement.last_line + 1))
        decorators = [*decorators, statement] if words[:1] == ["@"] else []
        for _, index in inside:
            lines = range(functions[index].lines.start, statement.last_line + 1)
            functions[index] = replace(functions[index], lines=lines)
        scopes.append(inside[-1][1] + 1 if inside else 0)
    return functions, scopes


def blocks_around(statements: list[Statement]) -> Iterator[Blocks]:
    inside: list[tuple[int, int]] = []
    for number, statement in enumerate(statements, 1):
        while inside and statement.indent <= inside[-1][0]:
            inside.pop()
        if (word := statement.tokens[0].text) in _BLOCK_WORDS:
            inside.append((statement.indent, -number if word in ("for", "while") else number))
        yield tuple(block for _, block in inside)

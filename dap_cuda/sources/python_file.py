"""Reads a Python file: its kernel strings, what they are used with, and its functions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from dap_cuda.sources.literals import (
    FIELD,
    Context,
    Function,
    Literal,
    Piece,
    SourceFile,
    looks_like_code,
    name_in,
)
from dap_cuda.sources.python_tokens import Token, tokens

# CuPy's and PyCUDA's makers of kernels from bare expressions, and their default kernel names.
_FRAGMENT_CALL = re.compile(
    r"(?:Elementwise|Reduction|\w*Scan)Kernel|create_ufunc|create_reduction_func"
)
_EXPRESSION = re.compile(r"[\w\])\0] *(?:[-+*/%&|^<>?=!]=?|<<|>>) *[-\w(\0]|\w\(")
_ASSIGNMENT = re.compile(r"^\s*[\w\[\].\0 ]+ [-+*/]?= \S")
_COMPILING_DECORATOR = re.compile(
    r"@(?!jax\.|torch\.)[\w.]*(?:jit|kernel|vectorize|overload|\.func|\.reduce|\.fuse)"
)
_COMPILED_BY_CALL = re.compile(r"\b(?:jit|kernel)(?:\([^\n]{0,200}?\))??\(\s*(\w+)\s*[,)]")
_ENDS_OPERAND = frozenset(
    {*",:;=<>!)]}", "if", "else", "for", "and", "or", "in", "is", "not", "lambda"}
)
_LONGEST_OPERAND = 200
_LONGEST_NAME = 80


@dataclass
class _Statement:
    indent: int
    tokens: list[Token]
    last_line: int


@dataclass
class _Quoted:
    pieces: list[Piece]
    context: Context
    value: str = field(init=False)

    def __post_init__(self) -> None:
        self.value = "".join(text for text, _ in self.pieces)


def read_python(path: str, text: str) -> SourceFile:
    """Raises SyntaxError if the strings or brackets do not close."""
    statements = list(_statements(text))
    functions, scopes = _functions(statements, set(_COMPILED_BY_CALL.findall(text)))
    quoted: list[_Quoted] = []
    replaced: list[str | None] = []
    for number, (statement, scope) in enumerate(zip(statements, scopes, strict=True)):
        if len(statement.tokens) > 1:  # A lone string is a docstring.
            context = Context(number, scope, is_bound_to_scope=_accumulates(statement.tokens))
            quoted += _quoted(statement.tokens, context, len(statements))
            replaced += _replaced(statement.tokens)
    names = {name_in(each.value) for each in quoted if len(each.value) < _LONGEST_NAME}
    names |= {each.name for each in functions if each.may_be_kernel}
    needles = set(filter(None, replaced))
    if None in replaced:
        needles |= {each.value for each in quoted if _may_be_marker(each.value)}
    takes_fragments = any(each.context.is_fragment for each in quoted)
    code = [each for each in _in_context(quoted) if _is_code(each, takes_fragments)]
    return SourceFile(
        path,
        text,
        literals=tuple(
            Literal.of(path, number, each.pieces, each.context) for number, each in enumerate(code)
        ),
        functions=tuple(functions),
        names=frozenset(filter(None, names)),
        replaced=frozenset(needles),
        replaces_anything=None in replaced,
    )


def _statements(text: str) -> Iterator[_Statement]:
    """Logical lines, with adjacent strings joined."""
    indent, held = 0, list[Token]()
    opened: list[int] = []
    for token in tokens(text + "\n"):
        if token.text.startswith("\n"):
            if not opened:
                if held:
                    yield _Statement(indent, held, token.line)
                indent, held = len(token.text[1:].expandtabs()), []
        elif token.pieces and held and held[-1].pieces:
            held[-1].pieces.extend(token.pieces)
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


def _functions(statements: list[_Statement], called: set[str]) -> tuple[list[Function], list[int]]:
    """The functions, and for each statement the innermost one around it, counted from 1."""
    functions: list[Function] = []
    scopes = []
    inside: list[tuple[int, int]] = []
    decorators: list[_Statement] = []
    for statement in statements:
        while inside and statement.indent <= inside[-1][0]:
            inside.pop()
        words = [token.text for token in statement.tokens[:3] if token.text != "async"]
        if words[:1] == ["def"] and len(words) > 1:
            written = ("".join(token.text for token in each.tokens) for each in decorators)
            is_compiled = words[1] in called or any(map(_COMPILING_DECORATOR.match, written))
            first_line = [*decorators, statement][0].tokens[0].line
            inside.append((statement.indent, len(functions)))
            functions.append(Function(words[1], range(first_line, first_line), is_compiled))
        decorators = [*decorators, statement] if words[:1] == ["@"] else []
        for _, index in inside:
            lines = range(functions[index].lines.start, statement.last_line + 1)
            functions[index] = Function(
                functions[index].name, lines, functions[index].may_be_kernel
            )
        scopes.append(inside[-1][1] + 1 if inside else 0)
    return functions, scopes


def _quoted(held: list[Token], context: Context, stride: int) -> Iterator[_Quoted]:
    """The strings of a statement. Each call that takes fragments counts as a statement itself."""
    contexts = [context]
    joined: set[int] = set()
    for index, token in enumerate(held):
        if token.text == "(" and index and _FRAGMENT_CALL.fullmatch(held[index - 1].text):
            number = context.statement + stride * index
            contexts.append(Context(number, context.scope, is_fragment=True))
        elif token.text == "(":
            contexts.append(contexts[-1])
        elif token.text == ")" and len(contexts) > 1:
            contexts.pop()
        elif token.pieces and index not in joined:
            yield _Quoted(_sum_from(held, index, joined), contexts[-1])


def _sum_from(held: list[Token], index: int, joined: set[int]) -> list[Piece]:
    """Makes one text of `"a" + value + "b"`, and adds the later strings' places to `joined`."""
    pieces = list(held[index].pieces or [])
    if index and held[index - 1].text in ("%", "*"):
        return pieces
    while _text_at(held, index + 1) == "+" and (following := _next_term(held, index + 2)):
        between = "".join(each.text for each in held[index + 2 : following - 1])
        if between:
            pieces.append((FIELD + between + FIELD, held[index + 2].line))
        pieces += held[following].pieces or []
        joined.add(index := following)
    return pieces


def _next_term(held: list[Token], start: int) -> int | None:
    """The place of the next string that is a whole term of the same sum."""
    depth = 0
    for index in range(start, min(start + _LONGEST_OPERAND, len(held))):
        token = held[index]
        if not depth and token.text in _ENDS_OPERAND:
            break
        is_term = held[index - 1].text == "+" and _text_at(held, index + 1) not in (*".%*[",)
        if not depth and token.pieces and is_term:
            return index
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
    return None


def _text_at(held: list[Token], index: int) -> str:
    return held[index].text if index < len(held) else ""


def _replaced(held: list[Token]) -> Iterator[str | None]:
    """The first argument of each `replace` or `sub`, or None where that is not a plain text."""
    for index in range(1, len(held) - 2):
        name = held[index].text
        if name in ("replace", "sub") and held[index - 1].text + held[index + 1].text == ".(":
            value = "".join(text for text, _ in held[index + 2].pieces or [])
            if name == "sub":
                value = value.replace(r"\b", "")
            is_plain = FIELD not in value and (name == "replace" or re.fullmatch(r"[\w@]+", value))
            if not (value and is_plain and _text_at(held, index + 3) == ","):
                yield None
            # A lone separator is replaced in names and paths, not in kernels.
            elif len(value.strip()) > 1 or value.isalnum() or value in "+*@$#?":
                yield value


def _may_be_marker(value: str) -> bool:
    return re.fullmatch(r"[^\w\s\0]+\w{1,40}[^\w\s\0]+|__\w{1,40}__|[A-Z]", value) is not None and (
        value not in ("__main__", "__global__", "__device__")
    )


def _accumulates(held: list[Token]) -> bool:
    pairs = (one.text + other.text for one, other in pairwise(held))
    return any(each in ("+=", ".append", ".extend", ".write", ".join") for each in pairs)


def _in_context(quoted: list[_Quoted]) -> list[_Quoted]:
    """Adds to each context what the other strings say about it."""
    names: dict[int, set[str]] = defaultdict(set)
    for each in quoted:
        name = name_in(each.value) if each.context.is_fragment else None
        # `a` and `x` are whole expressions of a reduction.
        if name and len(name) > 1:
            names[each.context.statement].add(name)
    builders = {each.context.scope for each in quoted if "__global__" in each.value}
    for each in quoted:
        context = each.context
        if context.is_fragment or context.is_bound_to_scope:
            each.context = replace(
                context,
                names=frozenset(names[context.statement]),
                is_bound_to_scope=context.is_bound_to_scope and context.scope in builders,
            )
    return quoted


def _is_code(quoted: _Quoted, takes_fragments: bool) -> bool:
    if looks_like_code(quoted.value):
        return True
    shape = _EXPRESSION if quoted.context.is_fragment else _ASSIGNMENT
    return takes_fragments and shape.search(quoted.value) is not None

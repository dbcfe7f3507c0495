"""Reads a Python file: its kernel strings, what they are used with, and its functions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise

from dap_cuda.sources.literals import (
    FIELD,
    Context,
    Literal,
    Piece,
    SourceFile,
    looks_like_code,
    name_in,
)
from dap_cuda.sources.python_statements import blocks_around, find_functions, read_statements
from dap_cuda.sources.python_tokens import Token

# CuPy's and PyCUDA's makers of kernels from bare expressions.
_FRAGMENT_CALL = re.compile(
    r"(?:Elementwise|Reduction|\w*Scan)Kernel|create_ufunc|create_reduction_func"
)
_EXPRESSION = re.compile(r"[\w\])\0] *(?:[-+*/%&|^<>?=!]=?|<<|>>) *[-\w(\0]|\w\(")
_ASSIGNMENT = re.compile(r"^\s*[\w\[\].\0 ]+[-+*/]?= ?[^=\s]")
_PART_OF_CODE = re.compile(r"[(){\[=<>,]|^\s*(?:else|do)\s*$")
_ENDS_OPERAND = frozenset(
    {*",:;=<>!)]}", "if", "else", "for", "and", "or", "in", "is", "not", "lambda"}
)
_LONGEST_OPERAND = 200
_LONGEST_NAME = 80


@dataclass
class _Quoted:
    pieces: list[Piece]
    context: Context
    # How its statement begins, such as `lines.append`.
    opening: str
    is_key: bool = False
    value: str = field(init=False)

    def __post_init__(self) -> None:
        self.value = "".join(text for text, _ in self.pieces)


def read_python(path: str, text: str) -> SourceFile:
    """Raises SyntaxError if the strings or brackets do not close."""
    statements = list(read_statements(text))
    functions, scopes = find_functions(statements, text)
    quoted: list[_Quoted] = []
    replaced: list[str | None] = []
    surroundings = zip(statements, scopes, blocks_around(statements), strict=True)
    for number, (statement, scope, blocks) in enumerate(surroundings):
        # A lone string is a docstring.
        if len(statement.tokens) > 1 and any(token.pieces for token in statement.tokens):
            context = Context(
                number, scope, blocks, is_bound_to_scope=_accumulates(statement.tokens)
            )
            quoted += _quoted(statement.tokens, context, len(statements) + 1)
        replaced += _replaced(statement.tokens)
    names = {name_in(each.value) for each in quoted if len(each.value) < _LONGEST_NAME}
    names |= {each.name for each in functions if each.may_be_kernel}
    needles = set(filter(None, replaced))
    if None in replaced:
        needles |= {each.value for each in quoted if _may_be_marker(each)}
    code = _code_among(_in_context(quoted))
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


def _quoted(held: list[Token], context: Context, stride: int) -> Iterator[_Quoted]:
    """The strings of a statement. Each call that takes fragments counts as a statement itself."""
    contexts = [context]
    joined: set[int] = set()
    opening = "".join(token.text for token in held[:3])
    for index, token in enumerate(held):
        number = context.statement + stride * (index + 1)
        if token.text == "(" and index and _FRAGMENT_CALL.fullmatch(held[index - 1].text):
            contexts.append(Context(number, context.scope, context.blocks, is_fragment=True))
        elif token.text == "(":
            contexts.append(contexts[-1])
        elif token.text == ")" and len(contexts) > 1:
            contexts.pop()
        elif token.pieces:
            # In a conditional, a comprehension or a field, it may be skipped or repeated.
            optional = replace(contexts[-1], blocks=(*context.blocks, -number))
            before, after = held[index - 1].text if index else "", _text_at(held, index + 1)
            if index not in joined:
                is_optional = before == "else" or after in ("if", "for")
                is_key = after == ":" or (
                    (before, after) == ("(", ",") and not _is_call(held, index - 1)
                )
                pieces = _sum_from(held, index, joined)
                yield _Quoted(pieces, optional if is_optional else contexts[-1], opening, is_key)
            yield from (_Quoted(pieces, optional, "") for pieces in token.inner or [])


def _is_call(held: list[Token], bracket: int) -> bool:
    return bracket > 0 and held[bracket - 1].text.isidentifier() and held[bracket - 1].text != "in"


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


def _may_be_marker(quoted: _Quoted) -> bool:
    """For a file that passes variables to `replace`."""
    if quoted.value in ("__main__", "__global__", "__device__"):
        return False
    shape = r"[^\w\s\0]+\w{1,40}[^\w\s\0]+|__\w{1,40}__|[A-Z]"
    return (
        re.fullmatch(rf"{shape}|\w{{3,40}}" if quoted.is_key else shape, quoted.value) is not None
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


def _code_among(quoted: list[_Quoted]) -> list[_Quoted]:
    takes_fragments = any(each.context.is_fragment for each in quoted)
    plain = [looks_like_code(each.value) for each in quoted]
    # `if (i < n)` is code where it is added in the same way as lines that plainly are.
    ways = Counter((each.context.scope, each.opening) for each in compress(quoted, plain))

    def is_code(each: _Quoted) -> bool:
        if each.context.is_fragment:
            return _EXPRESSION.search(each.value) is not None
        is_piece = each.opening and ways[each.context.scope, each.opening] > 1
        return bool(
            (is_piece and _PART_OF_CODE.search(each.value))
            or (takes_fragments and _ASSIGNMENT.search(each.value))
        )

    return [each for each, is_plain in zip(quoted, plain, strict=True) if is_plain or is_code(each)]

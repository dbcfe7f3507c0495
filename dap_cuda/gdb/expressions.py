"""What the text of a C expression says about its operands and side effects."""

import re
from itertools import accumulate

from dap_cuda.errors import UserError
from dap_cuda.protocol.base import MAX_CODE_LENGTH

MAX_CHAINED_SUBSCRIPTS = 32
MAX_DEPTH = 64

STEP = r"(?:\.|->)[A-Za-z_]\w*(?![\w(])|\[[^\[\]]*\]"
_LITERAL = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# Literals are matched too, with no `name`, so that nothing is found inside them.
NAME = (
    rf"{_LITERAL}|"
    r"(?<![\w.$>:@])(?P<name>(?:::)?[A-Za-z_]\w*(?:::[A-Za-z_]\w*)*)(?![\w(])"
)
# Each has the space that came before it.
TOKEN = re.compile(
    rf"\s*(?:{_LITERAL}|\.?\d(?:[eEpP][-+]|[\w.])*"
    r"|(?:::)?[A-Za-z_$][\w$]*(?:::[A-Za-z_]\w*)*"
    r"|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S)"
)
OPERAND = re.compile(rf"{NAME}(?P<path>(?:{STEP})*)")


def check_size(expression: str) -> None:
    if not expression.strip():
        raise UserError("The expression is empty.")
    # Working an expression out takes a question for each part, and each repeats those before.
    if len(expression) > MAX_CODE_LENGTH:
        raise UserError(f"An expression can have at most {MAX_CODE_LENGTH:,} characters.")
    if len(re.findall(r"\]\s*\[", expression)) >= MAX_CHAINED_SUBSCRIPTS:
        raise UserError(f"An expression can chain at most {MAX_CHAINED_SUBSCRIPTS} subscripts.")
    brackets = re.findall(r"[][()]", re.sub(_LITERAL, "0", expression))
    if max(accumulate(1 if each in "([" else -1 for each in brackets), default=0) > MAX_DEPTH:
        raise UserError(f"An expression can be nested at most {MAX_DEPTH} deep.")


def arguments_at(tokens: list[str], start: int) -> tuple[list[str], int] | None:
    """If a call's bracket opens at `start`: its arguments, and the position after them."""
    if start >= len(tokens) or tokens[start].strip() != "(":
        return None
    arguments, depth = [""], 1
    for at in range(start + 1, len(tokens)):
        word = tokens[at].strip()
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if not depth:
            return [each.strip() for each in arguments if arguments != [""]], at + 1
        if depth == 1 and word == ",":
            arguments.append("")
        else:
            arguments[-1] += tokens[at]
    return None


def assigns(expression: str) -> bool:
    code = re.sub(_LITERAL, "0", expression)
    return re.search(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--", code) is not None


def calls(expression: str) -> bool:
    """An overloaded operator is a call too, but the text does not show it."""
    # cuda-gdb also takes a function's name in single quotes.
    code = re.sub(r"\b(?:sizeof|typeof)\b|\(\*\)|\$_dap_\w+", "", re.sub(_LITERAL, "0", expression))
    return re.search(r"[\w>]\s*\(", code) is not None


def has_effects(expression: str) -> bool:
    """Whether evaluating twice might differ from evaluating once."""
    return assigns(expression) or calls(expression)


def follows_pointers(expression: str) -> bool:
    """Or may: a member of a reference, and a product, look the same."""
    return re.search(r"[*\[]|->|\.[A-Za-z_]", expression) is not None


def truth_of(condition: str) -> str:
    """An expression that prints as 0 or 1 in both C and C++."""
    return f"({condition})?1:0"

"""The terms of a condition that name only `$launch`, which are tested before the launch begins."""

import ast
import re
from collections.abc import Callable
from functools import lru_cache

LAUNCH = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\$launch\b""")
# So many launches are searched at a time.
_HORIZON = 20_000
_IN_PYTHON = {"&&": " and ", "||": " or ", "/": "//", "$launch": "n"}
_ALLOWED = (
    *(ast.Expression, ast.BoolOp, ast.boolop, ast.BinOp, ast.Compare, ast.Name, ast.Load),
    *(ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.Constant),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


def mentions_launch(expression: str) -> bool:
    return any(not each[1] for each in LAUNCH.finditer(expression))


def with_number(expression: str, number: int) -> str:
    return LAUNCH.sub(lambda found: found[1] or str(number), expression)


def split(condition: str) -> tuple[str, str]:
    """Those terms joined by `&&`, and the rest. The whole holds where both do."""
    if not mentions_launch(condition) or re.search("[\"']", condition):
        return "", condition
    if _test_for(condition):
        return condition, ""
    terms, joints, depth, start = [], [], 0, 0
    for token in re.finditer(
        r"[][()]|&&|\band\b|\|\||\bor\b|\bif\b|[?,]|(?<![=!<>])=(?!=)", condition
    ):
        depth += (token[0] in "([") - (token[0] in ")]")
        if not depth and token[0] not in ")]":
            terms.append(condition[start : token.start()].strip())
            joints.append(token[0])
            start = token.end()
    terms.append(condition[start:].strip())
    own = [each for each in terms if mentions_launch(each) and _test_for(each)]
    if not own or set(joints) - {"&&", "and"}:
        return "", condition
    return " && ".join(own), f" {joints[0]} ".join(each for each in terms if each not in own)


def holds(terms: str, number: int) -> bool:
    test = _test_for(terms)
    return bool(test is None or test(number))


def first_from(terms: str, number: int) -> int:
    """None before it passes. It may not pass itself, if it is far off."""
    numbers = range(number, number + _HORIZON)
    return next(filter(_test_for(terms) or bool, numbers), numbers.stop)


@lru_cache(maxsize=256)
def _test_for(terms: str) -> Callable[[int], object] | None:
    """None unless they are whole-number arithmetic that means the same in C and in Python."""
    if not re.fullmatch(
        r"(?:\$launch\b|\band\b|\bor\b|[-+*/%()<>=!&|\d\s]){1,200}", terms, re.ASCII
    ):
        return None
    # These round differently below zero, and may divide by it.
    if re.search(r"[/%](?!\s*[1-9])", terms) or ("-" in terms and re.search("[/%]", terms)):
        return None
    text = re.sub(r"&&|\|\||/|\$launch", lambda found: _IN_PYTHON[found[0]], terms).strip()
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        return None
    if not all(isinstance(each, _ALLOWED) for each in ast.walk(tree)):
        return None
    test: Callable[[int], object] = eval(f"lambda n: ({text})", {"__builtins__": {}})
    return test

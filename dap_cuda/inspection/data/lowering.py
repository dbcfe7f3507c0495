"""Rewrites the parts of a C++ expression that cuda-gdb would get wrong. Needs the frame selected.

Only operands are parsed. What lies between them is passed on, and so is anything unknown. The
result holds no address, so it serves every thread that stands at the same place.
"""

import re
from dataclasses import replace

from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import assigns
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data.classes import Classes, Operand

_TOKEN = re.compile(
    r"""\s*(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.?\d(?:[eEpP][-+]|[\w.])*"""
    r"|(?:::)?[A-Za-z_$][\w$]*(?:::[A-Za-z_]\w*)*"
    r"|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S)"
)
_NAME = re.compile(r"(?:::)?[A-Za-z_$].*")
_LITERAL = re.compile(r"""["'\d].*|\.\d.*""", re.DOTALL)
_TYPE = re.compile(r"[@\w:][@\w: ]*(?:<.*>[\w: ]*)?(?:[*&][@\w ]*)*(?:\(\*\) ?)?(?:\[\d+\])*")
_NUMERIC_TYPE = re.compile(r"bool|char|short|int|long|unsigned|float|double")
_CONVENIENCE = re.compile(r"\$\w+")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PREFIXES = ("-", "+", "!", "~", "*", "&", "++", "--", "sizeof")
_NAMED_CASTS = ("static_cast", "const_cast", "reinterpret_cast")
_ARITHMETIC = {*"+-*/%<>?", "<=", ">=", "==", "!=", "&&", "||"}
_DEEPEST = 64


async def lower(gdb: Gdb, varobjs: Varobjs, is_on_gpu: bool, expression: str) -> str:
    classes = Classes(gdb, is_on_gpu)
    inherits = is_on_gpu and await classes.has_bases("*this")
    hiding = {each.name for each in await varobjs.locals()} if inherits else None
    parser = _Parser(classes, _TOKEN.findall(expression), hiding)
    return (await parser.sequence(None)).text


class _Parser:
    def __init__(self, classes: Classes, tokens: list[str], hiding: set[str] | None) -> None:
        """In a member function of a derived class, `hiding` has the names of its locals."""
        self._classes = classes
        # Each has the space that came before it.
        self._tokens = tokens
        self._hiding = hiding
        self._position = self._depth = 0

    async def sequence(self, closer: str | None) -> Operand:
        """Operands and operators, up to `closer` or the end."""
        parts: list[Operand | str] = []
        while self._peek() not in (closer, ""):
            operand = None if parts and isinstance(parts[-1], Operand) else await self._operand()
            parts.append(operand or self._take())
        if len(parts) == 1 and isinstance(parts[0], Operand):
            return parts[0]
        words = [each.strip() if isinstance(each, str) else "" for each in parts]
        for at, part in enumerate(parts):
            before, after = "".join(words[at - 1 : at]), "".join(words[at + 1 : at + 2])
            is_number = before in _ARITHMETIC - {"?"} or after in _ARITHMETIC
            if isinstance(part, Operand) and (is_number or (assigns(before) and before != "=")):
                is_truth = after == "?" and before not in _ARITHMETIC - {"?", "&&", "||"}
                parts[at] = await self._number(part, is_truth)
        for at in range(1, len(parts) - 1):
            if isinstance(target := parts[at - 1], Operand) and assigns(words[at]):
                end = words.index(",", at) if "," in words[at:] else len(parts)
                await self._assignment(target, parts, at, end)
        return Operand(_joined(parts))

    async def _assignment(
        self, target: Operand, parts: list[Operand | str], at: int, end: int
    ) -> None:
        """`parts[at]` is the operator, and the value runs up to `end`."""
        if _CONVENIENCE.fullmatch(target.text.strip()):
            return  # It takes the type of what it is given.
        is_class = type_names.is_record(await self._classes.type_of(target.text))
        if not is_class and end == at + 2 and isinstance(value := parts[at + 1], Operand):
            parts[at + 1] = await self._number(value)
        operator, text = _joined(parts[at : at + 1]).strip(), _joined(parts[at + 1 : end]).strip()
        if operator != "=":
            text = f"({target.text}) {operator[:-1]} ({text})"
        if not text.startswith("{") and not (is_class and operator != "="):
            await self._classes.check_assignment(target, text)

    async def _number(self, operand: Operand, is_truth: bool = False) -> Operand:
        number = await self._classes.number(operand)
        if number is not operand and assigns(operand.text):
            raise GdbError("A half or fp8 value cannot be assigned and used in one expression.")
        if is_truth and not number.is_literal:
            # Only for the refusal: cuda-gdb would ask whether any of a class's bytes is set.
            await self._classes.cast("bool", number)
        return number

    async def _operand(self) -> Operand | None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UserError(f"An expression can be nested at most {_DEEPEST} deep.")
        try:
            if self._peek() in _PREFIXES:
                return await self._prefixed(self._take())
            if cast := await self._cast():
                return cast
            primary = await self._primary()
            return primary and await self._postfix(primary)
        finally:
            self._depth -= 1

    async def _prefixed(self, prefix: str) -> Operand:
        operator = prefix.strip()
        if operator == "sizeof" and self._peek() == "(":
            # In `sizeof(T) * 2` there is no cast.
            return Operand(prefix + (await self._postfix(await self._bracketed())).text)
        if (operand := await self._operand()) is None:
            return Operand(prefix, is_literal=True)
        if operator in ("-", "+", "!"):
            operand = await self._number(operand)
        if operator == "&":
            address = await self._classes.address_of(operand)
            return replace(address, text=prefix.removesuffix("&") + address.text)
        if operator == "*":
            return Operand(prefix + operand.text, operand.space)
        return Operand(prefix + operand.text, is_literal=operand.is_literal)

    async def _cast(self) -> Operand | None:
        if self._peek() != "(" or (end := self._closing(0, "(", ")")) is None:
            return None
        written, next = self._text(1, end), self._peek(end + 1)
        has_operand = next in (*_PREFIXES, "(") or _NAME.match(next) or _LITERAL.match(next)
        is_type = has_operand and _TYPE.fullmatch(written) and not _LITERAL.match(written)
        if not (is_type and (type := await self._classes.spelling(written))):
            return None
        start = self._position
        self._position += end + 1
        if (operand := await self._operand()) is None:
            self._position = start
            return None
        return await self._classes.cast(type, operand)

    async def _primary(self) -> Operand | None:
        word = self._peek()
        if word in _CLOSERS:
            return await self._bracketed()
        if _LITERAL.match(word):
            return Operand(self._take(), is_literal=True)
        if not _NAME.match(word):
            return None
        if _NUMERIC_TYPE.fullmatch(word) and self._peek(1) == "(" and self._peek(2) != "*":
            self._take()
            return _grouped(await self._classes.cast(word, await self._bracketed()))
        end = self._closing(1, "<", ">") if word in _NAMED_CASTS and self._peek(1) == "<" else None
        type = (
            end and self._peek(end + 1) == "(" and await self._classes.spelling(self._text(2, end))
        )
        if end and type:
            self._position += end + 1
            is_reinterpreted = word == "reinterpret_cast"
            return _grouped(
                await self._classes.cast(type, await self._bracketed(), is_reinterpreted)
            )
        name = self._take()
        is_member = self._hiding is not None and word not in self._hiding and word.isidentifier()
        return Operand((is_member and await self._classes.inherited("this->", word)) or name)

    async def _postfix(self, operand: Operand) -> Operand:
        while True:
            word = self._peek()
            if word in (".", "->") and _NAME.match(self._peek(1)) and self._peek(2) != "(":
                self._take()
                operand = await self._classes.member(operand, word, self._take().strip())
            elif word in (".", "->") and _NAME.match(self._peek(1)):
                operand = Operand(operand.text + self._take() + self._take())
            elif word in ("[", "("):
                space = operand.space if word == "[" else ""
                operand = Operand(operand.text + (await self._bracketed()).text, space)
            elif word in ("++", "--"):
                operand = Operand(operand.text + self._take())
            else:
                return operand

    async def _bracketed(self) -> Operand:
        opener = self._take()
        inside = await self.sequence(_CLOSERS[opener.strip()])
        return replace(inside, text=opener + inside.text + self._take())

    def _closing(self, start: int, opener: str, closer: str) -> int | None:
        """How far ahead the bracket at `start` is closed."""
        depth = 0
        for ahead in range(start, len(self._tokens) - self._position):
            word = self._peek(ahead)
            depth += (word == opener) - (len(word) if set(word) == {closer} else 0)
            if depth <= 0:
                return ahead
        return None

    def _text(self, start: int, end: int) -> str:
        """Between two brackets. The second may be the end of a `>>`."""
        tokens = self._tokens[self._position + start : self._position + end + 1]
        return "".join(tokens)[:-1].strip()

    def _peek(self, ahead: int = 0) -> str:
        at = self._position + ahead
        return self._tokens[at].strip() if at < len(self._tokens) else ""

    def _take(self) -> str:
        self._position += 1
        return "".join(self._tokens[self._position - 1 : self._position])


def _grouped(operand: Operand) -> Operand:
    return replace(operand, text=f"({operand.text})")


def _joined(parts: list[Operand | str]) -> str:
    return "".join(each if isinstance(each, str) else each.text for each in parts)

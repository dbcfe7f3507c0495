"""Rewrites the parts of a C++ expression that cuda-gdb would get wrong. Needs the frame selected.

Only operands are parsed. What lies between them is passed on, and so is anything unknown. Unless
`Containers` are given, the result holds nothing that was read from the program, so it serves every
thread that stands at the same place.
"""

import re
from dataclasses import dataclass, replace

from dap_cuda.cuda import dtypes
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import MAX_DEPTH, TOKEN, arguments_at, assigns, has_effects
from dap_cuda.gdb.math_functions import function_named
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data import arithmetic, device_methods, subscripts
from dap_cuda.inspection.data.classes import Classes, Operand
from dap_cuda.inspection.data.containers import Containers
from dap_cuda.inspection.data.enums import Reading
from dap_cuda.inspection.data.formatters import formatter_for

_NAME = re.compile(r"(?:::)?[A-Za-z_$].*")
_LITERAL = re.compile(r"""["'\d].*|\.\d.*""", re.DOTALL)
_TYPE = re.compile(r"[@\w:][@\w: ]*(?:<.*>[\w: ]*)?(?:[*&][@\w ]*)*(?:\(\*\) ?)?(?:\[\d+\])*")
_NUMERIC_TYPE = re.compile(r"bool|char|short|int|long|unsigned|float|double")
_CONVENIENCE = re.compile(r"\$\w+")
_POINTER_CAST = re.compile(r"\([^()]*(?:\*|\(\*\)[\[\]\d]*)\)")
_OWNER = re.compile(r"[\w ]*std::(?:unique|shared)_ptr<")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PREFIXES = ("-", "+", "!", "~", "*", "&", "++", "--", "sizeof")
_NAMED_CASTS = ("static_cast", "const_cast", "reinterpret_cast")
_ARITHMETIC = {*"+-*/%<>?", "<=", ">=", "==", "!=", "&&", "||"}
_PROMOTING = {*"+-*/%<>&|^", "<=", ">=", "<<", ">>"}
_DIVIDING = ("/=", "%=")


class HasContainer(Exception):
    """On the host, what is around a container's element cannot be rewritten without reading it."""


@dataclass(frozen=True)
class _Scope:
    classes: Classes
    varobjs: Varobjs
    is_on_gpu: bool
    # In a member function of a derived class, the names of its locals.
    hiding: set[str] | None
    containers: Containers | None


async def lower(
    gdb: Gdb,
    varobjs: Varobjs,
    is_on_gpu: bool,
    expression: str,
    containers: Containers | None,
    reading: Reading,
) -> str:
    classes = Classes(gdb, is_on_gpu, reading)
    inherits = is_on_gpu and await classes.has_bases("*this")
    hiding = {each.name for each in await varobjs.locals()} if inherits else None
    scope = _Scope(classes, varobjs, is_on_gpu, hiding, containers)
    return (await _Parser(scope, expression, 0).sequence(None)).text


class _Parser:
    def __init__(self, scope: _Scope, expression: str, depth: int) -> None:
        self._scope = scope
        self._classes = scope.classes
        self._tokens = TOKEN.findall(expression)
        self._position, self._depth = 0, depth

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
                parts[at] = part = await self._number(part, is_truth)
            if isinstance(part, Operand) and (_PROMOTING & {before, after} or before in _DIVIDING):
                parts[at] = await self._classes.promoted(part)
            elif isinstance(part, Operand) and {"==", "!="} & {before, after}:
                parts[at] = await self._classes.valued(part)
        if any(isinstance(each, Operand) and each.narrow for each in parts):
            parts = await arithmetic.rounded_sums(self._classes, parts)
            words = [each.strip() if isinstance(each, str) else "" for each in parts]
            if len(parts) == 1 and isinstance(parts[0], Operand):
                return parts[0]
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
            parts[at + 1] = await self._classes.valued(await self._number(value))
        operator, text = _joined(parts[at : at + 1]).strip(), _joined(parts[at + 1 : end]).strip()
        if operator != "=":
            text = f"({target.text}) {operator[:-1]} ({text})"
        if not text.startswith("{") and not (is_class and operator != "="):
            await self._classes.check_assignment(target, text)

    async def _number(self, operand: Operand, is_truth: bool = False) -> Operand:
        is_plain = operand.is_literal or operand.addressed
        if not is_plain and _OWNER.match(await self._classes.type_of(operand.text)):
            operand = await self._of_container(operand, "get", []) or operand
        number = await self._classes.number(operand)
        if number.text != operand.text and assigns(operand.text):
            raise GdbError("A half or fp8 value cannot be assigned and used in one expression.")
        if is_truth and not number.is_literal:
            # Only for the refusal: cuda-gdb would ask whether any of a class's bytes is set.
            await self._classes.cast("bool", number)
        return number

    async def _operand(self) -> Operand | None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise UserError(f"An expression can be nested at most {MAX_DEPTH} deep.")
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
        if operator in ("-", "+", "~"):
            operand = await self._classes.promoted(operand)
        if operator == "&":
            address = await self._classes.address_of(operand)
            return replace(address, text=prefix.removesuffix("&") + address.text)
        if operator == "*":
            held = await self._of_container(operand, "operator*", [])
            return held or Operand(prefix + operand.text, operand.space)
        narrow = operand.narrow * (operator in ("-", "+"))
        is_negated = operator == "-" and not operand.is_literal
        type = await self._classes.type_of(operand.text) if is_negated else ""
        if type_names.unqualified(type) in ("float", "double"):
            # cuda-gdb subtracts from zero, and so loses the sign of a zero.
            return Operand(f"(-1 * {operand.text})", narrow=narrow)
        return Operand(prefix + operand.text, is_literal=operand.is_literal, narrow=narrow)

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
        # In `(char[1])+x`, the `+` only makes a copy, and must leave a narrow float's bytes alone.
        copy = self._take() if type.endswith("]") and self._peek() == "+" else ""
        if (operand := await self._operand()) is None:
            self._position = start
            return None
        return await self._classes.cast(type, replace(operand, text=copy + operand.text))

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
        if self._peek(1) == "(" and (call := await self._call(word)):
            return call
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
        hiding = self._scope.hiding
        is_member = hiding is not None and word not in hiding and word.isidentifier()
        return Operand((is_member and await self._classes.inherited("this->", word)) or name)

    async def _call(self, name: str) -> Operand | None:
        """Of a maths function, or of a narrow float's constructor."""
        dtype = dtypes.narrow_dtype(name.rpartition("::")[2]) or ""
        found = arguments_at(self._tokens, self._position + 1)
        if not (found and (function_named(name) or dtype.endswith("float16"))):
            return None
        is_constant = re.fullmatch(r"-?\d+", "".join(found[0]))
        if name == "abs" and is_constant and not self._scope.is_on_gpu:
            return None  # With no variable in it, its only use is as a call into the program.
        if name in {each.name for each in await self._scope.varobjs.locals()}:
            return None
        arguments = [await self._parsed(each) for each in found[0]]
        if dtype and len(arguments) == 1:
            result = Operand.rounded(dtype, (await self._classes.number(arguments[0])).text)
        elif dtype or not (call := await arithmetic.function_call(self._classes, name, arguments)):
            # Another function of that name. Its arguments are not to be gone through again.
            result = Operand(f" {name}({', '.join(each.text for each in arguments)})")
        elif any(map(assigns, found[0])):
            raise GdbError(f"An argument of {name} cannot assign. Do that first.")
        else:
            result = call
        self._position = found[1]
        return result

    async def _method(self, whole: Operand) -> Operand | None:
        """The position is at the `.` or `->` before its name."""
        name = self._peek(1)
        # `data_ptr<float>()` names the type that its elements have anyway.
        has_type = name.endswith("data_ptr") and self._peek(2) == "<"
        end = self._closing(2, "<", ">") if has_type else 1
        if not (end and (found := arguments_at(self._tokens, self._position + end + 1))):
            return None
        whole = Operand(f"(*{whole.text})") if self._peek() == "->" else whole
        type = await self._classes.type_of(whole.text)
        in_c = self._scope.is_on_gpu and device_methods.method(type, whole.text, name, found[0])
        result = (
            _grouped(await self._parsed(in_c))
            if in_c
            else await self._of_container(whole, name, found[0])
        )
        self._position = found[1] if result else self._position
        return result

    async def _element(self, whole: Operand) -> Operand | None:
        """Of an accessor or a container, if the subscripts ahead are enough to reach one."""
        indices: list[str] = []
        # How far ahead it goes on, by the number of indices that are used.
        ends, ahead = {}, 0
        while self._peek(ahead) == "[" and (end := self._closing(ahead, "[", "]")):
            parsed = subscripts.parse(f"_[{self._text(ahead + 1, end)}]")
            if not isinstance(parsed, subscripts.Subscripted) or parsed.has_slice:
                break
            indices += [index for (index,) in parsed.subscripts]
            ahead = ends[len(indices)] = end + 1
        if not (type := await self._library_type(whole)):
            return await self._on_axes(whole, indices, ends)
        rank, containers = device_methods.accessor_rank(type), self._scope.containers
        if self._scope.is_on_gpu and rank in ends:
            self._position += ends[rank]
            return await self._parsed(device_methods.accessor_element(whole.text, indices[:rank]))
        is_asked = indices and not (has_effects(whole.text) or any(map(assigns, indices)))
        if containers and is_asked and (found := await containers.element(whole.text, indices)):
            if found[1] not in ends:
                raise subscripts.too_many(found[1])
            self._position += ends[found[1]]
            return found[0]
        return None

    async def _on_axes(
        self, whole: Operand, indices: list[str], ends: dict[int, int]
    ) -> Operand | None:
        """For `rows[1, 2]` on an array of C's, which would take that for `rows[2]`."""
        count = min(ends, default=1)
        type = await self._classes.type_of(whole.text) if count > 1 else ""
        if not (rank := len(re.findall(r"\[\d*\]", type)) + type_names.is_pointer(type)):
            return None
        if count > rank:
            raise subscripts.too_many(rank)
        self._position += ends[count]
        steps = [(await self._parsed(f"[{each}]")).text for each in indices[:count]]
        return Operand(whole.text + "".join(steps), whole.space)

    async def _of_container(self, whole: Operand, name: str, given: list[str]) -> Operand | None:
        containers = self._scope.containers
        if not has_effects(whole.text) and await self._library_type(whole) and containers:
            return await containers.method(whole.text, name, given)
        return None

    async def _library_type(self, whole: Operand) -> str:
        """Its type, if that is a class with a formatter."""
        path = subscripts.ungrouped(whole.text)
        # A sum, or what has been cast to a pointer, is a plain one.
        if not subscripts.is_postfix(path.lstrip("*")) or _POINTER_CAST.match(path):
            return ""
        type = await self._classes.type_of(whole.text)
        if not (type_names.is_record(type) and formatter_for(type)):
            return ""
        if not (self._scope.containers or self._scope.is_on_gpu):
            raise HasContainer
        return type

    async def _parsed(self, text: str) -> Operand:
        return await _Parser(self._scope, text, self._depth).sequence(None)

    async def _postfix(self, operand: Operand) -> Operand:
        while True:
            word = self._peek()
            if word == "->" and (held := await self._of_container(operand, "operator*", [])):
                operand, word = held, "."
                self._tokens[self._position] = word
            if word in (".", "->") and (result := await self._method(operand)):
                operand = result
            elif word == "[" and (element := await self._element(operand)):
                operand = element
            elif word in (".", "->") and _NAME.match(self._peek(1)) and self._peek(2) != "(":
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
        if opener.strip() == "[":
            inside = await self._classes.valued(inside)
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

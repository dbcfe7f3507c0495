"""Members and casts of C++ classes, in terms that cuda-gdb gets right. Needs the frame selected.

nvcc records a base class as a member, `__b_4Base`, so cuda-gdb knows of no inheritance on the GPU.
And wherever it knows no conversion, it takes an object's bytes for the other type.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from dap_cuda.cuda import device_pointers, dtypes
from dap_cuda.gdb import math_functions, type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import assigns, truth_of
from dap_cuda.gdb.process import GdbError
from dap_cuda.inspection.data.enums import EnumType, Reading
from dap_cuda.inspection.data.text import tidy_type
from dap_cuda.mi.quoting import on_console

_BASE_MEMBER = re.compile(r"^    \S.* (__b_\w+);$", re.MULTILINE)
_MEMBER = re.compile(r"^    \S[^(\n]* (\w+)(?:\[\d*\])*;$", re.MULTILINE)


@dataclass(frozen=True)
class Operand:
    """`text` can take a postfix operator, unless it begins with a prefix one."""

    text: str
    # Where it is, or points, after a cast. A member of the result would not inherit that.
    space: str = ""
    # For `&object`, the object.
    addressed: "Operand | None" = None
    is_literal: bool = False
    # The dtype that it has in C++, if it is a narrow float that has been widened to a `float`.
    narrow: str = ""

    @classmethod
    def rounded(cls, dtype: str, text: str) -> "Operand":
        return cls(math_functions.call(dtype, "float", "float", text), narrow=dtype)


class Classes:
    def __init__(self, gdb: Gdb, is_on_gpu: bool, reading: Reading) -> None:
        self._gdb = gdb
        self._reading = reading
        self._is_on_gpu = is_on_gpu
        self._definitions: dict[str, str] = {}
        # cuda-gdb finds no type for `&p[1].x`, so it is asked about the member without its cast.
        self._uncast: dict[str, str] = {}

    async def type_of(self, expression: str) -> str:
        """With no typedefs or references. "" if the expression is not valid."""
        return type_names.referent(type_names.from_ptype(await self._definition(expression)))

    async def spelling(self, type: str) -> str | None:
        """As cuda-gdb takes it, if it is a type. nvcc records no namespaces."""
        for each in dict.fromkeys([type, re.sub(r"(?:\b\w+)?::", "", type)]):
            if type_names.is_built_in(each) or await self._definition(f"({each.rstrip('& ')}*)0"):
                return each
        return None

    async def member(self, whole: Operand, step: str, name: str) -> Operand:
        """`step` is `.` or `->`, and `name` may begin with a base's."""
        text = f"{whole.text}{step}{name}"
        if self._is_on_gpu and not await self._definition(text):
            text = await self.inherited(f"{whole.text}{step}", name) or text
        type = await self.type_of(text) if whole.space else ""
        if not type or type_names.own_space(type):
            return Operand(text)
        leaf = device_pointers.leaf(type, f"&{text}", whole.space)
        if not leaf:
            return Operand(text, whole.space)
        self._uncast[leaf] = text
        return Operand(leaf)

    async def inherited(self, prefix: str, name: str) -> str | None:
        """The expression for a member of one of nvcc's bases. `prefix` ends in `.` or `->`."""
        whole = prefix.removesuffix(".") if prefix.endswith(".") else f"(*{prefix[:-2]})"
        scope, _, name = name.rpartition("::")
        starts = await self._bases_named(whole, scope) if scope else [whole]
        found = [each for start in starts for each in await self._members_named(start, name)]
        if len(found) > 1:
            raise GdbError(f"More than one base class has a member {name}. Write Base::{name}.")
        return found[0] if found else None

    async def address_of(self, operand: Operand) -> Operand:
        """cuda-gdb looks for a reference in the wrong memory, unless it is to take a member."""
        definition = await self._definition(operand.text) if self._is_on_gpu else ""
        first = _MEMBER.search(definition)
        if not (first and re.search(r"\n} &+ @local$", definition.strip())):
            return Operand(f"&{operand.text}", operand.space, operand)
        start = Operand(f"&({operand.text}).{first[1]}")
        whole = await self._cast_pointer(_name(await self.type_of(operand.text)), start, True)
        return replace(whole, addressed=operand)

    async def has_bases(self, expression: str) -> bool:
        return _BASE_MEMBER.search(await self._definition(expression)) is not None

    async def number(self, operand: Operand) -> Operand:
        """A narrow float as a `float`. Anything else stays as it is."""
        if operand.is_literal or operand.addressed:
            return operand
        type = await self.type_of(operand.text)
        dtype = dtypes.narrow_dtype(type_names.unqualified(type))
        text = f"({operand.text.strip()})"
        if dtype and type_names.is_record(type):
            fields = _MEMBER.findall(await self._definition(operand.text))
            if len(fields) != 1:
                return operand
            field = await self.member(replace(operand, text=text), ".", fields[0])
            if not type_names.is_built_in(await self.type_of(field.text)):
                return replace(await self.number(field), narrow=dtype)
            # CUDA's fp8 types have no arithmetic of their own.
            return Operand(dtypes.as_float(dtype, field.text), narrow=dtype * ("fp8" not in type))
        if dtype == "float8_e4m3fn":
            # cuda-gdb takes its largest exponent for Inf and NaN. `+` makes a copy to reinterpret.
            return Operand(dtypes.as_float(dtype, f"((unsigned char[1])+{text})[0]"))
        if dtype is None:
            return operand
        return Operand(f"((float){text})", narrow=dtype * (dtype != "float8_e5m2"))

    async def promoted(self, operand: Operand) -> Operand:
        """As for arithmetic. cuda-gdb takes most enums for unsigned, and refuses two bools."""
        if operand.is_literal or operand.addressed:
            return operand
        if _name(await self.type_of(operand.text)) in ("bool", "_Bool"):
            return Operand(f"((int)({operand.text}))")
        return await self._as_integer(operand, self._reading.promoted)

    async def valued(self, operand: Operand) -> Operand:
        """Where only its value counts. A signed enum may hold a negative that it does not list."""
        return await self._as_integer(operand, self._reading.holder)

    async def _as_integer(
        self, operand: Operand, type_for: Callable[[EnumType, int], Awaitable[str]]
    ) -> Operand:
        is_plain = operand.is_literal or operand.addressed
        if is_plain or not (enum := EnumType.parse(await self._definition(operand.text))):
            return operand
        if await self.type_of("0 < 1") == "bool":
            size = await self._gdb.evaluate(f"sizeof({math_functions.outline(operand.text)})")
            type = await type_for(enum, int(size, 0))
        else:
            # In C, an enumerator is an `int`, and a variable has the type that cuda-gdb gives it.
            is_enumerator = operand.text.strip("() ") in dict(enum.enumerators)
            type = "int" * (is_enumerator and enum.fits(4, is_signed=True))
        return Operand(f"(({type})({operand.text}))") if type else operand

    async def cast(self, type: str, operand: Operand, is_reinterpreted: bool = False) -> Operand:
        """`type` is as `spelling` gives it."""
        plain = Operand(f"({type}){operand.text}")
        if "[" in type and "*" not in type:
            return plain  # Not C++, but cuda-gdb's way to ask for the bytes.
        goal = await self.type_of(f"*({type.rstrip('& ')}*)0")
        if type.endswith("&") and (is_reinterpreted or await self._refers(type, operand, goal)):
            address = await self.address_of(replace(operand, text=f"({operand.text.strip()})"))
            pointer = await self.cast(f"{type.rstrip('& ')}*", address, is_reinterpreted)
            return Operand(f"(*{pointer.text})", pointer.space)
        type = type.rstrip("& ")
        dtype = dtypes.narrow_dtype(_name(goal)) or ""
        if dtype.endswith("float16") or not type_names.is_record(goal):
            operand = await self.number(operand)
        source = await self.type_of(operand.text)
        if dtype.endswith("float16") and source and not type_names.is_record(source):
            return Operand.rounded(dtype, operand.text)
        if not source or type_names.unqualified(goal) == "void":
            return plain
        if type_names.is_record(goal) or type_names.is_record(source):
            return await self._cast_object(operand, source, goal)
        has_address = type_names.is_pointer(source) or type_names.dimensions(source)
        if self._is_on_gpu and has_address and "@" not in type and re.fullmatch(r"[^*(]*\*", type):
            return await self._cast_pointer(type[:-1].strip(), operand, is_reinterpreted)
        if is_reinterpreted and has_address and not self._is_on_gpu and type.endswith("*"):
            # Between related classes, a plain cast would move the pointer.
            return Operand(f"({type})(void*){operand.text}")
        return Operand(f"({type}){(await self.valued(operand)).text}")

    async def check_assignment(self, target: Operand, value: str) -> None:
        goal, source = await self.type_of(target.text), await self.type_of(value)
        has_class = type_names.is_record(goal) or type_names.is_record(source)
        differs = has_class and goal and source and _name(goal) != _name(source)
        if differs and not await self._derives_on_host(value, goal):
            raise _no_conversion(source, goal)
        is_e4m3 = dtypes.narrow_dtype(type_names.unqualified(goal)) == "float8_e4m3fn"
        if is_e4m3 and not has_class and await self._is_beyond_gdbs_e4m3(value):
            raise GdbError("cuda-gdb cannot store an e4m3 value over 240. Use the hex view.")

    async def _is_beyond_gdbs_e4m3(self, value: str) -> bool:
        test = truth_of(f"({value}) > 240 || ({value}) < -240")
        return assigns(value) or await self._gdb.evaluate(test) != "0"

    async def _refers(self, type: str, operand: Operand, goal: str) -> bool:
        """Whether a cast to a reference is one of the address: a downcast, or of a non-class."""
        source, derived = await self.type_of(operand.text), f"(*({_name(goal)}*)0)"
        if _name(source) == _name(goal):
            return False
        if not type_names.is_record(source):
            # A reference to const binds to a converted copy.
            return not re.search(r"\bconst\b", type)
        is_base = bool(await self._bases_named(derived, source))
        return is_base or await self._derives_on_host(derived, source)

    async def _cast_object(self, operand: Operand, source: str, goal: str) -> Operand:
        if type_names.is_record(source) and type_names.is_record(goal):
            whole = f"({operand.text.strip()})"
            if bases := await self._bases_named(whole, goal):
                return Operand(_only(bases, goal), operand.space)
            if await self._derives_on_host(whole, goal):
                return Operand(f"(*({_name(goal)}*)&{whole})")
        raise _no_conversion(source, goal)

    async def _cast_pointer(self, target: str, pointer: Operand, is_reinterpreted: bool) -> Operand:
        """cuda-gdb forgets the space of the operand, and of what that points at."""
        text = f"({pointer.text.strip()})"
        whole = f"({pointer.addressed.text.strip()})" if pointer.addressed else f"(*{text})"
        source, goal = await self.type_of(whole), await self.type_of(f"*({target}*)0")
        space = pointer.space or type_names.pointee_space(await self.type_of(f"{text} + 0"))
        space = re.sub("managed|constant", "global", space) or "generic"
        moved = f"({text} + 0)"
        if type_names.is_record(source) and type_names.is_record(goal) and not is_reinterpreted:
            if bases := await self._bases_named(whole, goal):
                base = f"(&{_only(bases, goal)})"
                null = f"({text} ? {base} : (typeof{base})0)"
                return Operand(base if pointer.addressed else null, pointer.space)
            if bases := await self._bases_named(f"(*({target}*)0)", source):
                offset = await self._gdb.evaluate_integer(f"&{_only(bases, source)}")
                moved = f"({text} ? (long){text} - {offset} : 0)"
        # cuda-gdb 13.0 takes the name of a class after a space only with its keyword.
        for each in (f"@{space} {target}", f"@{space} struct {target}"):
            if await self._definition(mended := f"(({each}*){moved})"):
                return Operand(mended, space if type_names.is_record(goal) else "")
        return Operand(f"(({target}*){moved})", space)

    async def _members_named(self, whole: str, name: str) -> list[str]:
        if await self._definition(f"{whole}.{name}"):
            return [f"{whole}.{name}"]
        bases = await self._bases(whole)
        return [each for base in bases for each in await self._members_named(base, name)]

    async def _bases_named(self, whole: str, type: str) -> list[str]:
        """The object itself counts."""
        if _name(await self.type_of(whole)) == _name(type):
            return [whole]
        bases = await self._bases(whole)
        return [each for base in bases for each in await self._bases_named(base, type)]

    async def _bases(self, whole: str) -> list[str]:
        return [f"{whole}.{each}" for each in _BASE_MEMBER.findall(await self._definition(whole))]

    async def _derives_on_host(self, whole: str, type: str) -> bool:
        head = (await self._definition(whole)).partition(" {\n")[0].partition(" : ")[2]
        for each in type_names.template_arguments(f"bases<{head}>") if head else ():
            base = re.sub(r"^(?:(?:public|protected|private|virtual) )*", "", each)
            if _name(base) == _name(type) or await self._derives_on_host(f"*({base}*)0", type):
                return True
        return False

    async def _definition(self, expression: str) -> str:
        """This evaluates nothing."""
        if expression not in self._definitions:
            plain = expression
            for leaf, member in reversed(self._uncast.items()):
                plain = plain.replace(leaf, member)
            texts = dict.fromkeys(map(math_functions.outline, (expression, plain)))
            replies = await self._gdb.send_all(on_console(f"ptype/rmt ({each})") for each in texts)
            reply = next((each for each in replies if not each.error), replies[0])
            self._definitions[expression] = "" if reply.error else reply.console
        return self._definitions[expression]


def _name(type: str) -> str:
    return type_names.unqualified(type)


def _only(bases: list[str], type: str) -> str:
    if len(bases) > 1:
        raise GdbError(f"The object has more than one {_name(type)}. Cast to a base between them.")
    return bases[0]


def _no_conversion(source: str, goal: str) -> GdbError:
    source, goal = (tidy_type(_name(each)) for each in (source, goal))
    return GdbError(
        f"The debugger cannot convert {source} to {goal}: it runs no constructor or conversion "
        "operator. Use a member instead."
    )

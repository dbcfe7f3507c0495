"""The integer type that C++ calculates with for an enum.

cuda-gdb takes any enum that has no negative enumerator for unsigned. g++ records the same type for
`enum E` as for `enum E : unsigned`, and nvcc records none, so the rest is read from the source.
"""

import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.sources.enums import Declaration, declared_enums

_DEFINITION = re.compile(
    r"type = (?:(?:const|volatile|@\w+) )*enum (?P<scoped>(?:class|struct) )?(?P<name>[^{\n]*?) ?"
    r"(?:(?<!:): (?P<recorded>[\w ]+) )?\{(?P<body>[^{}\n]*)\}[^*\[(]*"
)
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_MOST_FILES = 500
_MOST_UNSURE = 4


@dataclass(frozen=True)
class EnumType:
    name: str
    is_scoped: bool
    # Its underlying type, if the debug information has it.
    recorded: str
    enumerators: tuple[tuple[str, int], ...]

    @classmethod
    def parse(cls, ptype: str) -> "EnumType | None":
        if not (match := _DEFINITION.fullmatch(ptype)):
            return None
        body, enumerators, value = match["body"], [], -1
        while (outer := re.sub(r"<[^<>]*>", "", body)) != body:
            body = outer
        for name, given in re.findall(r"(\w+)(?: = (-?\d+))?(?:, |$)", body):
            value = int(given) if given else value + 1
            enumerators.append((name, value))
        scoped, recorded = bool(match["scoped"]), match["recorded"] or ""
        return cls(match["name"], scoped, recorded, tuple(enumerators))

    def __str__(self) -> str:
        return self.name or f"{{{next(iter(dict(self.enumerators)), '')}…}}"

    def fits(self, size: int, is_signed: bool) -> bool:
        lowest = -(1 << 8 * size - 1) * is_signed
        # cuda-gdb prints the upper half of 64 unsigned bits as negative.
        is_wrapped = size == 8 and not is_signed
        return is_wrapped or all(0 <= v - lowest < 1 << 8 * size for _, v in self.enumerators)

    def fixed_types(self, size: int, is_signed: bool | None = None) -> list[str]:
        """What it may have been declared with."""
        if self.recorded:
            return ["int" if self.recorded == "bool" else self.recorded]
        signs = (True, False) if is_signed is None else (is_signed,)
        return [_integer(size, each) for each in signs if self.fits(size, each)]

    def plain_types(self, size: int) -> list[str]:
        """What it is promoted to if it was declared with no type. Empty if it cannot have been."""
        is_negative = any(value < 0 for _, value in self.enumerators)
        if self.is_scoped or (self.recorded and "unsigned" not in self.recorded):
            return []
        if size < 4:
            return [] if self.recorded else [_integer(size, is_negative)]
        if size == 4:
            return [_integer(4, self.fits(4, True))]
        if is_negative:
            return self.fixed_types(8, False if self.fits(4, True) else None)
        return [] if self.fits(4, False) else [_integer(8, True)]

    def is_listed_in(self, declaration: Declaration) -> bool:
        # nvcc mangles the names of those that are in a scope.
        words = {*declaration.words, *(f"{len(each)}{each}E" for each in declaration.words)}
        return declaration.name in self.name and all(
            name in words or (name.startswith("_Z") and name.endswith(tuple(words)))
            for name, _ in self.enumerators
        )


class Enums:
    def __init__(self, gdb: Gdb, text_of: Callable[[str], str]) -> None:
        self._gdb = gdb
        self._text_of = text_of
        self._declared: dict[tuple[EnumType, str], list[Declaration]] = {}

    async def types_of(self, enum: EnumType, size: int, file: str) -> list[str]:
        """More than one if it is not known. `file` is that of the frame."""
        possible = list(dict.fromkeys([*enum.plain_types(size), *enum.fixed_types(size)]))
        if len(possible) < 2:
            return possible
        if not self._declared.get((enum, file)):
            self._declared[enum, file] = await self._declarations(enum, file)
        declared = {
            type
            for each in self._declared[enum, file]
            for type in (
                enum.fixed_types(size, each.is_signed)
                if each.has_fixed_type
                else enum.plain_types(size)
            )
        }
        return [each for each in possible if each in declared] or possible

    async def _declarations(self, enum: EnumType, file: str) -> list[Declaration]:
        """All that may be its own."""
        places = await self._gdb.places_of_type(enum.name) if enum.name else []
        # Each build of a kernel string has a type of that name.
        places = [each for each in places if each[0] == file] or places
        there = [
            (each, line)
            for path, line in places
            for each in declared_enums(self._text_of(path))
            if line in each.lines or enum.is_listed_in(each)
        ]
        on_line = [each for each, line in there if line in each.lines]
        listing = [each for each in on_line if enum.is_listed_in(each)]
        # A macro may write its enumerators.
        named = [each for each in on_line if each.name and each.name in enum.name]
        if places or not enum.enumerators:
            return listing or (named if len(places) == 1 else []) or [each for each, _ in there]
        folder = os.path.dirname(file)
        files = sorted(await self._gdb.source_files(), key=lambda each: not each.startswith(folder))
        texts = map(self._text_of, dict.fromkeys([file, *files[:_MOST_FILES]]))
        return [each for text in texts for each in declared_enums(text) if enum.is_listed_in(each)]


@dataclass
class Reading:
    """One way to take the enums of an expression. It notes those that could be taken otherwise."""

    enums: Enums
    file: str
    chosen: dict[EnumType, str] = field(default_factory=dict)
    unsure: dict[EnumType, list[str]] = field(default_factory=dict)

    async def promoted(self, enum: EnumType, size: int) -> str:
        if size not in _INTEGERS or not (types := await self.enums.types_of(enum, size, self.file)):
            return ""
        if len(types) > 1:
            self.unsure[enum] = types
        return self.chosen.get(enum, types[0])

    async def holder(self, enum: EnumType, size: int) -> str:
        """A type that has its value. They differ only beyond its enumerators."""
        if size not in _INTEGERS:
            return ""
        is_known = bool(enum.recorded)
        types = (
            enum.fixed_types(size) if is_known else await self.enums.types_of(enum, size, self.file)
        )
        return types[0] if len(types) == 1 else ""

    def others(self) -> Iterator["Reading"]:
        if len(self.unsure) > _MOST_UNSURE:
            raise self.doubt()
        for types in itertools.islice(itertools.product(*self.unsure.values()), 1, None):
            yield Reading(self.enums, self.file, dict(zip(self.unsure, types, strict=True)))

    def doubt(self) -> GdbError:
        enum, types = next(iter(self.unsure.items()))
        return GdbError(
            f"The result depends on whether the enum {enum} counts as {' or as '.join(types)}, "
            "which neither the debug information nor the source that was found tells. Cast it."
        )


def _integer(size: int, is_signed: bool) -> str:
    name = _INTEGERS[size]
    return f"unsigned {name}" if not is_signed else "signed char" if size == 1 else name

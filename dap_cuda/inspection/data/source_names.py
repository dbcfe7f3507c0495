"""Puts in what the names of the source stand for, where the debug information has none of them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import TOKEN, arguments_at, check_size
from dap_cuda.gdb.intrinsics import INTRINSICS
from dap_cuda.gdb.process import GdbError
from dap_cuda.inspection.data.classes import Classes
from dap_cuda.inspection.data.enums import Enums, Reading
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.constants import Parameter, constants, template_parameters
from dap_cuda.sources.macros import Macro, defined_by, macros_at
from dap_cuda.sources.paths import is_other_language

_DEFINE = re.compile(r"(?:-D|--define-macro[= ]) *(\w+(?:\([^)]*\))?)(?:=(.*))?")
_DEEPEST = 32

Lookup = Callable[[str], Awaitable[Macro | None]]


class SourceNames:
    def __init__(
        self,
        gdb: Gdb,
        text_of: Callable[[str], str],
        options_of: Callable[[str], list[list[str]]],
    ) -> None:
        """`options_of` gives the compiler's options for each build that a file may be from."""
        self._gdb = gdb
        self._text_of = text_of
        self._header = cache(text_of)
        self._options_of = options_of
        self.enums = Enums(gdb, text_of)

    async def expand(self, frame: FrameRef, expression: str) -> str:
        """Needs the frame selected."""
        if not has_names(expression):
            return expression
        place = await placed(self._gdb, frame)
        is_on_gpu, line = isinstance(frame.thread, GpuKey), written_line(place.line)
        text = "" if is_other_language(place.file) else self._text_of(place.file)
        # A library's options are those of its GPU code.
        builds = self._options_of(place.file) if is_on_gpu else []
        given = _given(builds, is_on_gpu)
        macros = macros_at(place.file, text, line, self._header, given, bool(builds))
        classes = Classes(self._gdb, is_on_gpu, Reading(self.enums, place.file))
        lookup = partial(self._lookup, classes, macros, text, line)
        return await _expanded(expression, lookup, ())

    async def _lookup(
        self, classes: Classes, macros: dict[str, Macro], text: str, line: int, name: str
    ) -> Macro | None:
        macro = macros.get(name)
        if macro and not macro.doubt:
            return macro
        if not macro and name in text:
            if parameter := template_parameters(text, line).get(name):
                return await self._argument(classes, parameter)
            if (value := constants(text, line).get(name)) and not await classes.type_of(name):
                return Macro(value)
        built_in = _built_in().get(name)
        is_function = built_in and built_in.parameters is not None
        if is_function or not (macro or built_in) or await classes.type_of(name):
            return built_in if is_function else None
        if macro and not built_in:
            raise GdbError(
                f"The macro {name} depends on `{macro.doubt}`, and it is not known how the "
                "compiler decided that. Write its value instead."
            )
        return built_in

    async def _argument(self, classes: Classes, parameter: Parameter) -> Macro | None:
        """Read from the name of the function."""
        function = (await self._gdb.selected_frame()).function
        start = re.search(rf"\b{re.escape(parameter.owner)}(?=<)", function)
        arguments = type_names.template_arguments(function[start.start() :]) if start else []
        if parameter.position >= len(arguments):
            return None
        argument = arguments[parameter.position]
        if parameter.is_type:
            # `BFloat16` alone may find the enumerator of that name.
            spelling = await classes.spelling(argument) or await classes.spelling(
                f"struct {argument}"
            )
            return Macro(spelling or argument)
        # nvcc leaves out an enum that no variable has.
        if (cast := re.fullmatch(r"\((.+)\)(-?\d+)", argument)) and not await classes.spelling(
            cast[1]
        ):
            argument = cast[2]
        return Macro(f"({argument})")


def has_names(expression: str) -> bool:
    return re.search(r"(?<![\w$.@])[A-Za-z_]", expression) is not None


async def placed(gdb: Gdb, frame: FrameRef) -> FrameRef:
    """The selected frame, with its file and line."""
    if frame.file:
        return frame
    selected = await gdb.selected_frame()
    return replace(frame, file=selected.file, line=selected.line)


@cache
def _built_in() -> dict[str, Macro]:
    return defined_by(INTRINSICS)


def _given(builds: list[list[str]], is_on_gpu: bool) -> dict[str, Macro | None]:
    each_builds = []
    for options in builds:
        found = filter(None, map(_DEFINE.fullmatch, re.split(r"\s+(?=-)", " ".join(options))))
        lines = (f"#define {each[1]} {'1' if each[2] is None else each[2]}" for each in found)
        each_builds.append(defined_by("\n".join(lines)))
    given: dict[str, Macro | None] = {}
    for name in {name for build in each_builds for name in build}:
        first, *others = {build.get(name) for build in each_builds}
        given[name] = Macro("", doubt=f"-D{name}") if others else first
    if not is_on_gpu:
        return given | {"__CUDA_ARCH__": None}
    # They are defined, but as what is not known.
    return given | {each: Macro(each) for each in ("__CUDA_ARCH__", "__CUDACC__")}


async def _expanded(text: str, lookup: Lookup, within: tuple[str, ...]) -> str:
    tokens, parts, at = TOKEN.findall(text), [], 0
    while at < len(tokens):
        token, is_member = tokens[at], at > 0 and tokens[at - 1].strip() in (".", "->")
        name, colons, rest = token.strip().partition("::")
        macro = await lookup(name) if name.isidentifier() and not is_member else None
        call = arguments_at(tokens, at + 1) if macro and macro.parameters is not None else None
        at += 1
        if macro is None or macro.body == name or (macro.parameters is not None and not call):
            parts.append(token)
            continue
        if name in within or len(within) > _DEEPEST:
            raise UserError(f"The macro {name} refers to itself, or is nested too deeply.")
        body = macro.body
        if call:
            arguments, at = [await _expanded(each, lookup, within) for each in call[0]], call[1]
            body = _applied(name, macro, arguments)
        parts.append(f" {await _expanded(body, lookup, (*within, name))}{colons}{rest} ")
        check_size("".join(parts) + ";")
    return "".join(parts).strip() if parts != tokens else text


def _applied(name: str, macro: Macro, arguments: list[str]) -> str:
    parameters, tokens = macro.parameters or (), TOKEN.findall(macro.body)
    if "#" in map(str.strip, tokens) or any("." in each for each in parameters):
        raise UserError(f"The macro {name} uses `#`, `##` or `...`. Write out what it stands for.")
    if len(arguments) != len(parameters):
        raise UserError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}.")
    values = dict(zip(parameters, arguments, strict=True))
    return "".join(
        f" {values[each.strip()]} " if each.strip() in values else each for each in tokens
    )

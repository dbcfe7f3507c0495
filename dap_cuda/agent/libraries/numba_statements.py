"""Puts guards and records before a Numba function's statements, as `jit/guards.py` does in C++.

Each is one piece of inline PTX, so the statement stays in its basic block, where Numba's debug
information has the locals.
"""

from __future__ import annotations

import ast
import copy
import functools
import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Callable

from ..probe_format import MARKER_LINES, TEST_LINES
from ..record_format import LAUNCH_VARIABLE
from . import numba_expressions
from . import numba_terms as terms
from .numba_terms import Array, Code, Number, Term, Unsupported
from .numba_views import Views, subscripted
from .rebuilds import rows, texts
from .rebuilds.parts import Part

# It is on the guard's line until `finished` gives it its own.
_MARKER = "pmevent 0; /* dapcuda marker */"
_LOCATION = re.compile(rf"^\s*\.loc\s+(\d+) (\d+) |{re.escape(_MARKER)}", re.MULTILINE)
_OUTSIDE = "_dapcuda_was_outside"
_ARRAY_MEMBER = re.compile(r"\w+(?:\.(?:shape|strides|size))?")


@dataclass(eq=False)
class Insertion:
    """For one breakpoint. `wanted` is as the adapter has sent it."""

    wanted: dict[str, Any]
    part: Part
    statement: ast.stmt
    condition: Term
    values: list[Term]
    # Why it does not compile, if this file has found out.
    problem: str = ""


def insertion_for(wanted: dict[str, Any], parts: list[Part], raises: bool) -> list[Insertion]:
    """One for each part that has its line, unless no term of a condition can be compiled."""
    found, views = [], Views([each.node for each in parts])
    for part in parts:
        line, node = wanted["line"], part.node
        if part.file != wanted["file"] or wanted["def"] != node.lineno:
            continue
        later = (e for e in texts.statements_in(node.body) if texts.last_line(e) >= line)
        if (statement := next(later, None)) is None:
            continue
        may_stray = functools.partial(_may_stray, views, node)
        if wanted["recorded"]:
            condition, *values = (
                _for_record(text, term, not at, raises)
                for at, (text, term) in enumerate(wanted["terms"])
            )
            for (text, _), term in zip(wanted["terms"], [condition, *values]):
                if may_stray(term):
                    raise Unsupported(
                        f"`{text}` reads a view, which may lie outside its array. "
                        "Give the whole array all the subscripts"
                    )
            found.append(Insertion(wanted, part, statement, condition, values))
        elif guard := _for_guard(wanted["terms"][0][1], texts.locals_of(node), may_stray):
            found.append(Insertion(wanted, part, statement, guard, []))
    return found


def with_insertions(
    part: Part, insertions: list[Insertion], width: int
) -> tuple[ast.FunctionDef, dict[str, Any]]:
    """Its new tree, and the globals that that needs. `width` is the most values in a row."""
    copies: dict[int, Any] = {}
    added: dict[str, Any] = {}
    node = copy.deepcopy(part.node, copies)
    own = [each for each in insertions if each.part is part]
    for statement in dict.fromkeys(each.statement for each in own):
        here = [each for each in own if each.statement is statement]
        guards = [each for each in here if not each.values]
        # A step to the marker must not pass the statement's records, so those come first.
        for group in filter(None, [*([each] for each in here if each.values), guards]):
            used = (term for each in group for term in (each.condition, *each.values))
            names = list(dict.fromkeys(name for term in used for name in terms.names_in(term)))
            function = f"_dapcuda_{len(added)}"
            added[function] = _intrinsic(group, names, width)
            added[_OUTSIDE] = added.get(_OUTSIDE) or numba_expressions.was_outside()
            given = "".join(f"({e}), {f'{_OUTSIDE}(),' * ('[' in e)}" for e in names)
            call = ast.parse(f"{function}(({given}))").body[0]
            numba_expressions.with_safe_subscripts(call, added)
            _put_before(copies[id(statement)], call, node)
            scope = part.definition.scope
            named = set(texts.words_in(call)[0]) - texts.locals_of(node) - {*part.scope, *added}
            added.update({each: scope[each] for each in named if each in scope})
    return node, added


def finished(modules: list[str]) -> list[str]:
    """The PTX of a kernel and its functions, with the markers' lines and the launch's variable."""
    place = (0, 0)

    def located(found: re.Match[str]) -> str:
        nonlocal place
        if found[1]:
            place = int(found[1]), int(found[2])
            return found[0]
        file, line = place
        if not TEST_LINES < line < MARKER_LINES:
            raise Unsupported("a guard has lost its line")
        marker = line - TEST_LINES + MARKER_LINES
        return f"\n.loc {file} {marker} 0\npmevent 0;\n.loc {file} {line} 0\n"

    done, linkage = [], ".visible"
    for text in modules:
        text = _LOCATION.sub(located, text)
        if LAUNCH_VARIABLE in text:
            text = re.sub(r"\.address_size 64", rf"\g<0>\n{linkage} {rows.VARIABLE}", text, count=1)
            linkage = ".extern"
        done.append(text)
    return done


def _may_stray(views: Views, function: ast.FunctionDef, term: Term) -> bool:
    parts = list(terms.parts_of(term))
    arrays = [e[2][1] for e in parts if e[0] == terms.SUBSCRIPT and e[2][0] == terms.NAME]
    written = [*terms.names_in(term), *(f"{each}[0]" for each in arrays)]
    wholes = (each for text in written for each in subscripted(numba_expressions.parsed(text)))
    return any(views.may_stray(each, function) for each in wholes)


def _for_guard(term: Term, variables: set[str], may_stray: Callable[[Term], bool]) -> Term | None:
    """cuda-gdb judges the lanes at the marker, so a guard has only the names that it knows."""

    def is_wanted(term: Term) -> bool:
        names = terms.names_in(term)
        is_local = all(_ARRAY_MEMBER.fullmatch(e) and e.split(".")[0] in variables for e in names)
        has_launch = any(each[1] == terms.LAUNCH for each in terms.parts_of(term))
        return is_local and terms.is_known(term) and not (has_launch or may_stray(term))

    return terms.kept(term, is_wanted)


def _for_record(text: str, term: Term, is_condition: bool, raises: bool) -> Term:
    """A condition is C++ if it can be. A value is Python if it can be, as the kernel's own are."""
    if terms.is_known(term) and (is_condition or terms.has_built_in(term)):
        return term
    try:
        numba_expressions.check(text, raises)
    except Unsupported:
        if terms.is_known(term):
            return term
        raise
    return [terms.NAME, f"{text}\n"]


def _put_before(statement: ast.stmt, new: ast.stmt, function: ast.FunctionDef) -> None:
    for each in (each for each in ast.walk(new) if hasattr(each, "lineno")):
        vars(each).update(dict.fromkeys(["lineno", "end_lineno"], TEST_LINES + statement.lineno))
        vars(each).update(col_offset=0, end_col_offset=0)
    for node in ast.walk(function):
        for _, body in ast.iter_fields(node):
            if isinstance(body, list) and statement in body:
                body.insert(body.index(statement), new)
                return


def _intrinsic(group: list[Insertion], names: list[str], width: int) -> Any:
    ir, types, extending = map(
        import_module, ("llvmlite.ir", "numba.cuda.types", "numba.cuda.extending")
    )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _Operands(context, builder)
        given = iter(operands.of(signature.args[0], arguments[0]))
        values: dict[str, Any] = {}
        code = Code(values, not group[0].values)
        for name in names:
            values[name] = value = next(given)
            if "[" in name:
                doubt = code.emit("pred", "setp.ne.u64", next(given).register, "0")
                values[name] = value._replace(doubt=doubt) if isinstance(value, Number) else value
        try:
            text = _record(group[0], code, width) if group[0].values else _guard(group, code)
        except Unsupported as error:
            group[0].problem = str(error)
            raise
        type = ir.FunctionType(ir.VoidType(), [each.type for each in operands.values])
        constraints = ",".join([*operands.constraints, "~{memory}"])
        # NVVM would give each further line of it the next line's number.
        builder.asm(
            type, f"{{ {' '.join(text.splitlines())} }}", constraints, operands.values, True
        )
        return context.get_dummy_value()

    def typed(context: Any, values: Any) -> Any:
        return types.none(values), generate

    return extending.intrinsic(typed)


def _guard(group: list[Insertion], code: Code) -> str:
    whole = group[0].condition
    for each in group[1:]:
        whole = ["||", "", whole, each.condition]
    may_hold = code.truth(whole).may_hold
    # All lanes take one way, so that the warp stays as it is, and one stop has every match.
    vote = code.emit("pred", "vote.sync.any.pred", may_hold, code.emit("b32", "activemask.b32"))
    return "\n".join([*code.lines, f"@!{vote} bra dapcuda_past;", _MARKER, "dapcuda_past:"])


def _record(insertion: Insertion, code: Code, width: int) -> str:
    numbers, text = [], insertion.wanted["condition"]
    try:
        is_kept = code.truth(insertion.condition).holds
        for text, term in zip(insertion.wanted["recorded"], insertion.values):  # noqa: B007
            numbers.append(code.recorded(term))
    except Unsupported as error:
        raise Unsupported(f"`{text}`: {error}") from None
    types = str(sum(rows.type_bits(each.dtype, at) for at, each in enumerate(numbers)))
    thread, registers = ("%tid.x", "%tid.y", "%tid.z"), [(e.register, e.doubt) for e in numbers]
    row = rows.row_ptx(insertion.wanted["site"], width, is_kept, types, thread, registers)
    return "\n".join([*code.lines, row])


class _Operands:
    """Numba's values, taken apart into the operands of inline PTX."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context = context
        self._builder = builder
        self.values: list[Any] = []
        self.constraints: list[str] = []

    def of(self, type: Any, value: Any) -> Any:
        """None for a type that a term cannot have."""
        ir, types = map(import_module, ("llvmlite.ir", "numba.cuda.types"))
        builder, word = self._builder, ir.IntType(64)
        if isinstance(type, types.BaseTuple):
            return [self.of(e, builder.extract_value(value, at)) for at, e in enumerate(type)]
        if isinstance(type, types.Array):
            if not (type.aligned and terms.is_dtype(_dtype(type.dtype))):
                return None
            array = self._context.make_array(type)(self._context, builder, value)
            axes = [
                tuple(self.add(builder.extract_value(e, at)) for e in (array.shape, array.strides))
                for at in range(type.ndim)
            ]
            address = self.add(builder.ptrtoint(array.data, word))
            return Array(address, _dtype(type.dtype), tuple(axes))  # type: ignore[arg-type]
        if not terms.is_dtype(dtype := _dtype(types.unliteral(type))):
            return None
        if dtype in ("float32", "float64"):
            bits = builder.bitcast(value, ir.IntType(int(dtype[-2:])))
            return Number(self.add(bits), dtype)
        value = builder.bitcast(value, ir.IntType(16)) if dtype == "float16" else value
        extend = builder.sext if dtype.startswith("int") else builder.zext
        return Number(self.add(extend(value, word)), dtype)

    def add(self, value: Any) -> str:
        self.values.append(value)
        self.constraints.append("r" if value.type.width == 32 else "l")
        return f"${len(self.values) - 1}"


def _dtype(type: Any) -> str:
    return "bool" if str(type) == "boolean" else str(type)

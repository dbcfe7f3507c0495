"""Notes where each NaN is made, read or thrown away, and stops where one is about to be stored.

Correct kernels make NaNs and drop them, so only a store to global memory tells that one is kept.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from dap_cuda.ptx.floats import FLOAT_BITS, NOT_GLOBAL, Floats, is_in, parts_of, type_of
from dap_cuda.ptx.rewriting import Rewriter, only_if_run
from dap_cuda.ptx.text import ADDRESS, Function, Instruction, names_in

EVENTS = "dapcuda_nan_events"
EVENT_COUNT = 16384
_MAKING = ("add", "sub", "mul", "fma", "mad", "div", "sqrt", "rsqrt", "lg2", "sin", "cos")
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_FORMS = {
    "mul": "{} * {}",
    "div": "{} / {}",
    "fma": "{} * {} + {}",
    "mad": "{} * {} + {}",
    "lg2": "log2",
}
_DROPPING = ("selp", "min", "max")
_INFINITY = {"f16": 0x7C00, "bf16": 0x7F80}


class Event(NamedTuple):
    kind: Literal["made", "read", "given", "dropped", "stored"]
    # What made it: a function's name, or a formula with `{}` for each operand.
    operation: str = ""
    # Those of its operands.
    types: tuple[str, ...] = ()


class _Value(NamedTuple):
    text: str
    type: str


def add_nans(rewriter: Rewriter) -> None:
    rewriter.include("nans.ptx", events=EVENT_COUNT, bytes=64 * EVENT_COUNT)
    # With -G, the maths library's functions have no lines. Each counts as one operation.
    functions = rewriter.users_functions
    opaque = {e.name for e in functions if not any(i.places for i in e.instructions)}
    for function in functions:
        if function.is_kernel or function.name not in opaque:
            _Pass(rewriter, function, opaque).run()


class _Pass:
    def __init__(self, rewriter: Rewriter, function: Function, opaque: set[str]) -> None:
        self._rewriter, self._function, self._opaque = rewriter, function, opaque
        self._code = function.instructions
        self._floats = Floats(function)
        # Nothing added may read these, or ptxas would no longer fuse them.
        self._products = self._floats.products

    def run(self) -> None:
        names = [f"%dapcuda_operand{each}" for each in range(3)]
        self._rewriter.declare(self._function, [f".reg .b64 {', '.join(names)};"])
        self._rewriter.declare(self._function, [".reg .pred %dapcuda_had_nan;"])
        for index, each in enumerate(self._code):
            type = type_of(each)
            if each.opcode in _MAKING and type:
                is_product = each.operands[0] in self._products
                (self._product if is_product else self._operation)(index, each, type)
            elif each.opcode in _DROPPING and (
                type := self._floats.results.get(each.operands[0], "")
            ):
                given = [_Value(e, type) for e in each.operands[1:3] if e not in self._products]
                self._compare(index, each, Event("dropped"), given, _Value(each.operands[0], type))
            elif each.opcode == "call":
                self._call(index, each)
            elif each.opcode == "ld":
                self._load(index, each)
            elif each.opcode in ("st", "atom", "red") and not is_in(each, *NOT_GLOBAL):
                self._store(index, each)

    def _operation(self, index: int, instruction: Instruction, type: str) -> None:
        operation, operands = instruction.opcode, instruction.operands[1:4]
        if operation in ("add", "sub"):
            terms = [self._products.get(each) for each in operands]
            left, right = (f"{{}} {_SIGNS[e.opcode]} {{}}" if e else "{}" for e in terms[:2])
            operation = f"{left} {_SIGNS[operation]} {right}"
            pairs = zip(terms, operands, strict=False)
            operands = tuple(
                e for term, own in pairs for e in (term.operands[1:] if term else [own])
            )
        given = [_Value(each, type) for each in operands]
        event = Event(
            "made", _FORMS.get(operation, operation), (type,) * len(given) * (len(given) < 4)
        )
        self._compare(index, instruction, event, given, _Value(instruction.operands[0], type))

    def _product(self, index: int, product: Instruction, type: str) -> None:
        """Tells from the operands alone."""
        a, b = (_Value(each, type) for each in product.operands[1:3])
        lines = [f".reg .b{FLOAT_BITS[type]} %dapcuda_x, %dapcuda_y;", ".reg .pred %dapcuda_p;"]
        if product.opcode == "div":
            # Both are zero, or both are infinite.
            lines += [f"abs.f32 %dapcuda_x, {a.text};", f"abs.f32 %dapcuda_y, {b.text};"]
            lines += ["setp.eq.f32 %dapcuda_p, %dapcuda_x, %dapcuda_y;"]
            lines += ["add.rn.f32 %dapcuda_y, %dapcuda_x, %dapcuda_x;"]
            lines += ["setp.eq.and.f32 %dapcuda_p, %dapcuda_x, %dapcuda_y, %dapcuda_p;"]
        else:
            lines += [f"mov.b{FLOAT_BITS[type]} %dapcuda_y, 0;", "mov.pred %dapcuda_p, 0;"]
            lines += [f"fma.rn.{type} %dapcuda_x, {a.text}, {b.text}, %dapcuda_y;"]
            lines += [*_or_nan("%dapcuda_p", _Value("%dapcuda_x", type))]
            lines += ["mov.pred %dapcuda_had_nan, 0;"]
            lines += [line for each in (a, b) for line in _or_nan("%dapcuda_had_nan", each)]
            lines += ["@%dapcuda_had_nan mov.pred %dapcuda_p, 0;"]
        operands = ["%dapcuda_operand0", "%dapcuda_operand1"]
        lines += [*_widened(operands[0], a), *_widened(operands[1], b)]
        event = Event("made", _FORMS[product.opcode], (type, type))
        self._rewriter.before(product, [*lines, *self._note(index, product, event, operands)])

    def _call(self, index: int, call: Instruction) -> None:
        callee = next((each for each in call.operands if each in self._opaque), None)
        result = self._code[index + 1]
        if not (callee and result.words[:2] == ("ld", "param") and type_of(result)):
            return
        parameters = names_in(call.operands[-1])
        stores = self._code[max(index - len(parameters), 0) : index]
        given = [
            _Value(e.operands[1], type_of(e)) for e in stores if e.opcode == "st" and type_of(e)
        ]
        value = _Value(result.operands[0], type_of(result))
        if 0 < len(given) <= 3:
            event = Event("made", callee, tuple(each.type for each in given))
            self._compare(index + 1, result, event, given, value)
            self._compare(index + 1, result, Event("dropped"), given, value)

    def _compare(
        self,
        index: int,
        instruction: Instruction,
        event: Event,
        given: list[_Value],
        result: _Value,
    ) -> None:
        """The operands are looked at first, as the result may overwrite one."""
        before = ["mov.pred %dapcuda_had_nan, 0;"]
        for number, value in enumerate(given):
            before += _or_nan("%dapcuda_had_nan", value)
            if number < len(event.types):
                before += _widened(f"%dapcuda_operand{number}", value)
        self._rewriter.before(instruction, before)
        after = [
            ".reg .pred %dapcuda_p;",
            "mov.pred %dapcuda_p, 0;",
            *_or_nan("%dapcuda_p", result),
        ]
        if event.kind == "made":
            after.append("@%dapcuda_had_nan mov.pred %dapcuda_p, 0;")
            operands = [f"%dapcuda_operand{each}" for each in range(len(event.types))]
        else:
            after += ["not.pred %dapcuda_p, %dapcuda_p;"]
            after += ["and.pred %dapcuda_p, %dapcuda_p, %dapcuda_had_nan;"]
            operands = []
        self._rewriter.after(
            instruction, [*after, *self._note(index, instruction, event, operands)]
        )

    def _load(self, index: int, load: Instruction) -> None:
        address = ADDRESS.fullmatch(load.operands[1])
        is_argument = self._function.is_kernel and "param" in load.words
        if not address or address[1] == "%SP" or address[1].startswith("retval"):
            return
        if is_in(load, *NOT_GLOBAL) and not is_argument:
            return
        lines = [".reg .pred %dapcuda_p;", ".reg .b64 %dapcuda_at;"]
        width = int(load.words[-1][1:]) // 8
        for number, register in enumerate(parts_of(load.operands[0])):
            if not (type := type_of(load) or self._floats.operands.get(register, "")):
                continue
            lines += ["mov.pred %dapcuda_p, 0;", *_or_nan("%dapcuda_p", _Value(register, type))]
            if is_argument:
                lines += self._note(index, load, Event("given", address[1]), [])
                continue
            lines += _address_into("%dapcuda_at", address[1], address[2], number * width)
            if "global" not in load.words:
                lines += ["@%dapcuda_p isspacep.global %dapcuda_p, %dapcuda_at;"]
            lines += _widened("%dapcuda_operand0", _Value(register, type))
            operands = ["%dapcuda_at", "%dapcuda_operand0"]
            lines += self._note(index, load, Event("read", "", (type,)), operands)
        self._rewriter.after(load, lines * (len(lines) > 2))

    def _store(self, index: int, store: Instruction) -> None:
        at = next(at for at, each in enumerate(store.operands) if each.startswith("["))
        address = ADDRESS.fullmatch(store.operands[at])
        registers = [e for e in parts_of(store.operands[at + 1]) if e.startswith("%")]
        values = [_Value(e, type_of(store) or self._floats.results.get(e, "")) for e in registers]
        tests = [line for each in values if each.type for line in _or_nan("%dapcuda_p", each)]
        if not (tests and address and address[1] != "%SP"):
            return
        site = self._rewriter.site("nan", self._function, index, Event("stored"))
        lines = [".reg .pred %dapcuda_p;", ".reg .b64 %dapcuda_at;", "mov.pred %dapcuda_p, 0;"]
        lines += [*tests, *only_if_run(store, "%dapcuda_p")]
        lines += _address_into("%dapcuda_at", address[1], address[2], 0)
        lines += self._rewriter.stop_if("%dapcuda_p", site, "dapcuda_store_nan", "%dapcuda_at")
        self._rewriter.before(store, lines)

    def _note(
        self, index: int, instruction: Instruction, event: Event, operands: list[str]
    ) -> Iterator[str]:
        site = self._rewriter.site("nan", self._function, index, event)
        yield from only_if_run(instruction, "%dapcuda_p")
        given = [*operands, "0", "0", "0"][:3]
        yield from self._rewriter.call("%dapcuda_p", "", "dapcuda_note_nan", site, *given)


def _address_into(target: str, base: str, offset: str | None, more: int) -> list[str]:
    return [f"mov.u64 {target}, {base};", f"add.s64 {target}, {target}, {offset or 0} + {more};"]


def _or_nan(predicate: str, value: _Value) -> list[str]:
    if not (half := value.type.removesuffix("x2")).endswith("16"):
        return [f"setp.nan.or.{value.type} {predicate}, {value.text}, {value.text}, {predicate};"]
    # By their bits, as older GPUs cannot compare these.
    lines = ["{ .reg .b16 %dapcuda_a, %dapcuda_b;"]
    names = ["%dapcuda_a", "%dapcuda_b"][: 1 + (half != value.type)]
    target = f"{{{', '.join(names)}}}" if len(names) > 1 else names[0]
    lines.append(f"mov.b{FLOAT_BITS[value.type]} {target}, {value.text};")
    for name in names:
        lines.append(f"and.b16 {name}, {name}, 0x7fff;")
        lines.append(f"setp.gt.or.u16 {predicate}, {name}, {_INFINITY[half]}, {predicate};")
    return [*lines, "}"]


def _widened(target: str, value: _Value) -> list[str]:
    if (bits := FLOAT_BITS[value.type]) == 64:
        return [f"mov.b64 {target}, {value.text};"]
    copy = f".reg .b{bits} %dapcuda_a; mov.b{bits} %dapcuda_a, {value.text};"
    return [f"{{ {copy} cvt.u64.u{bits} {target}, %dapcuda_a; }}"]

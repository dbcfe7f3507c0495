"""Runs one thread of PTX, as far as the tests need. Unknown instructions fail."""

import math
import operator
import re
import struct
from fractions import Fraction

import numpy

from dap_cuda.ptx.floats import parts_of
from dap_cuda.ptx.text import ADDRESS, functions, names_in

STACK, SHARED, CONSTANTS, GLOBALS = 0x1000_0000, 0x2000_0400, 0x3000_0000, 0x7000_0000_0000
FRAME = 0x1000
FORMS = {"f32": ("<f", "<I"), "f64": ("<d", "<Q")}
ARITHMETIC = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "not": operator.invert},
    **{"shl": operator.lshift, "shr": operator.rshift, "div": numpy.divide, "sqrt": numpy.sqrt},
    **{"min": numpy.fmin, "max": numpy.fmax, "mad": lambda a, b, c: a * b + c},
    **{"fma": lambda a, b, c: a * b + c, "mov": lambda a: a, "cvta": lambda a: a},
    **{"abs": abs, "vote": lambda own, mask: own, "activemask": lambda: 1},
}


def is_subnormal(number):
    return 0 < abs(number) < 2.0**-126


def flushed(instruction, number, type):
    is_flushed = "ftz" in instruction.words and type == "f32" and is_subnormal(number)
    return number * 0 if is_flushed else number


class Machine:
    def __init__(self, ptx, on_trap):
        self.functions = {each.name: each for each in functions(ptx)}
        self.text, self.on_trap, self.bytes, self.symbols = ptx, on_trap, {}, {}
        for at, name in enumerate(re.findall(r"^\.global [^=\n]* ([\w$]+)[\[;]", ptx, re.M)):
            self.symbols[name] = GLOBALS + (at << 24)
        # As on a GPU, the dynamic shared memory follows the static.
        self.shared_end = SHARED
        for name, size in re.findall(r"^\s*\.shared .* (\w+)\[(\d+)\];", ptx, re.M):
            self.symbols[name], self.shared_end = self.shared_end, self.shared_end + int(size)
        for name in re.findall(r"^\.extern \.shared .* (\w+)\[\];", ptx, re.M):
            self.symbols[name] = self.shared_end
        for at, name in enumerate(re.findall(r"^\.const .* (\w+)\[\d+\]", ptx, re.M)):
            self.symbols[name] = CONSTANTS + (at << 16)
        self.on_access = lambda address, size: None
        self.on_instruction = lambda instruction: None

    def read(self, address, size):
        return bytes(self.bytes.get(address + at, 0) for at in range(size))

    def write(self, address, data):
        self.bytes.update(enumerate(data, address))

    def launch(self, name, threads, *arguments):
        for thread in range(threads):
            self.special = {"%tid.x": thread, "%ntid.x": threads, "%gridid": 1}
            self.special |= {"%dynamic_smem_size": 0, "%total_smem_size": self.shared_end - SHARED}
            with numpy.errstate(all="ignore"):
                self.call(name, arguments, STACK)

    def call(self, name, arguments, stack):
        function = self.functions[name]
        head = self.text[function.start : function.brace]
        result, parameters = (re.findall(r"(\w+)\s*[,)]", each) for each in head.split(name, 1))
        frame = Frame(self, dict(zip(parameters, arguments, strict=True)), stack)
        code, at = function.instructions, 0
        labels = {label: index for index, each in enumerate(code) for label in each.labels}
        while True:
            each, at = code[at], at + 1
            if each.guard and bool(frame.get(each.guard.lstrip("!"), "pred")) == (
                each.guard[0] == "!"
            ):
                continue
            self.on_instruction(each)
            if each.opcode == "ret":
                return frame.values.get(result[0], 0) if result else None
            if each.opcode == "bra":
                at = labels[each.operands[0]]
            else:
                frame.run(each)


class Frame:
    def __init__(self, machine, values, stack):
        self.machine, self.values, self.stack = machine, values, stack

    def get(self, text, type="b64"):
        if text.startswith("{"):
            low, high = (self.get(each, "b32") for each in parts_of(text))
            return high << 32 | low
        if "+" in text or " - " in text:
            return eval(text, {})
        if re.match(r"0[fd]", text):
            bits = int(text[2:], 16)
        elif re.match(r"-?\d", text):
            bits = int(text, 0)
        elif re.match(r"%n?(tid|ctaid)\.|%gridid|%\w+_smem_size", text):
            bits = self.machine.special.get(text, int(text[1] == "n"))
        elif text.startswith("__local_depot"):
            bits = self.stack
        elif text == "dapcuda_frame":
            bits = self.stack + FRAME - 8
        else:
            bits = self.values[text] if text in self.values else self.machine.symbols[text]
        size = 1 if type == "pred" else int(type[1:])
        bits &= 2**size - 1
        if type in FORMS:
            return struct.unpack(FORMS[type][0], struct.pack(FORMS[type][1], bits))[0]
        return bits - 2**size if type[0] == "s" and bits >> size - 1 else bits

    def set(self, name, value, type="b64"):
        if type in FORMS:
            value = numpy.dtype(FORMS[type][0]).type(value).tobytes()
        self.values[name] = int.from_bytes(value, "little") if type in FORMS else int(value) % 2**64

    def run(self, each):
        opcode, words, type, operands = each.opcode, each.words, each.words[-1], each.operands
        if opcode in ("ld", "st", "atom"):
            self.access(each)
        elif opcode == "call":
            given = [self.get(name) for name in parts_of(operands[-1].strip("()")) if name]
            value = self.machine.call(operands[-2], given, self.stack - FRAME)
            self.values |= dict.fromkeys(names_in(operands[0]) if operands[2:] else (), value)
        elif opcode == "brkpt":
            self.machine.on_trap()
        elif opcode == "isspacep":
            address = self.get(operands[1])
            window = {"local": STACK - (1 << 20), "shared": SHARED - 0x400}.get(type)
            self.set(operands[0], 0 <= address - window < 1 << 24 if window else address >= GLOBALS)
        elif opcode == "setp":
            self.set(operands[0], self.compare(each))
        elif opcode == "selp":
            self.set(operands[0], self.get(operands[1 if self.get(operands[3], "pred") else 2]))
        elif opcode == "cvt":
            self.set_result(each, self.operand(each, 1, type), words[-2])
        elif opcode == "testp":
            self.set(operands[0], is_subnormal(self.get(operands[1], type)))
        elif opcode in ("div", "rem") and type not in FORMS:
            a, b = (self.get(e, type) for e in operands[1:])
            quotient = math.trunc(Fraction(a, b))
            self.set(operands[0], quotient if opcode == "div" else a - b * quotient)
        elif opcode != "membar":
            type = "b64" if opcode == "mov" else type
            given = [self.operand(each, at, type) for at in range(1, len(operands))]
            if "wide" in words and given[2:]:
                given[2] = self.get(operands[3])
            is_whole = opcode in ("min", "max") and type not in FORMS
            value = (
                {"min": min, "max": max}[opcode](given) if is_whole else ARITHMETIC[opcode](*given)
            )
            self.set_result(each, value, type)

    def operand(self, each, at, type):
        return flushed(each, self.get(each.operands[at], type), type)

    def set_result(self, each, value, type):
        self.set(each.operands[0], flushed(each, value, type), type)

    def compare(self, each):
        words, operands = each.words, each.operands
        a, b = (self.operand(each, at, words[-1]) for at in (1, 2))
        is_nan = math.isnan(a) or math.isnan(b)
        test = {"nan": "", "lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(words[1], words[1])
        result = (
            (not test or test.endswith("u"))
            if is_nan
            else test and getattr(operator, test[:2])(a, b)
        )
        joined = next((ARITHMETIC[each] for each in words[2:] if each in ("and", "or")), None)
        if not joined:
            return bool(result)
        other = self.get(operands[3].lstrip("!"), "pred") ^ operands[3].startswith("!")
        return joined(bool(result), other)

    def access(self, each):
        at = int(each.opcode != "st")
        base, offset = ADDRESS.fullmatch(each.operands[at]).groups()
        type = each.words[-1].replace("f", "b")
        size, names = int(type[1:]) // 8, parts_of(each.operands[1 - at])
        for number, name in enumerate(names):
            if "param" in each.words:
                target, source = (name, base) if at else (base, name)
                self.set(target, self.get(source, type))
                continue
            address = (self.get(base) + int(offset or "0", 0) + number * size) % 2**64
            self.machine.on_access(address, size)
            old = int.from_bytes(self.machine.read(address, size), "little", signed=type[0] == "s")
            given = [self.get(e, f"b{size * 8}") for e in (each.operands[2:] if at else [name])]
            if "cas" in each.words:
                given = [given[1] if old == given[0] else old]
            elif {"inc", "add"} & set(each.words):
                given = [old + (given[0] if "add" in each.words else 1)]
            if given:
                self.machine.write(address, given[0].to_bytes(size, "little"))
            if at:
                self.set(name, old)

"""A user's own printers, for types.cu."""

import gdb


class Particle:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        return f"a particle at x={self.value['position']['x']}"

    def children(self):
        yield "where", self.value["position"]


class Words:
    def to_string(self):
        return "a map"

    def display_hint(self):
        return "map"

    def children(self):
        for number in range(70):
            yield f"key {number}", gdb.Value(number)
            yield f"value {number}", gdb.Value(number * 2)


class Calling:
    def to_string(self):
        return str(gdb.parse_and_eval("(int)getpid()"))


def find(value):
    name = str(value.type.strip_typedefs())
    if name.startswith("std::vector<float"):
        return Words()
    return Particle(value) if name == "Particle" else Calling() if name == "int2" else None


gdb.pretty_printers.append(find)

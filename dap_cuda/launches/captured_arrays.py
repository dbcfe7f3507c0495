"""Which of a launch's kept inputs go into its capture, and what they are called there."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from dap_cuda.captures.format import Argument, Array
from dap_cuda.errors import UserError
from dap_cuda.launches.shim import Kept
from dap_cuda.launches.variables import Variable
from dap_cuda.sources.parameters import Parameter

_PIECE = 16 << 20


class NotWhole(Exception):
    """Its text says why a launch cannot be captured, as the end of a sentence."""


@dataclass
class Inputs:
    # Of the program's host memory.
    read: Callable[[int, int], bytes]
    kept: list[Kept]
    # The offset and the value of each.
    parameters: list[tuple[int, bytes]]
    declared: list[Parameter] | None
    variables: dict[str, Variable]

    def __post_init__(self) -> None:
        if len(self.declared or ()) != len(self.parameters):
            self.declared = None
        # The shim takes a pool's whole segment for an address that is in none of its arrays.
        self._segments = [a for a in self.kept if any(_holds(a, b) for b in self.kept)]
        self._arrays = sorted({*self.kept} - {*self._segments}, key=lambda each: each.start)

    def arguments(self) -> list[Argument]:
        return [
            Argument(self.declared[n].name if self.declared else f"arg{n}", offset, value.hex())
            for n, (offset, value) in enumerate(self.parameters)
        ]

    def arrays(self) -> dict[Kept, Array]:
        """Those that the arguments and the variables lead to. Padding leads nowhere."""
        found: dict[Kept, Array] = {}

        def add(kept: Kept, name: str, dtype: str = "u1") -> None:
            if kept not in found:
                while any(each.name == name for each in found.values()):
                    name += "_"
                size = kept.end - kept.start
                dtype = "u1" if size % int(dtype[1]) else dtype
                found[kept] = Array(name, kept.start, size, kept.limit - kept.end, dtype)
                pending.append(kept)

        pending: list[Kept] = []
        for kept in (each for each in self._arrays if each.variable):
            add(kept, kept.variable)
            found[kept].is_variable, found[kept].is_initial = True, self._is_initial(kept)
        for number, argument in enumerate(self.arguments()):
            value = bytes.fromhex(argument.value)[-argument.offset % 8 :]
            dtype = _dtype_of(self.declared[number]) if self.declared else "u1"
            for kept in self._pointed_at([value]):
                add(kept, argument.name, dtype)
            self._refuse_strays(argument.name, value)
        for kept in pending:
            for number, other in enumerate(self._pointed_at(self.content_of(kept))):
                if other.variable:
                    raise NotWhole(
                        f"{found[kept].name} holds the address of the variable {other.variable}, "
                        "which would be elsewhere in a replay"
                    )
                found[kept].holds_addresses = True
                add(other, f"{found[kept].name}.{number}")
        return found

    def content_of(self, kept: Kept) -> Iterator[bytes]:
        """Without the padding, which may hold what another array has left there."""
        size = kept.end - kept.start
        for offset in range(0, size, _PIECE):
            count = min(_PIECE, size - offset)
            if len(piece := self.read(kept.copy + offset, count)) < count:
                raise UserError("The launch's inputs could not be read from the program's memory.")
            yield piece

    def _pointed_at(self, pieces: Iterable[bytes]) -> list[Kept]:
        import numpy

        starts = numpy.array([each.start for each in self._arrays], "u8")
        limits = numpy.array([each.limit for each in self._arrays], "u8")
        found: dict[Kept, None] = {}
        for piece in pieces if self._arrays else ():
            words = numpy.frombuffer(piece, "<u8", len(piece) // 8)
            words = words[(words >= starts[0]) & (words < limits[-1])]
            indices = numpy.searchsorted(starts, words, "right") - 1
            inside = indices[words < limits[indices]].tolist()
            found |= {self._arrays[each]: None for each in dict.fromkeys(inside)}
        return list(found)

    def _refuse_strays(self, name: str, value: bytes) -> None:
        for word in (
            int.from_bytes(value[at : at + 8], "little") for at in range(0, len(value), 8)
        ):
            is_known = any(each.start <= word <= each.limit for each in self._arrays)
            if not is_known and any(each.start <= word < each.limit for each in self._segments):
                raise NotWhole(
                    f"{name} points to {word:#x}, in a memory pool but in none of its arrays. "
                    "That array may have been freed, which the check `bounds` would tell"
                )

    def _is_initial(self, kept: Kept) -> bool:
        variable = self.variables.get(kept.variable)
        if variable is None or variable.definition is None:
            return False
        size, value = variable.definition
        return b"".join(self.content_of(kept)) == value.ljust(size, b"\0")


def _holds(outer: Kept, inner: Kept) -> bool:
    return outer is not inner and outer.start <= inner.start and inner.limit <= outer.limit


def _dtype_of(parameter: Parameter) -> str:
    if not (parameter.is_pointer and parameter.kind):
        return "u1"
    is_unsigned = parameter.type.startswith(("u", "size_t"))
    return f"{'u' if is_unsigned else parameter.kind}{parameter.size}"

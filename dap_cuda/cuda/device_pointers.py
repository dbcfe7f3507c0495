"""Reading device memory from a host frame.

To the host a cudaMalloc'd range is reserved address space, and cuda-gdb reads it only through a
pointer that is cast to `@global`. The members of a struct do not inherit that, so a struct is
followed by its addresses alone, and each number or pointer in it gets a cast of its own.
"""

import re
from collections.abc import Callable

from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import NAME, OPERAND, STEP, follows_pointers, has_effects
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import parse_address
from dap_cuda.gdb.varobjs import Varobj, Varobjs
from dap_cuda.linux.host_map import HostMap

_IS_CHANGED = re.compile(r"\s*(?:[-+]?=(?!=)|\+\+|--)")


class DevicePointers:
    def __init__(self, gdb: Gdb, varobjs: Varobjs, host_map: Callable[[], HostMap | None]) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._host_map = host_map

    @property
    def may_exist(self) -> bool:
        host_map = self._host_map()
        return host_map is not None and host_map.has_started_cuda

    def is_device_memory(self, address: int) -> bool:
        host_map = self._host_map()
        if host_map is None or not host_map.has_started_cuda:
            return False
        return host_map.at(address).permissions.startswith("---")

    def cast(self, type: str, address: int) -> str | None:
        """A pointer that reads truly, if this points at plain numbers or pointers on the GPU."""
        return _cast(type, hex(address), "global") if self.is_device_memory(address) else None

    def leaf(self, type: str, address: int) -> str | None:
        return leaf(type, hex(address), "global") if self.is_device_memory(address) else None

    async def addresses(self, expressions: list[str]) -> list[int]:
        """0 for one that is not in memory."""
        replies = await self._gdb.send_all(evaluation(f"&({each})") for each in expressions)
        return [0 if each.error else parse_address(each.value) or 0 for each in replies]

    async def reach_globals(self, expression: str, declared: frozenset[str]) -> str:
        """The name of a `__device__` variable finds a stand-in on the host, which holds zeros.

        `declared` are the names that the source is known to give to such variables.
        """
        names = sorted(set(re.findall(NAME, expression)) - {""})
        ways = [f"&{way}{name}" for name in names for way in ("", "::")]
        made = await self._varobjs.create_all(ways)
        reached = set()
        for name, near, far in zip(names, made[::2], made[1::2], strict=True):
            is_static = isinstance(near, Varobj) and near.value.endswith(f" <{name}>")
            if not is_static or (isinstance(near, Varobj) and "@" in near.type):
                continue
            if isinstance(far, Varobj) and re.search("@global|@constant", far.type):
                reached.add(name)
            elif name in declared:
                raise GdbError(f"{name} lives on the GPU, where its module is not loaded yet.")
        return re.sub(NAME, lambda match: "::" * (match[1] in reached) + match[0], expression)

    async def rewrite(self, expression: str) -> str:
        """Casts whatever the expression reads on the GPU."""
        if not (follows_pointers(expression) and self.may_exist):
            return expression
        parts: list[str] = []
        position = 0
        for match in OPERAND.finditer(expression):
            if match["name"]:
                is_followed = expression[: match.start()].rstrip().endswith("*")
                is_target = not is_followed and bool(_IS_CHANGED.match(expression, match.end()))
                parts += expression[position : match.start()], await self._path(match, is_target)
                position = match.end()
        rewritten = "".join([*parts, expression[position:]])
        # This catches what names cannot, such as `*(float*)0x7f0000`.
        return rewritten if has_effects(rewritten) else await self._located(rewritten)

    async def _path(self, match: re.Match[str], is_target: bool) -> str:
        text, steps = match["name"], re.findall(STEP, match["path"])
        for done, step in enumerate(steps):
            text = await self._followed(text)
            if has_effects(step):
                return text + "".join(steps[done:])
            inside = f"[{await self.rewrite(step[1:-1])}]" if step[0] == "[" else step
            text = await self._located(text + inside)
        return text if is_target else await self._followed(text)

    async def _followed(self, expression: str) -> str:
        (made,) = await self._varobjs.create_all([expression])
        address = parse_address(made.value) if isinstance(made, Varobj) else None
        if address is None or not self.is_device_memory(address):
            return expression
        (type,) = await self._gdb.types_of([expression])
        return self.cast(type, address) or expression

    async def _located(self, expression: str) -> str:
        (address,) = await self.addresses([expression])
        if not self.is_device_memory(address):
            return expression
        (type,) = await self._gdb.types_of([expression])
        return expression if type_names.own_space(type) else self.leaf(type, address) or expression


def leaf(type: str, address: str, space: str) -> str | None:
    """An expression for the number, pointer or array of those at an address. No typedefs."""
    if type.startswith("enum "):
        return f"(*(@{space} {type} *){address})"
    head, bracket, extents = type.partition("[")
    pointer = _cast(f"{head}(*)[{extents}" if bracket else f"{type} *", address, space)
    return pointer and f"(*{pointer})"


def _cast(type: str, address: str, space: str) -> str | None:
    if not type_names.is_pointer(type):
        return None
    target, _, rest = type_names.unqualified(type).rpartition("*")
    if target.rstrip().endswith("*"):
        # For a pointer to pointers, cuda-gdb wants the space of the inner one written last.
        return f"(({target}* @{space}){address})"
    is_plain = type_names.is_built_in(target) and "void" not in target
    return f"((@{space} {target}*{rest}){address})" if is_plain else None

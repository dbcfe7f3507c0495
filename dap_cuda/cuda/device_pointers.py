"""Reading device memory from a host frame.

To the host a cudaMalloc'd range is reserved address space, and cuda-gdb reads it as zeros unless
the pointer is cast to `@global`.
"""

import re
from collections.abc import Callable

from dap_cuda.gdb.expressions import has_effects
from dap_cuda.gdb.records import parse_address
from dap_cuda.gdb.varobjs import Varobj, Varobjs

_OPERAND = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|(?<![\w.$>:@])(?P<name>[A-Za-z_]\w*(?:(?:\.|->|::)[A-Za-z_]\w*)*)(?![\w(])"
)
_IS_CHANGED = re.compile(r"\s*(?:[-+]?=(?!=)|\+\+|--)")


class DevicePointers:
    def __init__(self, varobjs: Varobjs, is_device_memory: Callable[[int], bool]) -> None:
        self._varobjs = varobjs
        self._is_device_memory = is_device_memory

    def cast(self, pointer: Varobj) -> str | None:
        """An expression for the pointer that reads truly, if it points at device memory."""
        address = parse_address(pointer.value)
        if address is None or not self._is_device_memory(address):
            return None
        kind = re.sub(r"\b(const|volatile|restrict|__restrict__)\b|@\w+", "", pointer.type)
        return f"((@global {' '.join(kind.split())}){address:#x})" if "*" in kind else None

    async def rewrite(self, expression: str) -> str:
        """Casts each device pointer that the expression goes through."""
        if not re.search(r"[*\[]|->", expression):
            return expression
        names = {name for match in _OPERAND.finditer(expression) for name in _prefixes(match)}
        made = await self._varobjs.create_all(list(names))
        casts = {
            name: self.cast(each)
            for name, each in zip(names, made, strict=True)
            if isinstance(each, Varobj)
        }

        def substitute(match: re.Match[str]) -> str:
            for name in _prefixes(match):
                rest = match[0][len(name) :]
                is_followed = bool(rest) or expression[: match.start()].rstrip().endswith("*")
                is_target = not is_followed and _IS_CHANGED.match(expression, match.end())
                if (cast := casts.get(name)) and not is_target:
                    return cast + rest
            return match[0]

        return await self._rewrite_result(_OPERAND.sub(substitute, expression))

    async def _rewrite_result(self, expression: str) -> str:
        """Catches what names cannot: `table[1][2]`, or `*(float*)0x7f0000`."""
        if "@global" in expression or has_effects(expression):
            return expression
        (pointer,) = await self._varobjs.create_all([f"&({expression})"])
        if not isinstance(pointer, Varobj):
            return expression
        return f"*{cast}" if (cast := self.cast(pointer)) else expression


def _prefixes(match: re.Match[str]) -> list[str]:
    """`a.p` and `a.p->x` for `a.p->x`: either may be the device pointer."""
    parts = match["name"].split("->") if match["name"] else []
    return ["->".join(parts[: n + 1]) for n in range(len(parts))]

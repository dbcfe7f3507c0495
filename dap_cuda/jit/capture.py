"""Catches each NVRTC compile at a breakpoint, and makes the user's kernels debuggable.

nvrtcCreateProgram gets the text with a `#line` that names it; nvrtcCompileProgram gets `-G`.
"""

import struct
from collections.abc import Callable
from functools import partial

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.hooks import Hooks
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.libraries import FIXED_CACHE
from dap_cuda.jit.options import debug_options
from dap_cuda.jit.scratch import Scratch
from dap_cuda.protocol.config import DebugInfo
from dap_cuda.sources.programs import Program, is_tagged, tagged

MAX_TEXT_BYTES = 16 << 20


class Capture:
    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        hooks: Hooks,
        kernels: Kernels,
        level: DebugInfo,
        warn: Callable[[str], None],
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._hooks = hooks
        self._kernels = kernels
        self._level = level
        self._warn = warn
        self._scratch = Scratch(gdb)
        self._registers: tuple[str, ...] = ()
        # The nvrtcProgram handles that get debug options.
        self._debugged: set[int] = set()

    async def install(self) -> None:
        for symbol, action in (
            ("__libc_start_main", self._on_start),
            ("nvrtcCreateProgram", self._on_create),
            ("nvrtcCompileProgram", self._on_compile),
        ):
            inserted = await self._gdb.break_at_symbol(symbol)
            self._hooks.add(inserted.number, self._guarded(action))

    def _guarded(self, action: Hooks.Action) -> Hooks.Action:
        async def run(stop: Stop) -> None:
            try:
                async with self._selector.at(HostKey(stop.host_thread)):
                    await action(stop)
            except GdbError as error:
                self._warn(
                    f"A kernel compile could not be captured: {error} Breakpoints in that kernel "
                    "will not bind. Try a newer cuda-gdb (`dap-cuda setup`)."
                )

        return run

    async def _on_start(self, stop: Stop) -> None:
        await self._scratch.reserve()

    async def _on_create(self, stop: Stop) -> None:
        handle_address, text_address, _ = await self._arguments()
        if not text_address or not handle_address:
            return
        text = await self._read_text(text_address)
        if is_tagged(text):  # One entry point called another.
            return
        program = await self._kernels.add(text)
        if program:
            await self._set_argument(1, await self._scratch.put(_c_string(tagged(text))))
        wants_debug = program is not None and self._may_debug(program)
        # Another program may be given the handle of one that was destroyed.
        if wants_debug or self._debugged:
            (caller,) = await self._gdb.frames(1, 1)
            inserted = await self._gdb.break_at_address(caller.address, stop.host_thread)
            on_return = partial(self._on_created, handle_address, wants_debug)
            self._hooks.add(inserted.number, self._guarded(on_return), once=True)

    async def _on_created(self, handle_address: int, wants_debug: bool, stop: Stop) -> None:
        (handle,) = await self._read_pointers(handle_address, 1)
        if wants_debug:
            self._debugged.add(handle)
        else:
            self._debugged.discard(handle)

    async def _on_compile(self, stop: Stop) -> None:
        handle, count, array = await self._arguments()
        if handle not in self._debugged:
            return
        addresses = await self._read_pointers(array, count & 0xFFFFFFFF) if array else []
        options = [await self._read_text(address) for address in addresses if address]
        pointers = [
            await self._scratch.put(_c_string(option))
            for option in debug_options(options, self._level)
        ]
        table = await self._scratch.put(struct.pack(f"<{len(pointers)}Q", *pointers))
        await self._set_argument(2, table)
        await self._set_argument(1, len(pointers))

    def _may_debug(self, program: Program) -> bool:
        paths = {literal.path for span in program.spans for literal in span.literals}
        if not any(map(self._kernels.uses_fixed_cache, paths)):
            return True
        self._warn(
            f"This program uses cuda.core's {FIXED_CACHE}, which would keep a debug build in "
            "place of your optimised one, so its kernels are compiled with their own options. "
            "To debug them, pass debug=True in ProgramOptions, or leave the cache out."
        )
        return False

    async def _arguments(self) -> list[int]:
        if not self._registers:
            on_x86 = await self._gdb.evaluate("$_isvoid($rdi)") == "0"
            self._registers = ("$rdi", "$rsi", "$rdx") if on_x86 else ("$x0", "$x1", "$x2")
        return [await self._gdb.evaluate_integer(register) for register in self._registers]

    async def _set_argument(self, index: int, value: int) -> None:
        await self._gdb.evaluate(f"{self._registers[index]} = {value:#x}")

    async def _read_text(self, address: int) -> str:
        data = await self._gdb.read_host_string(address, MAX_TEXT_BYTES)
        return data.decode("utf-8", "surrogateescape")

    async def _read_pointers(self, address: int, count: int) -> list[int]:
        data = await self._gdb.read_host_memory(address, 8 * count) if count else b""
        return [pointer for (pointer,) in struct.iter_unpack("<Q", data)]


def _c_string(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape") + b"\0"

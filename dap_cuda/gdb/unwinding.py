"""The MI commands that unwind a stack, which read the libraries that they come to first."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator

from dap_cuda.gdb.process import GdbProcess
from dap_cuda.gdb.records import Frame
from dap_cuda.mi.quoting import on_console

# In a deeper stack, all libraries are read, which is faster than going frame by frame.
_CAREFUL_FRAMES = 1000


class Unwinder(GdbProcess):
    def __init__(self, trace: Callable[[str, str], None]) -> None:
        super().__init__(trace)
        # The libraries whose symbols have been put off.
        self.unread: set[str] = set()

    @contextlib.contextmanager
    def setting(self, name: str, during: str, after: str) -> Iterator[None]:
        self.post(f"-gdb-set {name} {during}")
        try:
            yield
        finally:
            self.post(f"-gdb-set {name} {after}")

    def unwinding_at_most(self, frames: int) -> contextlib.AbstractContextManager[None]:
        return self.setting("backtrace limit", str(frames), "unlimited")

    async def stack_depth(self) -> int:
        await self._read_symbols_of_stack(_CAREFUL_FRAMES + 1)
        return int((await self.send("-stack-info-depth")).results["depth"])

    async def read_symbols(self, libraries: Iterable[str]) -> None:
        if paths := set(libraries):
            self.unread -= paths
            either = r"\|".join(f"^{_loose_pattern(each)}$" for each in sorted(paths))
            await self.send_all([on_console(f"sharedlibrary {either}")])

    async def _read_symbols_of_stack(self, count: int) -> None:
        """Unwinding through an unread library gives false frames, or fails after a long wait."""
        for level in range(count):
            if level == _CAREFUL_FRAMES:
                await self.read_symbols(self.unread)
            if not self.unread or not (frame := (await self._frames_at(level, [""]))[0]):
                return
            await self.read_symbols(self.unread & {frame.library})

    async def _frames_at(self, level: int, options: list[str]) -> list[Frame | None]:
        with self.unwinding_at_most(level + 1):
            commands = (f"-stack-list-frames {each}{level} {level}" for each in options)
            stacks = [each.results.get("stack") for each in await self.send_all(commands)]
        return [Frame.parse(each[0]) if each else None for each in stacks]

    async def frames(self, first: int, count: int) -> list[Frame]:
        await self._read_symbols_of_stack(first + count)
        # cuda-gdb would unwind one frame further than it is asked to.
        with self.unwinding_at_most(first + count) if self.unread else contextlib.nullcontext():
            reply = await self.send(f"-stack-list-frames {first} {first + count - 1}")
        return [Frame.parse(each) for each in reply.results["stack"]]

    async def host_stacks(self, threads: list[int], count: int) -> list[list[Frame]]:
        """Their top frames, down to the first in an unread library. The selection stays."""
        if not self.unread:
            commands = (f"-stack-list-frames --thread {each} 0 {count - 1}" for each in threads)
            rows = (reply.results.get("stack", []) for reply in await self.send_all(commands))
            return [[Frame.parse(frame) for frame in each] for each in rows]
        stacks: dict[int, list[Frame]] = {number: [] for number in threads}
        for level in range(count):
            if not threads:
                break
            frames = await self._frames_at(level, [f"--thread {each} " for each in threads])
            found = {number: each for number, each in zip(threads, frames, strict=True) if each}
            for number, frame in found.items():
                stacks[number].append(frame)
            threads = [number for number, each in found.items() if each.library not in self.unread]
        return list(stacks.values())


def _loose_pattern(text: str) -> str:
    """Matches the text, and little else, in any dialect and encoding."""
    return re.sub(r"[^\w/-]", lambda each: "." if each[0].isascii() else ".*", text, flags=re.ASCII)

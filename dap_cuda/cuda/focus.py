"""cuda-gdb's one current thread and frame. No other module switches it.

Its users hold the session's lock, so nothing can come between "select" and "ask".
"""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey, to_mi
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import truth_of
from dap_cuda.gdb.math_functions import resolved
from dap_cuda.gdb.process import GdbError, Reply
from dap_cuda.gdb.records import Frame, parse_focus
from dap_cuda.protocol.cuda import Coordinates, Focus, GpuThread, Warp


class ThreadGone(UserError):
    pass


class Selector:
    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._seats: dict[ThreadKey, GpuThread] = {}
        # By kernel and address. In the kernel's own function, the address decides the whole stack.
        self._shallow_stacks: dict[tuple[int, str], list[Frame]] = {}

    def expect(self, rows: Iterable[GpuThread]) -> None:
        """Notes where these threads are, which speeds up `frames`. Give it none on resuming."""
        self._shallow_stacks.clear()
        self._seats = {GpuKey.of(row): row for row in rows}

    async def frames(self, thread: ThreadKey, count: int) -> list[Frame]:
        """An editor may ask for the stack of every thread that it lists."""
        if row := self._seats.get(thread):
            if known := self._shallow_stacks.get((row.kernel, row.pc)):
                return known[:count]
            commands = [_switch(row, row.lane), f"-stack-list-frames 0 {count - 1}"]
            switch, stack = await self._gdb.send_all(commands)
            focus = parse_focus(switch.results)
            if focus and GpuKey.of(focus) == thread and stack.error is None:
                frames = [Frame.parse(each) for each in stack.results["stack"]]
                if len(frames) < count and all(f.address == int(row.pc, 16) for f in frames):
                    self._shallow_stacks[row.kernel, row.pc] = list(frames)
                return frames
        async with self.at(thread) as gdb:
            return await gdb.frames(0, count)

    @contextlib.asynccontextmanager
    async def at(self, thread: ThreadKey, level: int = 0) -> AsyncIterator[Gdb]:
        # `--thread` and `--frame` on a command would answer for the host thread.
        if isinstance(thread, HostKey):
            try:
                await self._gdb.send(f"-thread-select {thread.number}")
            except GdbError:
                raise ThreadGone("That host thread has ended.") from None
        elif await self.find(thread.coordinates) is None:
            raise ThreadGone(f"GPU {thread.describe()} has finished.")
        await self._gdb.send(f"-stack-select-frame {level}")
        yield self._gdb

    @contextlib.asynccontextmanager
    async def on_side(self, is_host: bool, preferred: ThreadKey) -> AsyncIterator[Gdb]:
        """Selects a thread of the host, or else one of the GPU if it has any."""
        if is_host and isinstance(preferred, GpuKey):
            preferred = HostKey(await self._gdb.evaluate_integer("$_thread") or 1)
        elif not is_host and isinstance(preferred, HostKey):
            reply = await self._gdb.send("-cuda-info-kernels")
            for row in reply.record.table()[:1] if reply.record.text else ():
                focus = await self.find(Coordinates(kernel=int(row["kernel"])))
                preferred = GpuKey.of(focus) if focus else preferred
        async with self.at(preferred) as gdb:
            yield gdb

    async def ask_each(
        self, frames: Sequence[tuple[GpuThread, int]], commands: list[str]
    ) -> list[list[Reply]]:
        """The replies to the same commands in a frame of each thread, all pipelined."""
        return await self._ask([[*each, *commands] for each in _selections(frames)], len(commands))

    async def evaluate_each(
        self, frames: Sequence[tuple[GpuThread, int]], expression: str
    ) -> list[Reply]:
        selections = _selections(frames)
        texts = await resolved(self._gdb, expression, selections)
        batches = [[*each, evaluation(text)] for each, text in zip(selections, texts, strict=True)]
        return [reply for (reply,) in await self._ask(batches, 1)]

    async def _ask(self, batches: list[list[str]], count: int) -> list[list[Reply]]:
        """Each batch selects a frame, and ends with `count` questions."""
        replies = iter(await self._gdb.send_all(each for batch in batches for each in batch))
        answers = []
        for batch in batches:
            got = [next(replies) for _ in batch]
            # After a failed switch, the answers would be another thread's.
            failure = next((each for each in got[:-count] if each.error is not None), None)
            answers.append([failure] * count if failure else got[-count:])
        return answers

    async def find(self, coordinates: Coordinates) -> Focus | None:
        """A resident thread at these coordinates. cuda-gdb fills in the parts left out."""
        (reply,) = await self._gdb.send_all([f"-cuda-focus-switch {to_mi(coordinates)}"])
        if reply.error is not None:
            return None
        return parse_focus(reply.results) or await self.current_focus()

    async def current_focus(self) -> Focus | None:
        query = "-cuda-focus-query kernel grid block thread device sm warp lane"
        (reply,) = await self._gdb.send_all([query])
        return None if reply.error else parse_focus(reply.results)

    async def current_thread(self) -> ThreadKey:
        if focus := await self.current_focus():
            return GpuKey.of(focus)
        return HostKey(await self._gdb.evaluate_integer("$_thread"))

    async def lanes_where(self, warp: Warp, lanes: list[int], condition: str) -> list[GpuKey]:
        """Those of the lanes in which the condition holds, or cannot be evaluated."""
        switches = [_switch(warp, lane) for lane in lanes]
        tests = await resolved(self._gdb, truth_of(condition), [[each] for each in switches])
        pairs = zip(switches, map(evaluation, tests), strict=True)
        replies = await self._gdb.send_all(each for pair in pairs for each in pair)
        return [
            GpuKey.of(focus)
            for switch, answer in zip(replies[::2], replies[1::2], strict=True)
            # Nearly every answer is this one, which is not worth parsing.
            if answer.record.text != 'value="0"' and (focus := parse_focus(switch.results))
        ]


def _selections(frames: Sequence[tuple[GpuThread, int]]) -> list[list[str]]:
    # A switch selects the top frame, unless it is to the thread that is selected already.
    return [
        [_switch(row, row.lane), *[f"-stack-select-frame {level}"] * bool(level or not position)]
        for position, (row, level) in enumerate(frames)
    ]


def _switch(warp: Warp | GpuThread, lane: int) -> str:
    """Three times faster than switching by logical coordinates."""
    return f"-cuda-focus-switch device {warp.device} sm {warp.sm} warp {warp.warp} lane {lane}"

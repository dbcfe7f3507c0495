"""Catches each compile at a breakpoint, and makes its kernels debuggable.

nvrtcCreateProgram gets the text with a `#line` that names it; nvrtcCompileProgram gets `-G`.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from dap_cuda.agent import DOORBELL
from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.breakpoints import (
    Action,
    at_address,
    at_symbol,
)
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.jit.agent_link import AgentLink
from dap_cuda.jit.builds import Build, Builds
from dap_cuda.jit.cache import CACHES_OFF, CALLER_SIGNS
from dap_cuda.jit.calls import Call, Calls
from dap_cuda.jit.noting import RecipeNotes
from dap_cuda.jit.recipes import Recipe
from dap_cuda.jit.registers import limited_ptx
from dap_cuda.jit.scratch import Scratch
from dap_cuda.sources.naming import is_tagged

_JITIFY_HEADER = "jitify_preinclude.h"
# Of more headers than this, only those with the user's literals get a name.
_FEW_HEADERS = 16
# Enough to get from NVRTC, through any wrappers, to the library that wants the kernel.
_CALLERS = 8
_NVRTC_ERROR_COMPILATION = 6


@dataclass(frozen=True)
class Trial:
    """A compile by which Jitify looks for headers.

    It reads the name of a file from each error, so nothing may be renamed until one has succeeded.
    """

    name: str


class Capture:
    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        builds: Builds,
        warn: Callable[[str], None],
        on_log: Callable[[str], None],
        users_caches: Callable[[], Sequence[str]],
        cwd: Callable[[], str],
    ) -> None:
        """`on_log` gets what a compiler said about a text."""
        self._users_caches = users_caches
        self._gdb = gdb
        self._selector = selector
        self._builds = builds
        self._warn = warn
        self._on_log = on_log
        self.agent = AgentLink(builds, warn, on_log)
        self._calls = Calls(gdb)
        self._scratch = Scratch(gdb)
        # By nvrtcProgram handle, until it is destroyed.
        self._planned: dict[int, Build | Trial] = {}
        self._past_trials: set[str] = set()
        self._recipes = RecipeNotes(gdb, self._calls, builds, cwd)
        self._has_recipes = False

    async def install(self, has_agent: bool) -> None:
        actions = {
            "__libc_start_main": self._on_start,
            "nvrtcCreateProgram": self._on_create,
            "nvrtcCompileProgram": self._on_compile,
            "nvrtcGetProgramLog": self._on_get_log,
            "nvrtcGetPTX": self._on_get_ptx,
            **({DOORBELL: self._on_question} if has_agent else {}),
        }
        for symbol, action in actions.items():
            await self._gdb.breakpoints.internal(at_symbol(symbol), self._guarded(action))

    async def reserve(self) -> None:
        """For a program that is past its start, but is yet to use the GPU."""
        await self._scratch.reserve()

    def _guarded(self, action: Action) -> Action:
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

    async def _on_return(self, stop: Stop, action: Action) -> None:
        (caller,) = await self._gdb.frames(1, 1)
        location = at_address(caller.address, stop.host_thread)
        await self._gdb.breakpoints.internal(location, self._guarded(action), once=True)

    async def _on_start(self, stop: Stop) -> None:
        await self.reserve()

    async def _on_create(self, stop: Stop) -> None:
        handle_address, text_address, *others = await self._calls.arguments(6)
        if not text_address or not handle_address:
            return
        text = await self._calls.text_at(text_address)
        plan = await self._plan(text, *others)
        recipe = None if isinstance(plan, Trial) else await self._recipes.begin(text, *others)
        if recipe and not self._has_recipes:
            self._has_recipes = True
            actions = {"nvrtcAddNameExpression": self._on_name, "nvrtcGetCUBIN": self._on_get_cubin}
            for symbol, action in actions.items():
                await self._gdb.breakpoints.internal(at_symbol(symbol), self._guarded(action))
        # This program may be given the handle of one that was destroyed.
        if plan or recipe or self._planned or self._recipes.open:
            await self._on_return(stop, partial(self._on_created, handle_address, plan, recipe))

    async def _plan(
        self, text: str, name_address: int, count: int, headers: int, names: int
    ) -> Build | Trial | None:
        # A tagged one has come through the agent, or one entry point has called another.
        if not text.strip() or is_tagged(text) or await self._would_reach_users_cache():
            return None
        if name_address and await self._calls.is_among(_JITIFY_HEADER, names, count):
            name = await self._calls.text_at(name_address)
            if name not in self._past_trials:
                return Trial(name)
        pointers = await self._calls.pointers_at(headers, count)
        texts = {at: await self._calls.text_at(at) for at in filter(None, pointers)}
        if len(texts) > _FEW_HEADERS:
            texts = {at: each for at, each in texts.items() if await self._builds.is_mapped(each)}
        build = await self._builds.plan([text, *texts.values()], may_guard=True)
        main, *copies = [await self._scratch.put(_c_string(each)) for each in build.texts()]
        await self._calls.set_argument(1, main)
        if copies:
            moved = dict(zip(texts, copies, strict=True))
            table = await self._put_pointers([moved.get(at, at) for at in pointers])
            await self._calls.set_argument(4, table)
        return build

    async def _would_reach_users_cache(self) -> bool:
        if not (libraries := self._users_caches()):
            return False
        callers = await self._gdb.frames(1, _CALLERS)
        files = "".join(each.library for each in callers)
        files += await self._gdb.describe_addresses([each.address for each in callers])
        library = next((each for each in libraries if CALLER_SIGNS[each] in files), None)
        if library:
            self._warn(
                f"{library}'s kernels are left as they are, since a debug build would end up in "
                "your own kernel cache. To stop in them, start the program with "
                f"{'='.join(CACHES_OFF[library])}, or let dap-cuda launch it."
            )
        return library is not None

    async def _on_created(
        self, address: int, plan: Build | Trial | None, recipe: Recipe | None, stop: Stop
    ) -> None:
        (handle,) = await self._calls.pointers_at(address, 1)
        self._recipes.note_created(handle, recipe)
        if plan:
            self._planned[handle] = plan
        else:
            self._planned.pop(handle, None)

    async def _on_compile(self, stop: Stop) -> None:
        handle, count, array = await self._calls.arguments(3)
        plan = self._planned.get(handle)
        is_read = isinstance(plan, Build) or handle in self._recipes.open
        pointers = await self._calls.pointers_at(array, count) if is_read else []
        given = [await self._calls.text_at(at) for at in pointers if at]
        self._recipes.note_options(handle, given)
        if isinstance(plan, Trial):
            await self._on_return(stop, partial(self._on_tried, plan))
        elif plan:
            if plan.guards:
                call = await self._calls.current(3)
                await self._on_return(stop, partial(self._on_guarded, plan, call))
            self._builds.note_options(plan, given)
            given += plan.form_options
            options = [
                await self._scratch.put(_c_string(each)) for each in plan.nvrtc_options(given)
            ]
            await self._calls.set_argument(2, await self._put_pointers(options) if options else 0)
            await self._calls.set_argument(1, len(options))

    async def _on_guarded(self, build: Build, call: Call, stop: Stop) -> None:
        if await self._calls.status() == _NVRTC_ERROR_COMPILATION:
            self._planned[call.arguments[0]] = self._builds.after_failure(build)
            await self._calls.repeat(call)

    async def _on_tried(self, trial: Trial, stop: Stop) -> None:
        if await self._calls.status() == 0:
            self._past_trials.add(trial.name)

    async def _on_get_log(self, stop: Stop) -> None:
        _, address = await self._calls.arguments(2)
        if address:
            await self._on_return(stop, partial(self._on_got_log, address))

    async def _on_got_log(self, address: int, stop: Stop) -> None:
        self._on_log(await self._calls.text_at(address))

    async def _on_name(self, stop: Stop) -> None:
        await self._recipes.note_name(*await self._calls.arguments(2))

    async def _on_get_cubin(self, stop: Stop) -> None:
        handle, address = await self._calls.arguments(2)
        if address and handle in self._recipes.open:
            await self._on_return(stop, lambda _: self._recipes.note_cubin(handle, address))

    async def _on_get_ptx(self, stop: Stop) -> None:
        handle, address = await self._calls.arguments(2)
        if address and self._builds.has_debug_build:
            await self._on_return(stop, partial(self._on_got_ptx, handle, address))

    async def _on_got_ptx(self, handle: int, address: int, stop: Stop) -> None:
        ptx = "" if await self._calls.status() else await self._calls.text_at(address)
        if (
            any(name in ptx for name in self._builds.built_with)
            and (new := limited_ptx(ptx)) != ptx
        ):
            await self._gdb.write_host_memory(address, _c_string(ptx := new))
        self._recipes.note_result(handle, _c_string(ptx)[:-1])

    async def _on_question(self, stop: Stop) -> None:
        address, length = await self._calls.arguments(2)
        question = await self._calls.text_at(address) if address and not length else ""
        if answer := await self.agent.answer(question):
            await self._gdb.write_host_memory(address, answer)

    async def _put_pointers(self, pointers: list[int]) -> int:
        return await self._scratch.put(struct.pack(f"<{len(pointers)}Q", *pointers))


def _c_string(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape") + b"\0"

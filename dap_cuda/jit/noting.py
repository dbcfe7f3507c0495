"""Makes a recipe of the calls by which NVRTC compiles one of the user's texts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from dap_cuda.agent import checks_format
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.calls import Calls
from dap_cuda.jit.includes import headers_digest
from dap_cuda.jit.recipes import Recipe, save_recipe
from dap_cuda.jit.registers import is_relocatable


@dataclass
class RecipeNotes:
    """Every coroutine needs the calling thread selected."""

    gdb: Gdb
    calls: Calls
    builds: Builds
    cwd: Callable[[], str]
    # By nvrtcProgram handle.
    open: dict[int, Recipe] = field(default_factory=dict)

    async def begin(
        self, text: str, name: int, count: int, headers: int, names: int
    ) -> Recipe | None:
        """With the rest of nvrtcCreateProgram's arguments, as the program gave them."""
        if (original := self.builds.debug_text_behind(text)) is None:
            return None
        texts = [await self._text(at) for at in await self.calls.pointers_at(headers, count)]
        named = [await self._text(at) for at in (name, *await self.calls.pointers_at(names, count))]
        return Recipe((original, *texts), (named[0] or "default_program", *named[1:]))

    def note_created(self, handle: int, recipe: Recipe | None) -> None:
        self.open.pop(handle, None)
        self.open |= {handle: recipe} if recipe else {}

    async def note_name(self, handle: int, address: int) -> None:
        if recipe := self.open.get(handle):
            names = *recipe.name_expressions, await self._text(address)
            self.open[handle] = replace(recipe, name_expressions=names)

    def note_options(self, handle: int, options: list[str]) -> None:
        # What such code is linked with is not known.
        if (recipe := self.open.pop(handle, None)) and not is_relocatable(options):
            digest = headers_digest("\n".join(recipe.texts), options, cwd := self.cwd())
            self.open[handle] = replace(
                recipe, options=tuple(options), cwd=cwd, headers_digest=digest
            )

    async def note_cubin(self, handle: int, address: int) -> None:
        head = await self.gdb.read_host_memory(address, checks_format.ELF_HEADER_BYTES)
        if head.startswith(b"\x7fELF") and not await self.calls.status():
            size = checks_format.cubin_size(head)
            self.note_result(handle, await self.gdb.read_host_memory(address, size))

    def note_result(self, handle: int, image: bytes) -> None:
        if image and (recipe := self.open.get(handle)):
            save_recipe(image, recipe)

    async def _text(self, address: int) -> str:
        return await self.calls.text_at(address) if address else ""

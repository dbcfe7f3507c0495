"""Saves a launch whose inputs the shim has kept."""

import asyncio
import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dap_cuda.agent import checks_format
from dap_cuda.captures import code, format, options
from dap_cuda.captures.format import Capture, Compile
from dap_cuda.captures.writing import write_capture
from dap_cuda.cuda.programs import Programs
from dap_cuda.debuginfo.places import Places
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.assembling import Assembler, NoPtx
from dap_cuda.jit.kernels import Kernels
from dap_cuda.launches import captured_sources
from dap_cuda.launches.captured_arrays import Inputs, NotWhole
from dap_cuda.launches.keeping import Keeping
from dap_cuda.launches.shim import Kernel, Launch, Shim
from dap_cuda.launches.swapping import Swaps
from dap_cuda.launches.variables import variables_in
from dap_cuda.linux import system
from dap_cuda.sources.naming import NAME
from dap_cuda.sources.parameters import parameters_of
from dap_cuda.targets.base import Target

# A `CUlaunchAttribute`: its id, and the start of its value. The others change only the scheduling.
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_COOPERATIVE, _CLUSTER = 2, 4


@dataclass(frozen=True)
class _Code:
    # What a replay loads, and the machine code that the driver makes of that.
    image: bytes
    cubin: bytes
    ptx: bytes


@dataclass
class Capturing:
    gdb: Gdb
    target: Target
    shim: Shim
    swaps: Swaps
    keeping: Keeping
    kernels: Kernels
    programs: Programs
    places: Places
    paths: SourcePaths
    # The agent's.
    folder: Path

    async def prepare(self, kernel: Kernel) -> None:
        """Has the module's variables kept with its next launches."""
        await self.swaps.meet(kernel.module)
        if kernel.module.image or kernel.module.build:
            return
        try:
            cubin = (await asyncio.to_thread(self._code_of, kernel)).cubin
        except (NotWhole, UserError):
            # `save` says so.
            return
        if names := await asyncio.to_thread(variables_in, cubin):
            await self.shim.name_variables(kernel.module, [f"V{each}" for each in names])

    async def save(self, launch: Launch | None, place: Path) -> tuple[Path, str]:
        """Gives the folder, and sentences about it."""
        if launch is None or launch.refusal:
            why = self.keeping.why_not_kept(launch)
            raise UserError(f"This launch cannot be captured. Its inputs were not kept, as {why}.")
        try:
            folder, capture = await self._save(launch, place)
        except NotWhole as error:
            raise UserError(f"{launch.kernel.name} cannot be captured, as {error}.") from None
        count, size = len(capture.arrays), sum(each.bytes for each in capture.arrays)
        sources = ", ".join(map(os.path.basename, capture.sources)) or "no source file"
        return folder, (
            f"Launch {launch.number} of {capture.name} is captured in {folder}, with {sources} and "
            f"{count} array{'s' * (count != 1)} ({size:,} bytes). `dap-cuda replay` runs it."
        )

    async def _save(self, launch: Launch, place: Path) -> tuple[Path, Capture]:
        kernel, module = launch.kernel, launch.kernel.module
        await self.swaps.meet(module)
        built = await asyncio.to_thread(self._code_of, kernel)
        if why := await asyncio.to_thread(
            code.obstacle_in, built.cubin, kernel.symbol, self._tools
        ):
            raise NotWhole(why)
        named = dict.fromkeys(NAME.findall(built.cubin.decode("latin-1")))
        texts = [each.text for each in map(self.places.program_at, named) if each]
        compile = self._compile_of(kernel)
        names = await asyncio.to_thread(self._files_of, kernel, built.cubin, compile)
        sources = await captured_sources.files_behind(
            self.kernels, self.paths, compile.texts if compile else texts, names
        )
        written = [*texts, *(each.text for each in sources.values())]
        inputs = await self._inputs_of(launch, built.cubin, written)
        arrays = await asyncio.to_thread(inputs.arrays)
        attributes = self._attributes_of(launch)
        capture = Capture(
            name=kernel.name,
            symbol=kernel.symbol,
            launch=launch.number,
            architecture=module.device,
            grid=_shape(launch.grid),
            block=_shape(launch.block),
            shared_bytes=launch.shared_bytes,
            is_cooperative=launch.is_cooperative or bool(attributes.get(_COOPERATIVE, [0])[0]),
            cluster=attributes.get(_CLUSTER),
            arguments=inputs.arguments(),
            arrays=list(arrays.values()),
            sources=list(sources),
            texts=texts,
            compile=compile,
            aliases=captured_sources.aliases_among(self.kernels, names),
        )
        files: dict[str, Iterable[bytes]] = {format.CODE: [built.image]}
        files |= {format.PTX: [built.ptx]} if built.ptx else {}
        files |= {format.array_file(n): inputs.content_of(e) for n, e in enumerate(arrays)}
        for number, file in enumerate(sources.values()):
            files[format.original_file(number)] = [file.text.encode(errors="surrogateescape")]
        copies = {path: captured_sources.content_of(self.kernels, e) for path, e in sources.items()}
        writing = partial(write_capture, place, capture, files, copies, self.target.is_worker)
        return await asyncio.to_thread(writing), capture

    async def _inputs_of(self, launch: Launch, cubin: bytes, texts: list[str]) -> Inputs:
        kernel, kept = launch.kernel, await self.shim.kept(launch)
        variables = await asyncio.to_thread(variables_in, cubin)
        missing = sorted(variables.keys() - {each.variable for each in kept})
        if missing and not kernel.module.image:
            await self.prepare(kernel)
            raise NotWhole(
                f"its variable {missing[0]} was not kept. It will be from the next launch on, and "
                "`dap-cuda run --capture` keeps it from the first"
            )
        declared = next(filter(None, (parameters_of(each, kernel.name) for each in texts)), None)
        return Inputs(self._read, kept, await self.shim.parameters(launch), declared, variables)

    def _code_of(self, kernel: Kernel) -> _Code:
        module, assembler = kernel.module, Assembler(self.folder, self._tools)
        if compiled := self.swaps.compiled_of(module):
            ptx = compiled.ptx.encode(errors="surrogateescape")
            return _Code(compiled.cubin, compiled.cubin, ptx)
        if module.image.startswith(code.ELF):
            folders = checks_format.PTX_FOLDER, checks_format.LATER_PTX_FOLDER
            paths = (self.folder / each / checks_format.ptx_name(module.image) for each in folders)
            ptx = next(filter(None, (system.read_file(str(each)) for each in paths)), b"")
            return _Code(module.image, module.image, ptx)
        image = module.image or code.fat_binary_at(self._read, module.origin)
        if not image:
            raise NotWhole("its code is no longer in the program's memory, or came from a file")
        try:
            if module.image:
                text, cubin = image.decode(errors="surrogateescape"), b""
            elif not (cubin := code.cubin_in(image, kernel.symbol, module.device, self._tools)):
                text = assembler.ptx_at(self._read, module.origin, module.device)
            return _Code(image, cubin or assembler.cubin_of(text, module.device), b"")
        except NoPtx as error:
            raise NotWhole(f"its module's kernels could not be read: {error}") from None

    def _compile_of(self, kernel: Kernel) -> Compile | None:
        if (recipe := self.swaps.recipe_of(kernel.module)) is None:
            return None
        compiled = self.swaps.compiled_of(kernel.module)
        texts = compiled.wanted.texts if compiled else recipe.texts
        kept, suffix = options.to_keep(recipe.options)
        # CuPy names a program after a file in the user's cache.
        names = [os.path.basename(recipe.names[0]), *recipe.names[1:]]
        return Compile([*texts], names, kept, [*recipe.name_expressions], recipe.cwd, suffix)

    def _files_of(self, kernel: Kernel, cubin: bytes, compile: Compile | None) -> list[str]:
        if compile:
            given = compile.texts, compile.options, compile.cwd
            return options.users_headers(*given, captured_sources.is_users)
        probed = (each for each in self.programs.builds if each.name == kernel.symbol)
        sites = (site.path for each in probed for site in each.layout.sites if site.path)
        return [*captured_sources.files_named_in(cubin), *dict.fromkeys(sites)]

    def _attributes_of(self, launch: Launch) -> dict[int, format.Shape]:
        address, count = launch.attributes
        data = self._read(address, count * _ATTRIBUTE.size) if count else b""
        return {kind: _shape(value) for kind, *value in _ATTRIBUTE.iter_unpack(data)}

    def _read(self, address: int, count: int) -> bytes:
        return system.read_memory(self.target.pid or 0, address, count)

    @property
    def _tools(self) -> str:
        return self.gdb.environment["PATH"]


def _shape(sizes: Iterable[int]) -> format.Shape:
    x, y, z = sizes
    return x, y, z

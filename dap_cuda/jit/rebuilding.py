"""Compiles a kernel string again, with the breakpoints and the edits as they are now.

The new build's text gets a name of its own. So the first build, which a CUDA graph may still
launch, keeps the breakpoints that fit it.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from dap_cuda import agent
from dap_cuda.agent.libraries.rebuilds.readable import IS_LISTED
from dap_cuda.agent.module_ids import with_module_id
from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import run_probe, script_command
from dap_cuda.jit.assembling import Assembler, NoPtx
from dap_cuda.jit.builds import Build, Builds
from dap_cuda.jit.edits import Edits
from dap_cuda.jit.includes import headers_digest
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.recipes import Recipe
from dap_cuda.jit.recorders import Recorder
from dap_cuda.linux.host_map import HostMap
from dap_cuda.ptx.reads import with_safe_reads
from dap_cuda.sources.naming import program_name, twin_of

_SECONDS = 300
_NVRTC = re.compile(r".*/libnvrtc(?:-[0-9a-f]{8})?(?:\.alt)?\.so[.\d]*")
_ARCHITECTURE = re.compile(r"\s*(?:-arch|--gpu-architecture)[= ]\s*(sm|compute)_(\d+)([af]?)\s*")
_SET_BY_US = re.compile(r"-DDAPCUDA|-Xcudafe=--debug_mode")


class CompileError(UserError):
    def __init__(self, log: str) -> None:
        super().__init__(next(iter(re.findall(r".*error.*", log)), log))
        self.log = log


class UnsafeReads(CompileError):
    pass


@dataclass(frozen=True)
class Wanted:
    recipe: Recipe
    # With the edits.
    texts: tuple[str, ...]
    # What `Builds.additions` gives for each.
    additions: tuple[frozenset[str], ...]
    headers_digest: str

    @property
    def key(self) -> str:
        said = self.texts, [*map(sorted, self.additions)], self.headers_digest
        return hashlib.sha256(ascii(said).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Compiled:
    wanted: Wanted
    build: Build
    cubin: bytes
    ptx: str


@dataclass
class Rebuilder:
    kernels: Kernels
    builds: Builds
    edits: Edits
    host_map: Callable[[], HostMap | None]
    folder: Path
    assembler: Callable[[], Assembler]

    async def as_it_is(self, recipe: Recipe) -> Wanted:
        texts = tuple([await self.edits.applied_to(each) for each in recipe.texts])
        additions = [self.builds.additions(await self.kernels.add(each)) for each in texts]
        digest = self.edits.headers.get(recipe, recipe.headers_digest)
        return Wanted(recipe, texts, tuple(additions), digest)

    async def wanted(self, recipe: Recipe, running: Compiled | None) -> Wanted | None:
        """None if the build that runs will do. That is the program's own, unless it is given."""
        wanted = await self.as_it_is(recipe)
        if running:
            texts, digest = running.wanted.texts, running.wanted.headers_digest
            present = running.wanted.additions
        else:
            texts, digest = recipe.texts, recipe.headers_digest
            present = tuple(self.builds.additions_in(program_name(each)) for each in texts)
        is_enough = all(map(self.builds.suffices, present, wanted.additions))
        is_same = (texts, digest) == (wanted.texts, wanted.headers_digest)
        return None if is_same and is_enough else wanted

    async def compile(self, wanted: Wanted, device: int, module_id: str) -> Compiled:
        """`module_id` is that of the first build's variables, which are copied by name."""
        recipe = wanted.recipe
        if digest_now(recipe, wanted.texts) != wanted.headers_digest:
            raise UserError("a header of its has changed. Restart Frame runs the new text.")
        options = [each for each in _for_gpu(recipe.options, device) if not _SET_BY_US.match(each)]
        is_own = [
            index == 0 or await self.builds.is_mapped(e) for index, e in enumerate(wanted.texts)
        ]
        pairs = list(zip(wanted.texts, is_own, strict=True))
        twins = [twin_of(text, wanted.key) for text, is_ours in pairs if is_ours]
        build = await self.builds.plan(twins, may_guard=True)
        self.builds.note_options(build, options)

        async def attempt(build: Build) -> Compiled:
            tagged = iter(build.texts())
            texts = [next(tagged) if is_ours else text for text, is_ours in pairs]
            given = build.nvrtc_options([*options, *build.form_options])
            made = await asyncio.to_thread(self._run, recipe, texts, given)
            made = await asyncio.to_thread(self._renamed, *made, device, module_id)
            return Compiled(wanted, build, *await asyncio.to_thread(self._safe, *made, device))

        compiled = await self._best(attempt, build, self.builds.recorders_of(build, options))
        for recorder in compiled.build.recorders:
            self.builds.note_recorder(recorder)
        return compiled

    async def _best(
        self,
        attempt: Callable[[Build], Awaitable[Compiled]],
        build: Build,
        recorders: list[Recorder],
    ) -> Compiled:
        """With all that compiles. A log does not always show which addition is at fault."""
        if recorders:
            with contextlib.suppress(CompileError):
                return await attempt(replace(build, recorders=tuple(recorders)))
        while True:
            try:
                best = await attempt(build)
                break
            except CompileError:
                if not build.may_fall_back:
                    raise
            build = self.builds.after_failure(build)
        for recorder in recorders:
            try:
                best = await attempt(replace(build, recorders=(*best.build.recorders, recorder)))
            except CompileError as error:
                self.builds.note_refused(recorder, _why_refused(recorder, error))
        return best

    def _renamed(self, cubin: bytes, ptx: str, device: int, module_id: str) -> tuple[bytes, str]:
        try:
            renamed = with_module_id(ptx, module_id)
            return cubin if renamed == ptx else self.assembler().cubin_of(renamed, device), renamed
        except NoPtx as error:
            raise UserError(f"its static variables cannot keep their names: {error}.") from None

    def _safe(self, cubin: bytes, ptx: str, device: int) -> tuple[bytes, str]:
        """With a test before each read of a logpoint's."""
        try:
            safe = with_safe_reads(ptx, IS_LISTED)
            return cubin if safe == ptx else self.assembler().cubin_of(safe, device), safe
        except (NoPtx, ValueError) as error:
            raise UnsafeReads(str(error)) from None

    def _run(self, recipe: Recipe, texts: list[str], options: list[str]) -> tuple[bytes, str]:
        files = (each.file for each in host_map.mappings) if (host_map := self.host_map()) else ()
        if (nvrtc := next(filter(_NVRTC.fullmatch, files), None)) is None:
            raise UserError("the program has no libnvrtc.so loaded.")
        job = {"nvrtc": nvrtc, "texts": texts, "names": recipe.names, "options": options}
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            job["name_expressions"] = recipe.name_expressions
            Path(folder, "job.json").write_text(json.dumps(job))
            command = script_command(Path(agent.__file__).with_name("nvrtc.py"), folder)
            cwd = recipe.cwd if os.path.isdir(recipe.cwd) else folder
            said = run_probe(command, _SECONDS, cwd=cwd)
            if not Path(folder, "cubin").exists():
                raise CompileError("\n".join(filter(None, said)) or "NVRTC ended with no result.")
            ptx = Path(folder, "ptx").read_text(errors="surrogateescape").rstrip("\0")
            return Path(folder, "cubin").read_bytes(), ptx


def _why_refused(recorder: Recorder, error: CompileError) -> str:
    if isinstance(error, UnsafeReads):
        return f"Its reads of memory could not be made safe: {error}."
    said = re.sub(r"^.*?error[^:]*: *(?:static assertion failed with \"(.*)\")?", r"\1", str(error))
    # The log quotes the line, and each expression has one of its own.
    quoted = error.log.partition(str(error))[2].lstrip("\n").partition("\n")[0]
    named = (f"`{e}`" for e in recorder.logpoint.expressions if f"_copy(({e})))" in quoted)
    hint = " It is evaluated before the line runs." * said.endswith("is undefined")
    return f"{next(named, 'It')} does not compile here: {said}.{hint}"


def digest_now(recipe: Recipe, texts: tuple[str, ...]) -> str:
    return headers_digest("\n".join(texts), list(recipe.options), recipe.cwd)


def _for_gpu(options: tuple[str, ...], device: int) -> list[str]:
    """So that NVRTC gives machine code, where the program took PTX."""
    joined = re.sub(r"(^|\0)(-arch|--gpu-architecture)\0", r"\1\2=", "\0".join(options))
    given = joined.split("\0") if options else []
    found = next(filter(None, map(_ARCHITECTURE.fullmatch, reversed(given))), None)
    target = found[2] + found[3] if found and (found[1] == "sm" or found[3]) else device
    return [*(each for each in given if not _ARCHITECTURE.fullmatch(each)), f"-arch=sm_{target}"]

"""Finds where a kernel starts for a rerun, and gives it the edits that have been saved."""

import os
from dataclasses import dataclass

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.breakpoints.table import RERUN, BreakpointSpec, BreakpointTable
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.errors import UserError
from dap_cuda.jit.edits import Edits
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.rebuilding import CompileError, digest_now
from dap_cuda.jit.recipes import Recipe
from dap_cuda.launches import variables
from dap_cuda.launches.history import Position, Visits
from dap_cuda.launches.python_edits import PythonEdits
from dap_cuda.launches.shim import Launch
from dap_cuda.launches.swapping import Swaps
from dap_cuda.linux import system
from dap_cuda.sources import neighbours
from dap_cuda.sources.device_code import device_functions, kernel_name
from dap_cuda.sources.naming import is_program_name, program_name

_MOST_FRAMES = 64


@dataclass
class Editing:
    selector: Selector
    kernels: Kernels
    places: Places
    edits: Edits
    swaps: Swaps
    visits: Visits
    table: BreakpointTable
    breakpoints: LogicalBreakpoints

    async def starts_as_built(
        self, launch: Launch, thread: GpuKey, condition: str
    ) -> list[BreakpointSpec]:
        """Breakpoints that stop one thread at the kernel's start. Each is surer than the last."""
        stack = await self.visits.stack_of(thread)
        return _starts(launch, stack[-1] if stack else None, condition)

    async def starts_of(
        self, launch: Launch, thread: GpuKey, condition: str
    ) -> list[BreakpointSpec]:
        """The same, in the text as it is saved now. If this raises, nothing has changed."""
        stack = await self.visits.stack_of(thread)
        if (recipe := self.swaps.recipe_of(launch.kernel.module)) and stack:
            return await self._with_edits(launch, recipe, stack[-1], condition)
        gdb, under = self.swaps.shim.gdb, self._paths_behind(await self._files_under(thread))
        python = PythonEdits(gdb, self.kernels, self.places, self.edits, self.breakpoints)
        kernel = await python.description_of(launch.kernel.name)
        own = set(kernel.paths if kernel else ())
        if paths := self.edits.unapplied(under - own):
            raise UserError(
                f"{os.path.basename(paths[0])} has changed, but this kernel cannot be compiled "
                "again while the program runs. Restart the program, or undo the edit."
            )
        if kernel and (paths := self.edits.unapplied(own)):
            path, line = await python.apply(kernel, paths)
            return [
                BreakpointSpec(path, line, condition=condition),
                *_starts(launch, None, condition),
            ]
        return _starts(launch, stack[-1] if stack else None, condition)

    async def require_variables(self, launch: Launch, thread: GpuKey) -> None:
        """A prebuilt module's are known only once it is on the GPU."""
        if launch.kernel.module.image or launch.is_swapped:
            return
        async with self.selector.at(thread) as gdb:
            _, path = await gdb.section_at((await gdb.selected_frame()).address) or ("", "")
        names = system.parse_file(variables.variables_in_file, path, "") if path else []
        kept = {each.variable for each in await self.swaps.shim.kept(launch)}
        if missing := sorted(set(names) - kept):
            await self.swaps.shim.name_variables(launch.kernel.module, [f"V{e}" for e in names])
            raise UserError(
                f"This launch cannot be run again, as the `__device__` variable {missing[0]} was "
                "not kept. It will be from the next launch on."
            )

    async def _with_edits(
        self, launch: Launch, recipe: Recipe, outermost: Position, condition: str
    ) -> list[BreakpointSpec]:
        before = [await self.edits.applied_to(each) for each in recipe.texts]
        paths = self.edits.unapplied(self._paths_behind(set(map(program_name, before))))
        digest = digest_now(recipe, tuple(before))
        if not paths and digest == self.edits.headers.get(recipe, recipe.headers_digest):
            return _starts(launch, outermost, condition)
        snapshots = self.kernels.index.snapshots
        old_texts = {each: snapshots.latest(each).text for each in paths}
        self.swaps.forget_failures(launch.kernel.module)
        try:
            async with self.edits.applying(paths):
                after = tuple([await self.edits.applied_to(each) for each in recipe.texts])
                self.edits.headers[recipe] = digest_now(recipe, after)
                text = dict(zip(map(program_name, before), after, strict=True)).get(outermost.path)
                starts = _starts(launch, _in_new_text(launch, outermost, text), condition)
                self.table.replace(RERUN, starts[:1])
                async with self.breakpoints.following_edits(old_texts):
                    await self._compile(launch)
        except UserError:
            self.table.replace(RERUN, [])
            raise
        return starts

    async def _compile(self, launch: Launch) -> None:
        try:
            await self.swaps.bring_up_to_date(launch.kernel)
        except CompileError as error:
            said = next(iter(self.places.say_errors(error.log)), str(error))
            raise UserError(f"The edited kernel does not compile. {said}") from None

    async def _files_under(self, thread: GpuKey) -> set[str]:
        """Those of its frames. An edited Python file has no `Position`."""
        if program := await self.visits.programs.of(thread):
            files = {program.build.layout.sites[each].path for each in program.stack}
        else:
            files = {each.file for each in await self.selector.frames(thread, _MOST_FRAMES)}
        copies = {each: self.kernels.copy_at(each) for each in files if not is_library_code(each)}
        return {copy.source.path if copy else each for each, copy in copies.items()}

    def _paths_behind(self, files: set[str]) -> set[str]:
        """The user's files that these of the debug information were made from."""
        programs = filter(None, map(self.places.program_at, files))
        strings = {file.path for each in programs for file in each.files_used()}
        own = (each for each in files if each and not is_program_name(os.path.basename(each)))
        return strings | {os.path.realpath(each) for each in own if os.path.isfile(each)}


def _in_new_text(launch: Launch, outermost: Position, text: str | None) -> Position | None:
    if text is None:
        return None
    bodies = (e for e in device_functions(text) if kernel_name(text, e) == launch.kernel.name)
    if (body := next(bodies, None)) is None:
        return None
    lines = (line for line in body if neighbours.statement_around(text, line, False))
    return Position(program_name(text), next(lines, body[0]), text, outermost.frame)


def _starts(launch: Launch, outermost: Position | None, condition: str) -> list[BreakpointSpec]:
    by_name = BreakpointSpec(function=launch.kernel.name, condition=condition)
    if outermost is None:
        return [by_name]
    line = neighbours.first_statement(
        outermost.text, outermost.line, outermost.path.endswith(".py")
    )
    return (
        [BreakpointSpec(outermost.path, line, condition=condition), by_name] if line else [by_name]
    )

"""Runs another build in a module's place, when breakpoints or an edit call for other code."""

import asyncio
import hashlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from dap_cuda.agent.module_ids import module_id
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.jit.edits import Edits
from dap_cuda.jit.rebuilding import Compiled, Rebuilder
from dap_cuda.jit.recipes import Recipe, load_recipe
from dap_cuda.launches import variables
from dap_cuda.launches.following import Hook, Orders
from dap_cuda.launches.instrumenting import Instrumenting
from dap_cuda.launches.placement import Placement
from dap_cuda.launches.shim import Kernel, Module, Shim
from dap_cuda.launches.shim_format import Kind, Order, Question, Reach
from dap_cuda.linux import system


@dataclass
class _Builds:
    """Of one module."""

    recipe: Recipe | None
    own: dict[str, variables.Variable]
    # The file of each, or "" for one that has failed, by what it was made for.
    files: dict[str, str] = field(default_factory=dict)
    # What the one that runs was compiled from, if not from the module's own text.
    compiled: Compiled | None = None
    made: dict[str, Compiled | None] = field(default_factory=dict)


@dataclass
class Swaps(Hook):
    shim: Shim
    placement: Placement
    rebuilder: Rebuilder
    edits: Edits
    instrumenter: Instrumenting
    editor: Editor
    folder: Path

    def __post_init__(self) -> None:
        self._modules: dict[Module, _Builds] = {}
        self._numbers = itertools.count(1)

    @property
    def reach(self) -> Reach:
        return Reach.COMPILED if self.edits.count or self.placement.on_gpu else Reach.NONE

    @property
    def state(self) -> object:
        return self.reach, self.edits.count

    def concerns(self, kernel: Kernel) -> bool:
        is_edited = self.edits.count and kernel.module.reach is Reach.COMPILED
        return bool(is_edited or self.placement.within(kernel))

    async def before(self, kernel: Kernel, number: int) -> Orders:
        try:
            await self.bring_up_to_date(kernel)
        except UserError as error:
            self.editor.warn_once(f"{kernel.name} could not be compiled again: {error}")
        # Its variables go there and back, which no other launch may come between.
        return Orders(Order.HOLD if kernel.module.build else Order.NONE)

    async def on_notice(self, question: Question, thread: ThreadKey) -> StopInfo | None:
        if question.kind == Kind.NOT_SWAPPED:
            name = (await self.shim.kernel_at(question.subject, question.device)).name
            why = f"the driver refused the new one with error {question.detail}"
            why = why if question.detail else "its `__device__` variables cannot be moved"
            self.editor.warn_once(f"{name} runs in its first build, as {why}.")
        return None

    def recipe_of(self, module: Module) -> Recipe | None:
        """How NVRTC has compiled it, if it has."""
        return self._modules[module].recipe if module in self._modules else None

    def compiled_of(self, module: Module) -> Compiled | None:
        return self._modules[module].compiled if module in self._modules else None

    async def bring_up_to_date(self, kernel: Kernel) -> None:
        """If it raises, the module stays as it was, and the same is not tried again."""
        module = kernel.module
        if not (module.build or self.instrumenter.is_watched(kernel) or self.concerns(kernel)):
            return
        builds = await self.meet(module)
        is_instrumented = await self.instrumenter.watches(kernel, builds.recipe is not None)
        recipe, running = builds.recipe, builds.compiled
        wanted = await self.rebuilder.wanted(recipe, running) if recipe else None
        if wanted is None and not is_instrumented:
            return
        wanted = wanted or (running.wanted if running else None)
        key = hashlib.sha256(ascii((wanted and wanted.key, is_instrumented)).encode()).hexdigest()
        if key not in builds.files:
            builds.files[key] = ""
            if recipe and not wanted:
                wanted = await self.rebuilder.as_it_is(recipe)
            like_own = module.device, module_id(" ".join(builds.own))
            compiled = await self.rebuilder.compile(wanted, *like_own) if wanted else None
            cubin = await self.instrumenter.cubin_of(module, compiled, is_instrumented)
            path = self.folder / f"build-{next(self._numbers)}.cubin"
            path.write_bytes(cubin)
            builds.files[key], builds.made[key] = str(path), compiled
        if (file := builds.files[key]) and file != module.build:
            other = await asyncio.to_thread(variables.variables_in, Path(file).read_bytes())
            own = builds.own if module.image else other
            if own:
                await self.shim.name_variables(module, variables.marked(own, other))
            await self.shim.swap(module, Path(file))
            builds.compiled = builds.made[key]

    def forget_failures(self, module: Module) -> None:
        if builds := self._modules.get(module):
            builds.files = {key: file for key, file in builds.files.items() if file}

    async def meet(self, module: Module) -> _Builds:
        """Tells the shim of its variables, which are among a launch's inputs."""
        if module not in self._modules:
            own = await asyncio.to_thread(variables.variables_in, module.image)
            if module.file and module.reach is Reach.PREBUILT:
                tools = self.shim.gdb.environment["PATH"]
                listed = system.parse_file(variables.lister(tools), module.file, "")
                own = dict.fromkeys(listed, variables.Variable(False, None))
            self._modules[module] = _Builds(load_recipe(module.image), own)
            if own:
                await self.shim.name_variables(module, variables.marked(own, {}))
        return self._modules[module]

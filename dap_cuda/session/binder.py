"""Keeps cuda-gdb's breakpoints in step with the user's, and knows which ones truly bound."""

import os
from dataclasses import dataclass, field

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.records import GdbBreakpoint, Location
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Breakpoint
from dap_cuda.session.breakpoints import BreakpointTable, UserBreakpoint, Wish
from dap_cuda.session.editor import Editor
from dap_cuda.session.source_paths import SourcePaths
from dap_cuda.sources.device_code import device_functions
from dap_cuda.targets.base import Target

# Until its kernel is loaded, a location's address is an offset, in the wrong function's scope.
_UNLOADED_BELOW = 1 << 32


@dataclass
class Site:
    """One of cuda-gdb's breakpoints. A kernel string has one for each time it was compiled."""

    binding: "Binding"
    file: str
    locations: tuple[Location, ...] = ()
    gpu_addresses: frozenset[int] = frozenset()


@dataclass
class Binding:
    """What has become of one of the user's breakpoints in this run."""

    user: UserBreakpoint
    device_function: range | None = None
    numbers: dict[tuple[str, int], int] = field(default_factory=dict)
    is_bound: bool = False
    line: int | None = None
    failure: str = ""
    hits: int = 0
    # Whether the adapter tests the condition. On the GPU, cuda-gdb would report only the first
    # thread that matches, and could not be interrupted; it is left those in loaded host code.
    tests_each_thread: bool = False

    @property
    def wish(self) -> Wish:
        return self.user.wish


class Binder:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        table: BreakpointTable,
        kernels: Kernels,
        paths: SourcePaths,
        editor: Editor,
        refusal: str,
    ) -> None:
        """A `refusal` is the reason why no breakpoint can be set in this run."""
        self._gdb = gdb
        self._target = target
        self._table = table
        self._kernels = kernels
        self._paths = paths
        self._editor = editor
        self._refusal = refusal
        self._programs_seen = 0
        self.bindings: dict[int, Binding] = {}
        self.sites: dict[int, Site] = {}

    async def sync(self) -> list[Binding]:
        """Needs the program stopped or not started. Returns the bindings that are new."""
        wanted = {each.id: each for each in self._table}
        for gone in [self.bindings.pop(id) for id in self.bindings.keys() - wanted.keys()]:
            for number in gone.numbers.values():
                del self.sites[number]
                await self._gdb.delete_breakpoint(number)
        new = [self._begin(user) for id, user in wanted.items() if id not in self.bindings]
        has_compiled = len(self._kernels.programs) > self._programs_seen
        self._programs_seen = len(self._kernels.programs)
        again = [each for each in self.bindings.values() if has_compiled and each.wish.in_python]
        self.bindings.update((each.user.id, each) for each in new)
        for binding in [*new, *again]:
            if not binding.failure:
                await self._insert(binding)
            self.publish(binding)
        return new

    def on_modified(self, reported: GdbBreakpoint) -> None:
        site = self.sites.get(reported.number)
        if site and site.locations != reported.locations:
            self._examine(site, reported.locations)
            self.publish(site.binding)

    def status(self, user: UserBreakpoint) -> Breakpoint:
        binding = self.bindings.get(user.id) or Binding(user)
        line = binding.line or user.wish.line
        shown_line = self._editor.line_out(line) if user.wish.path else None
        if binding.is_bound:
            return Breakpoint(user.id, True, shown_line)
        if binding.failure:
            return Breakpoint(user.id, False, shown_line, binding.failure, "failed")
        awaited = "this kernel is compiled" if user.wish.in_python else "its code is loaded"
        return Breakpoint(user.id, False, shown_line, f"Waiting until {awaited}.", "pending")

    def publish(self, binding: Binding) -> None:
        user, status = binding.user, self.status(binding.user)
        if user.shown not in (None, status):
            user.shown = status
            self._editor.event("breakpoint", {"reason": "changed", "breakpoint": status})

    def _begin(self, user: UserBreakpoint) -> Binding:
        wish = user.wish
        binding = Binding(user, failure=self._refusal or wish.mistake)
        if wish.in_python:
            binding.failure = binding.failure or self._python_failure(wish)
        elif wish.path:
            binding.device_function = _device_function_at(wish.path, wish.line)
        return binding

    def _python_failure(self, wish: Wish) -> str:
        file = self._kernels.project.read(os.path.realpath(wish.path))
        if file.problem:
            return f"Cannot read {wish.path}: {file.problem}."
        if any(literal.covers(wish.line) for literal in file.literals):
            return ""
        return (
            "This line is not in a plain string literal that holds a __global__ or __device__ "
            "function. Python code, f-strings and code fragments cannot take breakpoints."
        )

    async def _insert(self, binding: Binding) -> None:
        wish = binding.wish
        may_be_on_gpu = wish.in_python or wish.function or binding.device_function
        try:
            for file, line in await self._places(wish):
                if (file, line) in binding.numbers:
                    continue
                if wish.function:
                    made = await self._gdb.break_at_function(wish.function)
                else:
                    made = await self._gdb.break_at_line(file, line)
                binding.numbers[file, line] = made.number
                self.sites[made.number] = Site(binding, file)
                in_host_code = made.locations and not any(map(self._is_on_gpu, made.locations))
                if wish.condition and in_host_code and not may_be_on_gpu:
                    made = await self._gdb.set_condition(made.number, wish.condition)
                elif wish.condition:
                    binding.tests_each_thread = True
                self._examine(self.sites[made.number], made.locations)
        except GdbGone:
            raise
        except UserError as error:
            binding.failure = str(error)

    async def _places(self, wish: Wish) -> list[tuple[str, int]]:
        if wish.function:
            return [("", 0)]
        if wish.in_python:
            return self._kernels.lines_for(os.path.realpath(wish.path), wish.line)
        return [(name, wish.line) for name in await self._paths.built_names(self._gdb, wish.path)]

    def _examine(self, site: Site, locations: tuple[Location, ...]) -> None:
        """A binding stays bound when its code is unloaded, as it all is at exit."""
        binding = site.binding
        site.locations = locations
        site.gpu_addresses = frozenset(
            each.address for each in locations if self._is_on_gpu(each) and not each.bad_condition
        )
        rejected = False
        for location in locations:
            line = self._user_line(site, location)
            if line is None:
                continue
            if not location.bad_condition:
                binding.is_bound, binding.line, binding.failure = True, line or None, ""
                return
            is_unloaded = self._is_on_gpu(location) and location.address < _UNLOADED_BELOW
            rejected = rejected or not is_unloaded
        if rejected and not binding.failure:
            binding.is_bound = False
            binding.failure = (
                f"The condition `{binding.wish.condition}` is not valid at this place. Check its "
                "syntax (C++), and that its variables are in scope there."
            )
            self._editor.say(f"Breakpoint {binding.wish} is off. {binding.failure}")

    def _user_line(self, site: Site, location: Location) -> int | None:
        """The line to show for a location (0 for any), or None if it is not what was meant."""
        wish, function = site.binding.wish, site.binding.device_function
        if wish.function:
            return 0
        if wish.in_python:
            origins = self._kernels.programs[site.file].origins(location.line)
            real = os.path.realpath(wish.path)
            return next(
                (at for each, at in origins if each.path == real and each.covers(wish.line)), None
            )
        # With no device code loaded, a kernel's line binds to a host stub, or to whatever follows.
        if function and not self._is_on_gpu(location) and location.line not in function[1:-1]:
            return None
        return location.line or wish.line

    def _is_on_gpu(self, location: Location) -> bool:
        permissions = self._target.permissions_at(location.address)
        return permissions is not None and "x" not in permissions


def _device_function_at(path: str, line: int) -> range | None:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return next((each for each in device_functions(file.read()) if line in each), None)
    except (OSError, ValueError):
        return None

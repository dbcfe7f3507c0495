"""Keeps cuda-gdb's breakpoints in step with the user's, and knows which ones truly bound."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from dap_cuda.breakpoints.addresses import AddressBreakpoints
from dap_cuda.breakpoints.no_gpu import why_no_gpu
from dap_cuda.breakpoints.resolver import Aim, Spot, Spots
from dap_cuda.breakpoints.table import BreakpointTable, UserBreakpoint, Wish
from dap_cuda.debuginfo.advice import COMPILED_BEFORE
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import follows_pointers
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.records import GdbBreakpoint, Location
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Breakpoint
from dap_cuda.sources.built_from import Fit
from dap_cuda.sources.sides import Side
from dap_cuda.targets.base import Target

# Until its kernel is loaded, a location's address is an offset, in the wrong function's scope.
_UNLOADED_BELOW = 1 << 32
_MAY_CAST = re.compile(r"\)\s*[\w(*&]|_cast\s*<|\?")


@dataclass
class Site:
    """One of cuda-gdb's breakpoints. A kernel string has one for each time it was compiled."""

    binding: "Binding"
    spot: Spot
    locations: tuple[Location, ...] = ()
    # False while cuda-gdb has it somewhere that the user did not mean.
    is_meant: bool = False
    gpu_addresses: frozenset[int] = frozenset()


@dataclass(eq=False)
class Binding:
    """What has become of one of the user's breakpoints in this run."""

    user: UserBreakpoint
    aim: Aim
    numbers: dict[Spot, int] = field(default_factory=dict)
    is_bound: bool = False
    line: int | None = None
    failure: str = ""
    # What to know about one that is bound.
    caveat: str = ""
    is_stale: bool = False
    hits: int = 0
    has_stopped: bool = False
    # A kernel is known from its module, and is put on the GPU only when it is first needed.
    has_gpu_code: bool = False
    was_on_gpu: bool = False
    # Whether the adapter tests the condition. On the GPU, cuda-gdb would report only the first
    # thread that matches, and could not be interrupted; it is left those in loaded host code.
    tests_each_thread: bool = False

    @property
    def wish(self) -> Wish:
        return self.user.wish

    @property
    def is_in_kernel(self) -> bool:
        aim = self.aim
        is_string = aim.side is Side.NATIVE and aim.literals and not aim.is_native
        is_jit = is_string or aim.python_function or self.wish.in_compiled_text
        return bool(is_jit or any(spot.device_function for spot in self.numbers))


class Binder:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        table: BreakpointTable,
        kernels: Kernels,
        spots: Spots,
        addresses: AddressBreakpoints,
        editor: Editor,
        refusal: str,
    ) -> None:
        """A `refusal` is the reason why no breakpoint can be set in this run."""
        self._gdb = gdb
        self._target = target
        self._table = table
        self._kernels = kernels
        self._spots = spots
        self.addresses = addresses
        addresses.on_expired = lambda number: self.drop_expired({number}, frozenset())
        self._editor = editor
        self._refusal = refusal
        self.why_no_gpu = why_no_gpu(target)
        self._changes_seen = 0
        self._new: list[Binding] = []
        self._unwanted: list[int] = []
        self.bindings: dict[int, Binding] = {}
        self.sites: dict[int, Site] = {}

    @property
    def has_gpu_sites(self) -> bool:
        return any(site.gpu_addresses for site in self.sites.values())

    async def plan(self) -> bool:
        """Takes in the user's changes, at any time. Returns whether `sync` has work to do."""
        wanted = {each.id: each for each in self._table}
        for id in self.bindings.keys() - wanted.keys():
            self._unwanted += self.bindings.pop(id).numbers.values()
        self._new = [each for each in self._new if each.user.id in wanted]
        for id, user in wanted.items():
            if id not in self.bindings:
                self.bindings[id] = await self._begin(user)
                self._new.append(self.bindings[id])
        has_native = any(each.aim.side is not Side.PYTHON for each in self._new)
        return bool(has_native or self._unwanted or self._kernels.changes > self._changes_seen)

    async def sync(self) -> list[Binding]:
        """Needs the program stopped or not started. Returns the bindings that are new."""
        await self.plan()
        for binding in self.bindings.values():
            if binding.is_stale:
                self._unwanted += binding.numbers.values()
                binding.numbers = {}
        while self._unwanted:
            del self.sites[number := self._unwanted.pop()]
            await self._gdb.delete_breakpoint(number)
        new, self._new = self._new, []
        has_compiled = self._kernels.changes > self._changes_seen
        self._changes_seen = self._kernels.changes
        for binding in list(self.bindings.values()) if has_compiled else new:
            if not binding.failure and binding.aim.side is not Side.PYTHON:
                await self._insert(binding, is_new=binding in new)
            self.publish(binding)
        await self.addresses.look()
        return new

    def python_breakpoints_in(self, files: Collection[str] | None = None) -> list[Binding]:
        """One on a function's name may be in any file."""

        def is_in(aim: Aim) -> bool:
            if aim.wish.function:
                return aim.side is not Side.NATIVE
            is_python = aim.side in (Side.PYTHON, Side.BOTH)
            return is_python and (files is None or os.path.realpath(aim.wish.path) in files)

        return [each for each in self.bindings.values() if is_in(each.aim)]

    def on_modified(self, reported: GdbBreakpoint) -> None:
        site = self.sites.get(reported.number)
        if site and site.locations != reported.locations:
            self._examine(site, reported.locations)
            self.publish(site.binding)

    async def drop_expired(self, numbers: set[int], deleted: frozenset[int]) -> set[int]:
        """Removes the data breakpoints on locals that are gone, and returns the other numbers."""
        for number in sorted((numbers | deleted) & self.sites.keys()):
            if number in deleted or await self.addresses.has_expired(number):
                numbers, binding = numbers - {number}, self.sites.pop(number).binding
                await self._gdb.delete_breakpoint(number)
                binding.numbers, binding.is_bound = {}, False
                binding.failure = "The function that it belongs to has returned."
                self._editor.say(f"The breakpoint {binding.wish} is off. {binding.failure}")
                self.publish(binding)
        return numbers

    def check_build(self, binding: Binding, spot: Spot) -> bool:
        """Returns whether the build is stale, so that the line would be another statement's."""
        verdict = self._spots.judge(binding.aim, spot)
        if verdict is None or verdict.fit is Fit.SAME:
            return False
        self._editor.warn_once(str(verdict))
        if verdict.fit is Fit.LIKELY:
            binding.caveat = str(verdict)
            return False
        binding.is_bound, binding.line, binding.failure = False, None, str(verdict)
        binding.is_stale = True
        return True

    def status(self, user: UserBreakpoint) -> Breakpoint:
        binding = self.bindings.get(user.id) or Binding(user, Aim(user.wish))
        line = binding.line or user.wish.line
        shown_line = self._editor.line_out(line) if user.wish.path else None
        if binding.is_bound:
            address = None if user.wish.address is None else f"{user.wish.address:#x}"
            message = binding.caveat or None
            return Breakpoint(user.id, True, shown_line, message, instruction_reference=address)
        if binding.failure:
            return Breakpoint(user.id, False, shown_line, binding.failure, "failed")
        if binding.is_in_kernel and self.why_no_gpu:
            return Breakpoint(user.id, False, shown_line, self.why_no_gpu, "pending")
        is_jit = user.wish.in_python or user.wish.in_compiled_text
        awaited = "this kernel is compiled" if is_jit else "its code is loaded"
        if binding.aim.side is Side.PYTHON:
            awaited = "Python runs"
        message = f"Waiting until {awaited}.{self.doubt_about(binding)}"
        return Breakpoint(user.id, False, shown_line, message, "pending")

    def doubt_about(self, binding: Binding) -> str:
        """With no GPU, a sentence to add for one that may or may not be a kernel's."""
        is_named = binding.wish.function and binding.aim.side is not Side.PYTHON
        may_be = is_named or any(spot.is_shared for spot in binding.numbers)
        return f" If it is in GPU code: {self.why_no_gpu}" if may_be and self.why_no_gpu else ""

    def publish(self, binding: Binding) -> None:
        user, status = binding.user, self.status(binding.user)
        if user.shown not in (None, status):
            user.shown = status
            self._editor.event("breakpoint", {"reason": "changed", "breakpoint": status})

    async def _begin(self, user: UserBreakpoint) -> Binding:
        failure = self._refusal or user.wish.mistake
        aim = Aim(user.wish, failure=failure) if failure else await self._spots.aim(user.wish)
        return Binding(user, aim, failure=aim.failure)

    async def _insert(self, binding: Binding, is_new: bool) -> None:
        wish = binding.wish
        has_missed_compiles = not (self._target.is_at_start or self._target.is_worker)
        if has_missed_compiles and binding.aim.literals and not binding.aim.is_native:
            self._editor.warn_once(COMPILED_BEFORE)
        if self._spots.is_lost_somewhere(binding.aim):
            self._editor.warn_once(
                f"Breakpoint {wish} is on a placeholder whose text cannot always be told from its "
                "neighbours', so it may not stop. Set it where that text is written."
            )
        try:
            native = await self._spots.native(binding.aim) if is_new else []
            compiled = self._spots.compiled(binding.aim)
            # A build without the guard has come, so the statement takes the marker's place.
            for spot in [each for each in binding.numbers if each.is_marker]:
                if spot not in compiled:
                    del self.sites[number := binding.numbers.pop(spot)]
                    await self._gdb.delete_breakpoint(number)
            for spot in [*native, *compiled]:
                if spot in binding.numbers:
                    continue
                if wish.is_on_address:
                    made = await self.addresses.insert(wish)
                    binding.is_bound = True
                elif wish.function:
                    made = await self._gdb.break_at_function(wish.function)
                else:
                    made = await self._gdb.break_at_line(spot.file, spot.line)
                binding.numbers[spot] = made.number
                self.sites[made.number] = Site(binding, spot)
                if wish.condition and self._is_for_host_alone(wish, spot, made.locations):
                    made = await self._gdb.set_condition(made.number, wish.condition)
                elif wish.condition:
                    binding.tests_each_thread = True
                self._examine(self.sites[made.number], made.locations)
        except GdbGone:
            raise
        except UserError as error:
            binding.failure = str(error)

    def _is_for_host_alone(self, wish: Wish, spot: Spot, locations: tuple[Location, ...]) -> bool:
        """Whether cuda-gdb can be left to test the condition, which spares a stop at each hit."""
        if wish.in_python or wish.function or spot.device_function:
            return False
        # cuda-gdb would take the bytes of a class for the type that it is cast to.
        if _MAY_CAST.search(wish.condition):
            return False
        # In a condition of its own, cuda-gdb would read the GPU's memory as zeros.
        if self._target.may_have_gpu and (spot.is_shared or follows_pointers(wish.condition)):
            return False
        return bool(locations) and not any(map(self._is_on_gpu, locations))

    def _examine(self, site: Site, locations: tuple[Location, ...]) -> None:
        """A binding stays bound when its code is unloaded, as it all is at exit."""
        binding = site.binding
        site.locations, site.is_meant = locations, bool(binding.wish.access)
        if binding.is_stale or self.check_build(binding, site.spot):
            site.gpu_addresses = frozenset()
            return
        site.gpu_addresses = frozenset(
            each.address for each in locations if self._is_on_gpu(each) and not each.bad_condition
        )
        binding.was_on_gpu |= any(each >= _UNLOADED_BELOW for each in site.gpu_addresses)
        rejected = False
        for location in locations:
            line = self._spots.landing(binding.aim, site.spot, location, self._is_on_gpu(location))
            if line is None:
                continue
            if not location.bad_condition:
                site.is_meant = True
                binding.has_gpu_code |= bool(site.gpu_addresses)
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

    def _is_on_gpu(self, location: Location) -> bool:
        permissions = self._target.permissions_at(location.address)
        return permissions is not None and "x" not in permissions

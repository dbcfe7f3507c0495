"""Keeps cuda-gdb's breakpoints in step with the user's, and knows which ones truly bound."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field, replace

from dap_cuda.breakpoints.addresses import AddressBreakpoints
from dap_cuda.breakpoints.launch_conditions import mentions_launch
from dap_cuda.breakpoints.no_gpu import TRITONS_INTERPRETER, why_no_gpu
from dap_cuda.breakpoints.resolver import LocationSpec, Resolver, SourceContext, edited
from dap_cuda.breakpoints.table import TEMPORARY, BreakpointSpec, BreakpointTable, UserBreakpoint
from dap_cuda.debuginfo.advice import COMPILED_BEFORE
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.breakpoints import (
    at_function,
    at_line,
)
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.conditions import needs_adapter
from dap_cuda.gdb.expressions import follows_pointers, truth_of
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.records import GdbBreakpoint, Location
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Breakpoint
from dap_cuda.sources.built_from import Fit
from dap_cuda.sources.paths import is_other_language
from dap_cuda.sources.revising import same_lines
from dap_cuda.sources.sides import Side
from dap_cuda.targets.base import Target

# Until its kernel is loaded, a location's address is an offset, in the wrong function's scope.
_UNLOADED_BELOW = 1 << 32
_MAY_CAST = re.compile(r"\)\s*[\w(*&]|_cast\s*<|\?")


@dataclass
class PhysicalBreakpoint:
    """One of cuda-gdb's breakpoints. A kernel string has one for each time it was compiled."""

    logical: "LogicalBreakpoint"
    locspec: LocationSpec
    locations: tuple[Location, ...] = ()
    # False while cuda-gdb has it somewhere that the user did not mean.
    is_meant: bool = False
    gpu_addresses: frozenset[int] = frozenset()
    # If cuda-gdb is to test the condition: its form for each address that has been hit, or "".
    conditions: dict[int, str] | None = None


@dataclass(eq=False)
class LogicalBreakpoint:
    """What has become of one of the user's breakpoints in this run."""

    user: UserBreakpoint
    context: SourceContext
    numbers: dict[LocationSpec, int] = field(default_factory=dict)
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
    # In a probed Triton kernel, its statement's. The optimised build can have it on another.
    probed_line: int = 0
    # Whatever has it off for now.
    suspended_by: set[object] = field(default_factory=set)

    @property
    def spec(self) -> BreakpointSpec:
        return self.user.spec

    @property
    def is_in_kernel(self) -> bool:
        context = self.context
        is_string = context.side is Side.NATIVE and context.literals and not context.is_native
        is_jit = is_string or context.python_function or self.spec.in_compiled_text
        return bool(is_jit or any(locspec.device_function for locspec in self.numbers))


def condition_for_gdb(condition: str, rewritten: dict[int, str]) -> str:
    """It holds at any other address. There, cuda-gdb only checks that the user's is valid."""
    known = (f"$pc == {at:#x} ? ({truth_of(text)}) : " for at, text in rewritten.items() if text)
    return f"{''.join(known)}1 || ({condition})"


class LogicalBreakpoints:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        table: BreakpointTable,
        kernels: Kernels,
        resolver: Resolver,
        addresses: AddressBreakpoints,
        editor: Editor,
        refusal: str,
    ) -> None:
        """A `refusal` is the reason why no breakpoint can be set in this run."""
        self._gdb = gdb
        self._target = target
        self._table = table
        self._kernels = kernels
        self._resolver = resolver
        self.addresses = addresses
        addresses.on_expired = lambda number: self.drop_expired({number}, frozenset())
        self._editor = editor
        self._refusal = refusal
        self.why_no_gpu = why_no_gpu(target)
        self._changes_seen = 0
        self._temporary: UserBreakpoint | None = None
        table.replace(TEMPORARY, [])
        self._new: list[LogicalBreakpoint] = []
        self._unwanted: list[int] = []
        self.by_id: dict[int, LogicalBreakpoint] = {}
        self.physicals: dict[int, PhysicalBreakpoint] = {}

    @property
    def has_gpu_locations(self) -> bool:
        return any(physical.gpu_addresses for physical in self.physicals.values())

    def at_gpu_address(self, address: int | None) -> dict[int, LogicalBreakpoint]:
        """By cuda-gdb's number."""
        here = (each for each in self.physicals.items() if address in each[1].gpu_addresses)
        return {n: each.logical for n, each in here if not each.logical.suspended_by}

    async def take_changes(self) -> bool:
        """Takes in the user's changes, at any time. Returns whether `sync` has work to do."""
        wanted = {each.id: each for each in self._table}
        for id in self.by_id.keys() - wanted.keys():
            self._unwanted += self.by_id.pop(id).numbers.values()
        self._new = [each for each in self._new if each.user.id in wanted]
        for id, user in wanted.items():
            if id not in self.by_id:
                self.by_id[id] = await self._begin(user)
                self._new.append(self.by_id[id])
        has_native = any(each.context.side is not Side.PYTHON for each in self._new)
        return bool(has_native or self._unwanted or self._kernels.changes > self._changes_seen)

    async def sync(self) -> list[LogicalBreakpoint]:
        """Needs the program stopped or not started. Returns those that are new."""
        await self.take_changes()
        for logical in self.by_id.values():
            if logical.is_stale:
                self._unwanted += logical.numbers.values()
                logical.numbers = {}
        while self._unwanted:
            del self.physicals[number := self._unwanted.pop()]
            await self._gdb.breakpoints.delete(number)
        new, self._new = self._new, []
        has_compiled = self._kernels.changes > self._changes_seen
        self._changes_seen = self._kernels.changes
        for logical in list(self.by_id.values()) if has_compiled else new:
            if context := self._resolver.as_kernel_line(logical.context):
                logical.context, logical.failure = context, ""
            if not logical.failure and logical.context.side is not Side.PYTHON:
                await self._insert(logical, is_new=logical in new or bool(context))
            self.publish(logical)
        await self.addresses.look()
        return new

    def add_temporary(self, spec: BreakpointSpec) -> None:
        """The editor does not know it. It replaces the last one, and ends at its first stop."""
        (self._temporary,) = self._table.replace(TEMPORARY, [spec])

    def drop_temporary(self, stopped: Collection[int]) -> None:
        if self._temporary and self._temporary.id in stopped:
            self._table.replace(TEMPORARY, [])

    async def sync_compiled(self) -> None:
        """Leaves the new ones for `sync` to return."""
        self._new = await self.sync()

    async def suspend(self, owner: object, logical: LogicalBreakpoint, is_off: bool) -> None:
        """It is on again only once every owner has it on."""
        was_off = bool(logical.suspended_by)
        (logical.suspended_by.add if is_off else logical.suspended_by.discard)(owner)
        if logical.suspended_by and not was_off:
            await self._gdb.breakpoints.disable(logical, logical.numbers.values())
        elif was_off and not logical.suspended_by:
            await self._gdb.breakpoints.enable(logical)

    @contextlib.asynccontextmanager
    async def following_edits(self, old_texts: dict[str, str]) -> AsyncIterator[None]:
        """For files that have just been revised, by path. Undoes itself if the body raises."""
        snapshots, before = self._kernels.index.snapshots, {}
        for path, text in old_texts.items():
            file = snapshots.latest(path)
            here = [e for e in self.by_id.values() if os.path.realpath(e.spec.path) == path]
            # An editor that has sent them again since the edit has moved them itself.
            is_moved = any(each.context.failure == edited(file) for each in here)
            moved = {} if is_moved else same_lines(text, file.text)
            for user in (each.user for each in here):
                before[user.id] = user.spec
                above = max((each for each in moved if each <= user.spec.line), default=0)
                user.spec = replace(user.spec, line=user.spec.line + moved.get(above, 0) - above)
        try:
            yield
        except BaseException:
            for id, spec in before.items():
                self.by_id[id].user.spec = spec
            raise
        for id in before:
            old = self.by_id.pop(id)
            self._unwanted += old.numbers.values()
            self.by_id[id] = await self._begin(old.user)
            self.by_id[id].hits = old.hits
            self._new.append(self.by_id[id])

    def python_breakpoints_in(
        self, files: Collection[str] | None = None
    ) -> list[LogicalBreakpoint]:
        """One on a function's name may be in any file."""

        def is_in(context: SourceContext) -> bool:
            if context.spec.function:
                return context.side is not Side.NATIVE
            is_python = context.side in (Side.PYTHON, Side.BOTH)
            return is_python and (files is None or os.path.realpath(context.spec.path) in files)

        return [each for each in self.by_id.values() if is_in(each.context)]

    def bind_to_probe(self, logical: LogicalBreakpoint, line: int) -> None:
        logical.is_bound = logical.has_gpu_code = logical.was_on_gpu = True
        logical.probed_line = line if logical.spec.path else 0
        self.publish(logical)

    def on_modified(self, reported: GdbBreakpoint) -> None:
        physical = self.physicals.get(reported.number)
        if physical and physical.locations != reported.locations:
            self._examine(physical, reported.locations)
            self.publish(physical.logical)

    async def drop_expired(self, numbers: set[int], deleted: frozenset[int]) -> set[int]:
        """Removes the data breakpoints on locals that are gone, and returns the other numbers."""
        for number in sorted((numbers | deleted) & self.physicals.keys()):
            if number in deleted or await self.addresses.has_expired(number):
                numbers, logical = numbers - {number}, self.physicals.pop(number).logical
                await self._gdb.breakpoints.delete(number)
                logical.numbers, logical.is_bound = {}, False
                logical.failure = "The function that it belongs to has returned."
                self._editor.say(f"The breakpoint {logical.spec} is off. {logical.failure}")
                self.publish(logical)
        return numbers

    def check_build(self, logical: LogicalBreakpoint, locspec: LocationSpec) -> bool:
        """Returns whether the build is stale, so that the line would be another statement's."""
        verdict = self._resolver.judge(logical.context, locspec)
        if verdict is None or verdict.fit is Fit.SAME:
            return False
        self._editor.warn_once(str(verdict))
        if verdict.fit is Fit.LIKELY:
            logical.caveat = str(verdict)
            return False
        logical.is_bound, logical.line, logical.failure = False, None, str(verdict)
        logical.is_stale = True
        return True

    def status(self, user: UserBreakpoint) -> Breakpoint:
        logical = self.by_id.get(user.id) or LogicalBreakpoint(user, SourceContext(user.spec))
        line = logical.probed_line or logical.line or user.spec.line
        shown_line = self._editor.line_out(line) if user.spec.path else None
        if logical.is_bound:
            address = None if user.spec.address is None else f"{user.spec.address:#x}"
            message = logical.caveat or None
            return Breakpoint(user.id, True, shown_line, message, instruction_reference=address)
        if logical.failure:
            return Breakpoint(user.id, False, shown_line, logical.failure, "failed")
        if logical.is_in_kernel and self.why_no_gpu:
            return Breakpoint(user.id, False, shown_line, self.why_no_gpu_for(logical), "pending")
        is_jit = user.spec.in_python or user.spec.in_compiled_text
        awaited = "this kernel is compiled" if is_jit else "its code is loaded"
        if logical.context.side is Side.PYTHON:
            awaited = "Python runs"
        if user.spec.access:
            awaited = "its kernel is launched"
        message = f"Waiting until {awaited}.{self.doubt_about(logical)}"
        return Breakpoint(user.id, False, shown_line, message, "pending")

    def why_no_gpu_for(self, logical: LogicalBreakpoint) -> str:
        file, function = logical.context.file, logical.context.python_function
        lines = (
            file.text.split("\n")[function.lines[0] - 1 : function.body]
            if file and function
            else []
        )
        return self.why_no_gpu + TRITONS_INTERPRETER * any("@triton." in each for each in lines)

    def doubt_about(self, logical: LogicalBreakpoint) -> str:
        """With no GPU, a sentence to add for one that may or may not be a kernel's."""
        is_named = logical.spec.function and logical.context.side is not Side.PYTHON
        may_be = is_named or any(locspec.is_shared for locspec in logical.numbers)
        return f" If it is in GPU code: {self.why_no_gpu}" if may_be and self.why_no_gpu else ""

    def publish(self, logical: LogicalBreakpoint) -> None:
        user, status = logical.user, self.status(logical.user)
        if user.shown not in (None, status):
            user.shown = status
            self._editor.event("breakpoint", {"reason": "changed", "breakpoint": status})

    async def _begin(self, user: UserBreakpoint) -> LogicalBreakpoint:
        failure = self._refusal or user.spec.mistake
        context = (
            SourceContext(user.spec, failure=failure)
            if failure
            else await self._resolver.context_of(user.spec)
        )
        return LogicalBreakpoint(user, context, failure=context.failure)

    async def _insert(self, logical: LogicalBreakpoint, is_new: bool) -> None:
        spec = logical.spec
        has_missed_compiles = not (self._target.is_at_start or self._target.is_worker)
        if has_missed_compiles and logical.context.literals and not logical.context.is_native:
            self._editor.warn_once(COMPILED_BEFORE)
        file = logical.context.file
        if problem := file and self._kernels.python_lines.get((file.path, spec.line)):
            logical.caveat = problem
            self._editor.warn_once(f"Breakpoint {spec}: {problem}")
        if self._resolver.is_lost_somewhere(logical.context):
            self._editor.warn_once(
                f"Breakpoint {spec} is on a placeholder whose text cannot always be told from its "
                "neighbours', so it may not stop. Set it where that text is written."
            )
        try:
            if self.addresses.on_gpu.claims(spec):
                logical.has_gpu_code = True
                return
            native = await self._resolver.native(logical.context) if is_new else []
            compiled = self._resolver.compiled(logical.context)
            # A build without the guard has come, so the statement takes the marker's place. Or
            # the text has turned out to be another literal's, as when a cell is edited and run.
            for locspec in [each for each in logical.numbers if each.is_marker or each.literal]:
                if locspec not in compiled:
                    del self.physicals[number := logical.numbers.pop(locspec)]
                    await self._gdb.breakpoints.delete(number)
            for locspec in [*native, *compiled]:
                if locspec in logical.numbers:
                    continue
                if spec.is_on_address:
                    made = await self.addresses.insert(spec)
                    logical.is_bound = True
                elif spec.function:
                    made = await self._gdb.breakpoints.insert(at_function(spec.function))
                else:
                    made = await self._gdb.breakpoints.insert(at_line(locspec.file, locspec.line))
                logical.numbers[locspec] = made.number
                self.physicals[made.number] = PhysicalBreakpoint(logical, locspec)
                if logical.suspended_by:
                    await self._gdb.breakpoints.disable(logical, [made.number])
                if spec.condition and self._is_for_host_alone(spec, locspec, made.locations):
                    condition = spec.condition
                    if not is_other_language(spec.path):
                        self.physicals[made.number].conditions = {}
                        condition = condition_for_gdb(condition, {})
                    made = await self._gdb.breakpoints.set_condition(made.number, condition)
                elif spec.condition:
                    logical.tests_each_thread = True
                self._examine(self.physicals[made.number], made.locations)
        except GdbGone:
            raise
        except UserError as error:
            logical.failure = str(error)

    def _is_for_host_alone(
        self, spec: BreakpointSpec, locspec: LocationSpec, locations: tuple[Location, ...]
    ) -> bool:
        """Whether cuda-gdb can be left to test the condition, which spares a stop at each hit."""
        if spec.in_python or spec.function or locspec.device_function:
            return False
        # cuda-gdb would take the bytes of a class for the type that it is cast to.
        if _MAY_CAST.search(spec.condition) or needs_adapter(spec.condition):
            return False
        if mentions_launch(spec.condition):
            return False
        # In a condition of its own, cuda-gdb would read the GPU's memory as zeros.
        if self._target.may_have_gpu and (locspec.is_shared or follows_pointers(spec.condition)):
            return False
        return bool(locations) and not any(map(self._is_on_gpu, locations))

    def _examine(self, physical: PhysicalBreakpoint, locations: tuple[Location, ...]) -> None:
        """A breakpoint stays bound when its code is unloaded, as it all is at exit."""
        logical = physical.logical
        physical.locations, physical.is_meant = locations, bool(logical.spec.access)
        if logical.is_stale or self.check_build(logical, physical.locspec):
            physical.gpu_addresses = frozenset()
            return
        physical.gpu_addresses = frozenset(
            each.address for each in locations if self._is_on_gpu(each) and not each.bad_condition
        )
        logical.was_on_gpu |= any(each >= _UNLOADED_BELOW for each in physical.gpu_addresses)
        rejected = False
        for location in locations:
            line = self._resolver.landing(
                logical.context, physical.locspec, location, self._is_on_gpu(location)
            )
            if line is None:
                continue
            if not location.bad_condition:
                physical.is_meant = True
                logical.has_gpu_code |= bool(physical.gpu_addresses)
                logical.is_bound, logical.line, logical.failure = True, line or None, ""
                return
            is_unloaded = self._is_on_gpu(location) and location.address < _UNLOADED_BELOW
            rejected = rejected or not is_unloaded
        if rejected and not logical.failure:
            logical.is_bound = False
            logical.failure = (
                f"The condition `{logical.spec.condition}` is not valid at this place. Check its "
                "syntax (C++), and that its variables are in scope there."
            )
            self._editor.say(f"Breakpoint {logical.spec} is off. {logical.failure}")

    def _is_on_gpu(self, location: Location) -> bool:
        permissions = self._target.permissions_at(location.address)
        return permissions is not None and "x" not in permissions

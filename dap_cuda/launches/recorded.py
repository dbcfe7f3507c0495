"""What has been recorded in this run: when the user is told of it, and when it is saved."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.grid import Grid
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.launches.following import Hook
from dap_cuda.launches.recording import MOST_BYTES, Recording
from dap_cuda.targets.base import Target

if TYPE_CHECKING:
    from dap_cuda.launches.records.store import Store

_UNDER_WAY = "A launch that records has not ended. Type -record to see its rows so far."


@dataclass(eq=False)
class Recorded(Hook):
    recording: Recording
    target: Target
    grid: Grid
    editor: Editor
    # Where to save it at the end, if anywhere.
    folder: str
    # The same for a program and its workers.
    job: str

    def __post_init__(self) -> None:
        self.recording.on_rerun = self._on_rerun
        # By site, those that record now.
        self._specs: dict[int, BreakpointSpec] = {}
        # Those that have recorded or could have, and whether each is in a Triton kernel.
        self.logpoints: dict[BreakpointSpec, bool] = {}
        self._run_again: set[int] = set()
        self._has_store = self._has_untold_midway = self._is_under_way = self._is_finished = False
        self._midway_bytes = self._told_dropped = self._process = 0

    @cached_property
    def store(self) -> "Store":
        from dap_cuda.launches.records.store import Store

        self.recording.file.touch(0o600)
        self._has_store = True
        return Store(self.recording.file)

    async def sync(self) -> None:
        logicals = self.recording.logpoints
        specs = {each.spec.site: each.spec for each in logicals}
        if specs != self._specs:
            # What a removed one has recorded so far is kept, and no more.
            self.take_in()
            if specs.keys() - self._specs.keys() and not self.folder:
                self._keep_only([*specs.values()])
            self._specs = specs
        builds = self.recording.placement.programs.builds
        probed = {site.function for each in builds for site in each.layout.sites} if specs else ()
        for logical in logicals:
            function, file = logical.context.python_function, logical.context.file
            head = (
                file.text.split("\n")[function.lines[0] - 1 : function.body]
                if file and function
                else []
            )
            is_triton = function and (function.name in probed or "triton" in "".join(head))
            self.logpoints[logical.spec] = bool(is_triton)
        self._process = self.target.pid or self._process

    def take_in(self) -> None:
        file = self.recording.file
        if self._specs and file.exists() and file.stat().st_size:
            self.store.take_in(self._specs)
        for logical in self.recording.logpoints if self._has_store else ():
            if logical.spec in self.store.news:
                logical.hits = logical.hits or 1

    async def catch_up(self) -> None:
        """Also with the rows of a launch that has not ended. Needs a stop of cuda-gdb's."""
        self.take_in()
        location, size = await self.recording.rows_on_gpu()
        if size and size != self._midway_bytes:
            data = await self.recording.memory.read(location, size)
            self.store.note_midway(data, self._specs, self._run_again)
            self._has_untold_midway, self._midway_bytes = True, size

    async def on_stop(self, is_fatal: bool) -> None:
        """For one of cuda-gdb's that is about to be shown."""
        if not self.logpoints:
            return
        self._midway_bytes = 0
        if self._has_store and self.store.has_rows_from_debugger:
            self.store.note_running([each.kernel for each in await self.grid.kernels()])
        if is_fatal:
            await self.catch_up()
        self.tell(with_midway=is_fatal)
        # Reading them takes a while, but this stop may be the last chance.
        if self.folder:
            await self.catch_up()
        was_under_way = self._is_under_way
        self._is_under_way = not is_fatal and bool((await self.recording.rows_on_gpu())[1])
        if self._is_under_way and self._specs and not was_under_way:
            self.editor.say(_UNDER_WAY)

    def on_launches_ended(self) -> None:
        """At a stop of Python's, and at an exit with no error."""
        if self._has_store:
            self.store.note_running([])
        self.tell()

    def tell(self, with_midway: bool = False) -> None:
        """Sums up each logpoint that has new rows."""
        self.take_in()
        if not self._has_store:
            return
        specs = list(self.store.news)
        self._is_under_way &= not specs
        if with_midway and self._has_untold_midway:
            specs += [each.spec for each in self.store.parts if each.is_unfinished]
        if specs or self.store.dropped != self._told_dropped:
            self._has_untold_midway &= not with_midway
            if text := self.summary(specs):
                self.editor.say(text)

    def summary(self, specs: list[BreakpointSpec]) -> str:
        from dap_cuda.launches.records.summary import summary_of

        found = ((each, self.store.parts_of(each)) for each in dict.fromkeys(specs))
        lines = [summary_of(parts, self.naming(spec).format) for spec, parts in found if parts]
        self.store.news.clear()
        self._told_dropped = self.store.dropped
        return "\n".join(filter(None, [*lines, self.about_dropped()]))

    def naming(self, spec: BreakpointSpec) -> str:
        return "program {} element {}" if self.logpoints.get(spec) else "block {} thread {}"

    def about_dropped(self) -> str:
        if not self.store.dropped:
            return ""
        since = f", from launch {self.store.filled_in} on" * bool(self.store.filled_in)
        return (
            f"A recording keeps its first {MOST_BYTES >> 20} MiB, so {self.store.dropped:,} later "
            f"rows were dropped{since}. Give the logpoint a condition, such as `$launch == 200`."
        )

    def save(self, folder: str) -> str:
        from dap_cuda.launches.records.saving import save

        path = Path(self.target.cwd, os.path.expanduser(folder))
        kept = self.store.parts, self.logpoints, self.store.dropped
        try:
            file, count = save(path, *kept, self.job, self._process)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise UserError(f"The recording could not be saved in {path}: {why}.") from None
        return f"Saved {count:,} row{'s' * (count != 1)} in {file}."

    def finish(self) -> None:
        """Call once the program has ended, or is left, and while the run's folder is there."""
        if self._is_finished:
            return
        self._is_finished = True
        self.tell(with_midway=True)
        if self.folder and self.logpoints and self._process:
            try:
                self.editor.say(self.save(self.folder))
            except UserError as error:
                self.editor.alert(str(error))

    def _keep_only(self, specs: list[BreakpointSpec]) -> None:
        self.logpoints = {e: is_triton for e, is_triton in self.logpoints.items() if e in specs}
        if self._has_store:
            self.store.keep_only(specs)

    def _on_rerun(self, number: int) -> None:
        self._run_again.add(number)
        if self._has_store and self.store.forget_run(number):
            self.editor.warn_once(
                "In a launch that is run again, cuda-gdb records only from the next stop on."
            )

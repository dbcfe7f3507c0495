"""A watched job as the editor sees it: a thread for each group of ranks."""

import os
from collections.abc import Iterator

from dap_cuda.editor.editor import Editor
from dap_cuda.editor.handles import Handles
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.rows import READ_ONLY
from dap_cuda.protocol.config import AttachConfig, child_settings
from dap_cuda.protocol.dap import Scope, Source, StackFrame, Thread, Variable
from dap_cuda.protocol.ranks import JobBody, Record
from dap_cuda.protocol.report import Frame, Group
from dap_cuda.ranks import opening
from dap_cuda.ranks.merging import is_users, merge
from dap_cuda.ranks.reading import Ranks
from dap_cuda.ranks.words import named


class JobView:
    no_process = (
        "This is the record of a job, and nothing in it can run. Type -attach RANK in the console "
        "to debug a rank that is running, or -dump RANK to open its GPU core dump."
    )

    def __init__(
        self, ranks: Ranks, config: AttachConfig, editor: Editor, numbers: Iterator[int]
    ) -> None:
        self._ranks, self._config, self._editor = ranks, config, editor
        self._merged = merge(ranks)
        self._groups = {next(numbers): each for each in self._merged.groups}
        self._frames: Handles[tuple[Group, Frame | None]] = Handles("Frame", numbers)
        self._scopes: Handles[dict[str, str]] = Handles("Variable reference", numbers)

    @property
    def explanation(self) -> str:
        return "\n".join(self._merged.summary)

    def show(self) -> None:
        self._editor.event("cuda/job", JobBody(self._ranks.size))
        for text in (self.explanation, *self._ranks.remarks, self.no_process):
            self._editor.say(text)
        first = self._merged.first[:1]
        failed = (id for id, each in self._groups.items() if first and first[0] in each.ranks)
        thread = next(failed, next(iter(self._groups)))
        reason = "exception" if self._merged.first else "pause"
        body = {"reason": reason, "threadId": thread, "allThreadsStopped": True}
        self._editor.event("stopped", body | {"text": self.explanation})

    def threads(self) -> list[Thread]:
        return [Thread(id, self.name(id)) for id in self._groups]

    def name(self, thread: int) -> str:
        group = self._group(thread)
        what = group.state or (f"in {group.collective}" if group.collective else "")
        return ": ".join(filter(None, [named(group.ranks).capitalize(), what]))

    def stack(self, thread: int) -> list[StackFrame]:
        group = self._group(thread)
        if not group.frames:
            return [StackFrame(self._frames.add((group, None)), "No stack is known", 0, 0)]
        return [self._frame(group, each) for each in group.frames]

    def scopes(self, frame_id: int) -> list[Scope]:
        group, frame = self._frames.get(frame_id)
        records = {rank: self._ranks.records[rank] for rank in group.ranks}
        scopes = {"Ranks": {str(rank): _where(each) for rank, each in records.items()}}
        if stop := records[group.ranks[0]].stop:
            of = f" of rank {group.ranks[0]}" * (len(records) > 1)
            launches = {
                str(at): each.kernel + f" at {each.path}:{each.line}" * bool(each.path)
                for at, each in enumerate(stop.launches, 1)
            }
            own = stop.locals if frame == stop.place else {}
            scopes = {f"Locals{of}": own, **scopes, f"Last launches{of}": launches}
        return [Scope(name, self._scopes.add(rows), False) for name, rows in scopes.items() if rows]

    def variables(self, reference: int) -> list[Variable]:
        rows = self._scopes.get(reference).items()
        return [Variable(name, text, 0, presentation_hint=READ_ONLY) for name, text in rows]

    def ranks_of_thread(self, thread: int) -> list[int]:
        return self._group(thread).ranks

    def ranks_of_frame(self, frame_id: int | None) -> list[int]:
        return (
            self._merged.groups[0].ranks
            if frame_id is None
            else self._frames.get(frame_id)[0].ranks
        )

    def configuration(self, what: str, ranks: list[int]) -> dict[str, object]:
        """For the first of these ranks that can be opened."""
        make = opening.dump_of if what == "dump" else opening.attach_to
        errors = []
        for rank in ranks:
            if rank not in self._ranks.records:
                raise UserError(f"There is no record of a rank {rank}.")
            try:
                own = make(rank, self._ranks.records[rank])
            except UserError as error:
                errors.append(error)
            else:
                names = {"request": "attach", "name": f"rank {rank}"}
                kind = {"type": self._config.type or "dap-cuda"}
                return child_settings(self._config, rank) | kind | names | own
        raise errors[0]

    def _group(self, thread: int) -> Group:
        if thread not in self._groups:
            raise UserError(f"Thread {thread} is no group of this job's ranks.")
        return self._groups[thread]

    def _frame(self, group: Group, frame: Frame) -> StackFrame:
        path = frame.path and (self._ranks.copy_of(frame.path) or frame.path)
        source = Source(os.path.basename(path), path) if path and os.path.isfile(path) else None
        return StackFrame(
            id=self._frames.add((group, frame)),
            name=frame.name,
            line=self._editor.line_out(frame.line or 0),
            column=int(source is not None and self._editor.traits.columns_start_at1),
            source=source,
            presentation_hint=None if is_users(frame) else "subtle",
        )


def _where(record: Record) -> str:
    ending = f", {record.ending.text}" if record.ending else ""
    return f"process {record.pid} on {record.host}{ending}"

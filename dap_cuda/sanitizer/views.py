"""A finding as the editor sees it: a thread for each access, though its kernel has ended."""

from collections.abc import Iterator

from dap_cuda.cuda.coordinates import GpuKey, full
from dap_cuda.cuda.names import qualified_name
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.handles import Handles
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.rows import READ_ONLY
from dap_cuda.inspection.thread_names import gpu_thread_name
from dap_cuda.inspection.threads import Threads
from dap_cuda.protocol.cuda import FocusBody
from dap_cuda.protocol.dap import Scope, StackFrame, Thread, Variable
from dap_cuda.sanitizer.findings import UNKNOWN, Finding, focus_of
from dap_cuda.sanitizer.records import Access, Site


class FindingView:
    def __init__(
        self,
        finding: Finding,
        threads: Threads,
        places: Places,
        editor: Editor,
        numbers: Iterator[int],
    ) -> None:
        self.fault = finding.fault
        self._record = finding.record
        self._places = places
        self._editor = editor
        # Frames and scopes, each of which stands for its access.
        self._handles: Handles[Access] = Handles("Frame or variable reference", numbers)
        # The victim first. Each has a number of its own, as a thread can race with its own copy.
        self._accesses = {
            threads.id_of(GpuKey(UNKNOWN * next(numbers), each.block, each.thread)): each
            for each in reversed(finding.record.accesses)
        }
        self._stacks = {
            id: [self._frame(access, site) for site in access.stack]
            for id, access in self._accesses.items()
        }

    @property
    def focus(self) -> FocusBody:
        id, access = next(iter(self._accesses.items()))
        return FocusBody(focus_of(access), id)

    def threads(self) -> list[Thread]:
        return [Thread(id, self._name(each)) for id, each in self._accesses.items()]

    def _name(self, access: Access) -> str:
        coordinates = GpuKey.of(focus_of(access)).describe()
        return gpu_thread_name(self._editor, _kernel(access), coordinates, f"{access.role}s")

    def stack(self, thread_id: int) -> list[StackFrame]:
        if thread_id not in self._stacks:
            raise UserError(f"Thread {thread_id} has no part in this finding.")
        return self._stacks[thread_id]

    def scopes(self, frame_id: int) -> list[Scope]:
        self._handles.get(frame_id)
        return [Scope("CUDA", frame_id, expensive=False)]

    def variables(self, reference: int) -> list[Variable]:
        access, record = self._handles.get(reference), self._record
        space = "shared" if record.check == "race" else "global"
        rows = {
            "blockIdx": full(access.block),
            "threadIdx": full(access.thread),
            "access": access.role,
            "address": f"{record.address:#x} in {space} memory",
            "locals": "<not known: compute-sanitizer reports once the kernel has run>",
        }
        return [Variable(name, text, 0, presentation_hint=READ_ONLY) for name, text in rows.items()]

    def _frame(self, access: Access, site: Site) -> StackFrame:
        place = self._places.locate(site.file, site.line, site.function)
        name = place.function or qualified_name(site.function) or site.function
        return StackFrame(
            id=self._handles.add(access),
            name=f"{name} [{place.note}]" if place.note else name,
            line=self._editor.line_out(place.line),
            column=int(place.source is not None and self._editor.traits.columns_start_at1),
            source=place.source,
        )


def _kernel(access: Access) -> str:
    return qualified_name(access.stack[-1].function) or "kernel"

"""Builds the parts of a run under compute-sanitizer."""

from collections.abc import Callable, Iterator

from dap_cuda.control.execution import Execution
from dap_cuda.control.focus_view import FocusView
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.inspection.threads import Threads
from dap_cuda.jit.agent_link import AgentLink
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sanitizer.bulk_copies import BulkCopies
from dap_cuda.sanitizer.findings import Findings
from dap_cuda.sanitizer.ownership import Ownership
from dap_cuda.sanitizer.run import SanitizerRun
from dap_cuda.sanitizer.views import FindingView
from dap_cuda.targets.sanitized import SanitizedTarget


def sanitizer_run(
    *,
    target: SanitizedTarget,
    kernels: Kernels,
    builds: Builds,
    places: Places,
    threads: Threads,
    execution: Execution,
    focus: FocusView,
    editor: Editor,
    numbers: Iterator[int],
    just_my_code: bool,
    is_wanted: Callable[[], bool],
    on_problem: Callable[[str], None],
) -> SanitizerRun:
    ownership = Ownership(places, kernels, target)
    return SanitizerRun(
        target=target,
        findings=Findings(places, ownership, BulkCopies(target), editor, just_my_code),
        agent=AgentLink(builds, editor.warn_once, places.show_errors),
        view_of=lambda finding: FindingView(finding, threads, places, editor, numbers),
        is_wanted=is_wanted,
        execution=execution,
        focus=focus,
        editor=editor,
        on_problem=on_problem,
    )

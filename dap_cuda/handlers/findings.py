"""What the requests do while the editor shows a finding of compute-sanitizer's."""

from typing import Any

from dap_cuda.cuda.coordinates import given
from dap_cuda.errors import UserError
from dap_cuda.handlers.registry import AT_FINDING, at_finding
from dap_cuda.handlers.reported_stacks import answered_by
from dap_cuda.protocol.cuda import Coordinates, FocusBody
from dap_cuda.sanitizer.run import SanitizerRun
from dap_cuda.sanitizer.views import FindingView
from dap_cuda.session.session import Session


def _run(session: Session) -> SanitizerRun:
    run = session.require_debuggee().sanitizer
    assert run
    return run


def _view(session: Session) -> FindingView:
    view = _run(session).shown
    assert view
    return view


AT_FINDING.update(answered_by(_view))


@at_finding("exceptionInfo")
async def exception_info(session: Session, arguments: object) -> dict[str, Any]:
    fault = _view(session).fault
    return {"exceptionId": fault.id, "description": fault.explanation, "breakMode": "always"}


@at_finding("cuda/focus")
async def focus(session: Session, wanted: Coordinates) -> FocusBody:
    if given(wanted):
        raise UserError("Only the threads of this finding are known, and the focus stays on one.")
    return _view(session).focus


@at_finding("continue")
async def resume(session: Session, arguments: object) -> dict[str, Any]:
    _run(session).resume()
    return {"allThreadsContinued": True}


@at_finding("pause")
async def pause(session: Session, arguments: object) -> None:
    """It is stopped already."""


@at_finding("evaluate")
async def evaluate(session: Session, arguments: object) -> None:
    raise UserError(_run(session).no_debugger)


async def step(session: Session, arguments: object) -> None:
    # nvim-dap takes the thread for running as soon as it asks, even if the answer is no.
    if session.editor.is_nvim_dap:
        _run(session).announce()
    raise UserError(_run(session).no_debugger)


for _command in ("next", "stepIn", "stepOut"):
    at_finding(_command)(step)

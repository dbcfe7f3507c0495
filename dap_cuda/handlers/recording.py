"""What `record:` logpoints have recorded: the console's command, and the view's request."""

from dap_cuda.control.run_state import RunState
from dap_cuda.errors import UserError
from dap_cuda.launches.recorded import Recorded
from dap_cuda.session.session import Session

_NOTHING = "Nothing has been recorded. Set a logpoint such as `record: sum; a[i]` in a kernel."


async def record_command(session: Session, text: str) -> str:
    """`-record` sums it up, and `-record DIR` saves it."""
    recorded = await _up_to_date(session)
    if not recorded.store.parts:
        raise UserError(_NOTHING)
    if not (folder := text.strip().removeprefix('"').removesuffix('"')):
        return recorded.summary([*recorded.logpoints])
    return recorded.save(folder)


async def _up_to_date(session: Session) -> Recorded:
    debuggee = session.require_debuggee()
    if debuggee.execution.state is RunState.STOPPED:
        await debuggee.recorded.catch_up()
    elif debuggee.execution.state is RunState.EXITED:
        raise UserError('The program has ended. To keep a recording, set "recordTo".')
    debuggee.recorded.take_in()
    return debuggee.recorded

"""`-capture DIR` in the console."""

import os
from pathlib import Path

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.session.session import Session

_NO_KERNEL = "Only a kernel's launch can be captured, from a stop in that kernel."


async def capture_command(session: Session, text: str) -> str:
    """`text` is the folder, as it stands or in quotes."""
    name = text.strip()
    name = name[1:-1] if name[1:] and name[0] == name[-1] and name[0] in "'\"" else name
    if not name or "\0" in name:
        raise UserError("-capture takes a folder to save this launch in: -capture DIR")
    if session.is_at_python_stop:
        raise UserError(_NO_KERNEL)
    debuggee, _ = session.stopped()
    if not debuggee.target.is_live:
        raise UserError("A core dump does not hold a launch's inputs, so it gives no capture.")
    if not isinstance(thread := debuggee.threads.focus, GpuKey):
        raise UserError(_NO_KERNEL)
    launch = await debuggee.launching.numbers.launch_of(thread)
    place = Path(debuggee.target.cwd, os.path.expanduser(name))
    _, said = await debuggee.captures.save(launch, place)
    return said

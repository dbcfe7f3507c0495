"""Takes the debugger on and lets it go, between two cells."""

from __future__ import annotations

import os
import sys
import threading
from functools import partial
from traceback import walk_stack
from typing import Any, Callable

from .. import QUESTION_SOCKET, debugger, handover, link, watch
from . import DEBUGGER_OFF, DEBUGGER_ON, rebuilding
from .audit_hooks import AuditHooks
from .cells import Cells
from .faults import Faults

# While it is there, the agent asks the proxy, and not the debugger.
_QUESTIONS = os.path.join(watch.RUN_FOLDER, QUESTION_SOCKET)


class Switch:
    def __init__(
        self, kernel: Any, cells: Cells, hooks: AuditHooks, faults: Faults, proxy: int
    ) -> None:
        self._kernel = kernel
        self._cells = cells
        self._hooks = hooks
        self._faults = faults
        self._proxy = proxy
        self._python: Any = None
        self._is_on = False

    def install(self) -> None:
        for kind, action in ((DEBUGGER_ON, self._turn_on), (DEBUGGER_OFF, self._turn_off)):
            self._kernel.shell_handlers[kind] = partial(self._serve, action)
        self._cells.on_run = self._before_cell
        # So that it lists variables between stops. It is sent no request that needs its debugpy.
        lister = self._kernel.debugger
        lister.is_started = True
        lister.process_request = partial(_answer_anyway, lister.process_request)

    async def _serve(
        self, action: Callable[..., None], stream: Any, ident: Any, request: Any
    ) -> None:
        reply = {}
        try:
            action(**request["content"])
        except (Exception, KeyboardInterrupt) as error:
            reply = {"error": repr(error)}
        kind = request["header"]["msg_type"].replace("_request", "_reply")
        self._kernel.session.send(stream, kind, reply, request, ident)

    def _turn_on(self, address: str) -> None:
        self._is_on = True
        os.rename(_QUESTIONS, f"{_QUESTIONS}.aside")
        self._faults.switch(is_debugging=True)
        self._cells.restore()
        if (answer := handover.hand_over(address)) is None:
            raise ConnectionError("the debugger has hung up")
        self._hooks.switch(True)
        debugger.start(answer["folder"], is_late=True)
        if python := sys.modules["pydevd"].get_global_debugger():
            # debugpy's notes on each function are good for as long as this count stays the same.
            python.mtime += self._python.mtime + 1 if self._python else 0
            self._python = python
        link.ask("cells", paths=list(self._cells.texts))
        rebuilding.switch(is_debugging=True)

    def _turn_off(self) -> None:
        """It follows each `_turn_on`, also one that has failed."""
        self._is_on = False
        handover.allow_tracing(self._proxy)
        os.rename(f"{_QUESTIONS}.aside", _QUESTIONS)
        _stop_debugpy(sys.modules["pydevd"])
        debugger.close_gate()
        self._hooks.switch(False)
        self._faults.switch(is_debugging=False)
        link.ask("cells", paths=list(self._cells.texts))
        rebuilding.switch(is_debugging=False)

    def _before_cell(self, path: str) -> None:
        link.ask("cells", paths=[path])
        if not (self._is_on and self._python) or self._python.pydb_disposed:
            return
        # Before Python 3.12, a KeyboardInterrupt at a stop takes the trace function away.
        self._python.enable_tracing()
        # A step past the end of a cell would otherwise stop whenever that cell was run again.
        if not any(each.f_code.co_filename in self._cells.texts for each, _ in walk_stack(None)):
            _let_run(sys.modules["pydevd"], threading.current_thread())


async def _answer_anyway(answer: Callable[[Any], Any], request: Any) -> Any:
    """ipykernel would send no reply, as for a variable that is gone."""
    try:
        return await answer(request)
    except Exception as error:
        message = f"{request['command']} failed with {error!r}."
        return {"success": False, "message": message, "body": {}}


def _stop_debugpy(pydevd: Any) -> None:
    """Leaves it as it was before its first start."""
    pydevd.stoptrace()
    if not pydevd.PYDEVD_USE_SYS_MONITORING:
        pydevd.pydevd_tracing.SetTrace(None)
    pydevd.set_global_debugger(None)
    # A thread that was stopped or stepping would be so again for the next debugger.
    for thread in threading.enumerate():
        _let_run(pydevd, thread)


def _let_run(pydevd: Any, thread: threading.Thread) -> None:
    if state := getattr(thread, "additional_info", None):
        state.pydev_state, state.pydev_step_stop = pydevd.STATE_RUN, None
        state.pydev_step_cmd = state.pydev_original_step_cmd = -1
        state.update_stepping_info()

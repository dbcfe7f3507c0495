"""A pause that has been asked for. If it is slow to come, the user is told why."""

import asyncio
import contextlib

from dap_cuda.control.interrupter import Interrupter
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone, Reply
from dap_cuda.linux import system

_SLOW_SECONDS, _ANSWER_SECONDS = 1.2, 0.5


class Pause:
    def __init__(self, gdb: Gdb, interrupter: Interrupter, editor: Editor, is_native: bool) -> None:
        """One that is not native may be handed to Python."""
        self.is_native = is_native
        self._question: asyncio.Future[Reply] | None = None
        self._timer = asyncio.create_task(self._explain_delay(gdb, interrupter, editor))

    @property
    def is_debugger_stuck(self) -> bool:
        return self._timer.done() and self._question is not None and not self._question.done()

    def cancel(self) -> None:
        self._timer.cancel()

    async def _explain_delay(self, gdb: Gdb, interrupter: Interrupter, editor: Editor) -> None:
        await system.sleep(_SLOW_SECONDS)
        if interrupter.is_held_back:
            editor.say("The program is creating a CUDA context, and pauses once that is done.")
            return
        with contextlib.suppress(GdbGone):
            self._question = question = gdb.post("-list-features")
            await system.sleep(_ANSWER_SECONDS)
            editor.say(
                "The program has not paused yet. It may be in a system call or in the driver."
                if question.done()
                else "The program has not paused, as cuda-gdb does not answer. It may be reading "
                "symbols, or be stuck on the GPU. Wait, or press Stop or Restart to end it."
            )

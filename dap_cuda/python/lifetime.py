"""debugpy's coming and going: its start, its events, and what is said when it is lost."""

import asyncio
import contextlib
import os
from pathlib import Path

from dap_cuda.agent import HELLO
from dap_cuda.editor.editor import Editor
from dap_cuda.protocol.config import Config
from dap_cuda.python.breakpoints import PythonBreakpoints
from dap_cuda.python.detour import Call
from dap_cuda.python.gate import Gate
from dap_cuda.python.link import Body, DebugpyLink
from dap_cuda.python.stops import PythonStops

# debugpy's connection also closes just before the program ends.
_LOSS_SECONDS = 1.0


class DebugpyLifetime:
    def __init__(
        self, link: DebugpyLink, breakpoints: PythonBreakpoints, stops: PythonStops, editor: Editor
    ) -> None:
        self._link = link
        self._breakpoints = breakpoints
        self._stops = stops
        self._editor = editor
        self.gate = Gate()
        self._options: Body = {}
        self._has_ended = False
        link.on_event, link.on_lost = self._on_event, self._on_lost

    @property
    def is_here_or_coming(self) -> bool:
        return bool(self._options) and not self._link.problem

    async def prepare(self, config: Config, run_folder: Path) -> None:
        self._options = {
            "justMyCode": config.just_my_code,
            "showReturnValue": config.show_return_value,
            "stopOnEntry": config.stop_on_entry or config.stop_at_entry,
            "isOutputRedirected": True,
            "terminateChildProcesses": False,
        }
        self.gate.create(run_folder)
        await self._link.listen(run_folder)

    def close(self) -> None:
        self._link.close()
        self.gate.remove()

    def hold(self) -> contextlib.ExitStack:
        """Until that is closed, stopped threads stay so. debugpy lets them go at a hang-up."""
        copies = contextlib.ExitStack()
        for each in filter(None, [self._link.descriptor, self.gate.pipe]):
            copies.callback(os.close, os.dup(each))
        return copies

    def on_exec(self) -> None:
        if self._link.was_up:
            self._link.problem = "the program has replaced itself by exec."
            self._give_up()

    def _on_event(self, name: str, body: Body) -> None:
        if name == HELLO:
            self.gate.call = Call(**body) if body else None
            self._link.start_task(self._configure())
        elif name == "stopped":
            self._stops.on_stopped(body)
        elif name == "continued":
            self._stops.on_continued(body.get("threadId"))
        elif name == "output":
            is_log = body.get("category") == "stdout"
            (self._editor.log if is_log else self._editor.warn_once)(body["output"].rstrip("\n"))
        elif name == "terminated":
            self._has_ended = True

    async def _configure(self) -> None:
        self._link.post("initialize", {"adapterID": "dap-cuda"})
        # A pause that came before debugpy did ends on the first line.
        paused = {"stopOnEntry": True} if self._stops.awaited else {}
        self._link.post("launch", self._options | paused)
        self._breakpoints.sync()
        await self._breakpoints.settled()
        self._link.post("configurationDone")

    def _on_lost(self) -> None:
        self._stops.on_continued(None)
        if not self._link.was_up:
            self._give_up()
        elif not self._has_ended:
            self._link.start_task(self._give_up_unless_ended())

    async def _give_up_unless_ended(self) -> None:
        # The end of the run closes the link, which cancels this.
        await asyncio.sleep(_LOSS_SECONDS)
        self._give_up()

    def _give_up(self) -> None:
        self._editor.warn_once(f"Python code is not being debugged: {self._link.problem}")
        self._breakpoints.fail_all()

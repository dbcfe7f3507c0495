"""The DAP client, as the session sees it."""

import os
from typing import Any, Protocol

from dap_cuda.editor.clients import client_for
from dap_cuda.editor.throttle import Throttle
from dap_cuda.errors import UserError
from dap_cuda.protocol.dap import InitializeArguments, Source
from dap_cuda.protocol.report import Related


class Link(Protocol):
    def send_event(self, name: str, body: Any) -> None: ...

    async def send_request(self, command: str, arguments: Any) -> None: ...

    def is_caught_up(self) -> bool: ...

    async def drain(self) -> None: ...


class Editor:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._warned: set[str] = set()
        self._throttle = Throttle(self._send_output, link.is_caught_up)
        self.limits_output = True
        self.introduce(InitializeArguments())

    def introduce(self, traits: InitializeArguments) -> None:
        self.traits = traits
        self.client = client_for(traits)

    @property
    def is_nvim_dap(self) -> bool:
        return self.traits.client_id == "neovim"

    def line_in(self, line: int) -> int:
        return line if self.traits.lines_start_at1 else line + 1

    def line_out(self, line: int) -> int:
        return line if self.traits.lines_start_at1 else max(line - 1, 0)

    def event(self, name: str, body: Any = None) -> None:
        self._throttle.flush()
        self._send(name, body)

    def answered(self, command: str) -> None:
        for event in self.client.after_success(command):
            self._link.send_event(*event)

    def refused(self, command: str, text: str) -> None:
        for event in self.client.after_refusal(command, text):
            self._link.send_event(*event)

    def say(self, text: str, source: Source | None = None, line: int = 0) -> None:
        link = {"source": source, "line": self.line_out(line)} if source else {}
        self.event("output", {"category": "console", "output": text + "\n", **link})

    def link_related(self, words: str, place: Related) -> None:
        """Editors link output that has a source. `data` lets a report leave the line out."""
        source = Source(os.path.basename(place.path), place.path)
        body = {"source": source, "line": self.line_out(place.line), "data": {"role": place.role}}
        text = f"{words} at {place.path}:{place.line}\n"
        self.event("output", {"category": "console", "output": text, **body})

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.say(text)

    def forget_warnings(self) -> None:
        self._warned.clear()

    def alert(self, text: str) -> None:
        self.event("output", {"category": "important", "output": text + "\n"})

    def variables_changed(self) -> None:
        if self.traits.supports_invalidated_event:
            self.event("invalidated", {"areas": ["variables"]})

    async def program_output(self, category: str, text: str) -> None:
        self._pass_on(category, text)
        if not self.limits_output:
            await self._link.drain()

    def log(self, text: str) -> None:
        """For a logpoint, which can flood the console as a program can."""
        self._pass_on("console", text + "\n")

    async def start_debugging(self, configuration: dict[str, Any]) -> None:
        if not self.traits.supports_start_debugging_request:
            raise UserError("This editor cannot open child debug sessions (startDebugging).")
        arguments = {"request": "attach", "configuration": configuration}
        await self._link.send_request("startDebugging", arguments)

    async def run_in_terminal(self, arguments: dict[str, Any]) -> None:
        if not self.traits.supports_run_in_terminal_request:
            raise UserError('This editor offers no terminal. Set "console" to "internalConsole".')
        await self._link.send_request("runInTerminal", arguments)

    def _pass_on(self, category: str, text: str) -> None:
        (self._throttle.offer if self.limits_output else self._send_output)(category, text)

    def _send_output(self, category: str, text: str) -> None:
        self._send("output", {"category": category, "output": text})

    def _send(self, name: str, body: Any) -> None:
        for event in self.client.translate(name, body):
            self._link.send_event(*event)

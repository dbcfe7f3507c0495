"""What each DAP client leaves unshown, and the events that make up for it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from dap_cuda.protocol.dap import InitializeArguments

Event = tuple[str, Any]
_OPENING = ("launch", "attach")


class Client:
    """One that is not known. DAP lets it ignore `important` output, and a stop's `text`."""

    sets_filters = True
    shows_important = False
    shows_exception_text = False
    shows_other_stop_text = False
    # A start can fail in these, but few clients look at their responses.
    unshown_refusals: tuple[str, ...] = ("configurationDone", "restart")

    def translate(self, name: str, body: Any) -> Iterator[Event]:
        """The events to send in the place of this one."""
        if name == "output" and body["category"] == "important" and not self.shows_important:
            body = body | {"category": "console"}
        elif name == "stopped" and (text := _explanation(body)):
            is_exception = body["reason"] == "exception"
            if not (self.shows_exception_text if is_exception else self.shows_other_stop_text):
                yield _console(text)
        yield name, body

    def after_success(self, command: str) -> Iterator[Event]:
        yield from ()

    def after_refusal(self, command: str, text: str) -> Iterator[Event]:
        if command in self.unshown_refusals:
            yield _console(text)


class VsCode(Client):
    shows_important = shows_exception_text = shows_other_stop_text = True
    unshown_refusals = ()


class NvimDap(VsCode):
    shows_other_stop_text = False


class Dape(Client):
    shows_exception_text = True


class DapMode(Client):
    """Emacs's other client. It stays with the thread that it holds for stopped."""

    def __init__(self) -> None:
        self._stopped: int | None = None

    def translate(self, name: str, body: Any) -> Iterator[Event]:
        if name == "stopped":
            if self._stopped is not None:
                yield "continued", {"threadId": self._stopped}
            self._stopped = body["threadId"]
        elif name == "continued" and body["threadId"] == self._stopped:
            self._stopped = None
        yield from super().translate(name, body)


class Helix(Client):
    """Its only console is the status line, which each event overwrites."""

    sets_filters = False

    def __init__(self) -> None:
        self._last_message = ""
        self._messages = 0
        self._has_ended = False

    def translate(self, name: str, body: Any) -> Iterator[Event]:
        if self._has_ended or name == "initialized":
            return
        self._has_ended = name == "terminated"
        if name == "stopped":
            # It goes to a stop only if it has no thread selected. The first of these selects
            # one, whichever the user had picked, and the second lets go of it.
            yield "thread", {"reason": "started", "threadId": body["threadId"]}
            yield "continued", {"threadId": body["threadId"]}
            # With this, it would read every thread's stack before it takes another key.
            body = {key: value for key, value in body.items() if key != "allThreadsStopped"}
        for event in super().translate(name, body):
            if event[0] == "output" and event[1]["category"] == "console":
                self._keep(event[1]["output"])
            yield event
        if name in ("stopped", "terminated") and self._messages:
            more = f"[{self._messages - 1} more in :log-open] " * (self._messages > 1)
            yield _console(more + " | ".join(self._last_message.strip().splitlines()))
            self._messages = 0

    def after_success(self, command: str) -> Iterator[Event]:
        if command in _OPENING:
            # 25.07 takes up a debug session only after a stop. Until then it would send no new
            # breakpoint, could not pause or end the program, and would not go to the first stop.
            yield "stopped", {"reason": "entry"}
            # No sooner: while it waits to have its breakpoints set, it takes no key, and does not
            # open the terminal that the launch may be waiting for.
            yield "initialized", None

    def after_refusal(self, command: str, text: str) -> Iterator[Event]:
        # It prints the response's whole body, and the reason may start beyond the screen's edge.
        yield _console(text)
        if command in (*_OPENING, *self.unshown_refusals):
            self._keep(text + "\n")
        if command in _OPENING:
            # It would start no other debug session while this one is open.
            yield from self.translate("terminated", None)

    def _keep(self, text: str) -> None:
        self._last_message = text
        self._messages += 1
        # Helix copies an adapter's standard error to its log.
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)


# With no name, it is a script, such as `dap-cuda run`, which reads all that it is sent.
_BY_ID = {"": VsCode, "vscode": VsCode, "neovim": NvimDap, "dape": Dape, "hx": Helix}


def client_for(traits: InitializeArguments) -> Client:
    # dap-mode gives VS Code's names, but lacks what VS Code has had since 2020.
    if traits.client_name == "Visual Studio Code" and not traits.supports_invalidated_event:
        return DapMode()
    return _BY_ID.get(traits.client_id, Client)()


def _explanation(stopped: dict[str, Any]) -> str:
    if "text" not in stopped:
        return ""
    return "\n".join(filter(None, (stopped.get("description"), stopped["text"])))


def _console(text: str) -> Event:
    return "output", {"category": "console", "output": text + "\n"}

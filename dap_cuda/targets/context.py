"""What a target is given by its debug session."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


class Console(Protocol):
    """The editor, as far as a target sees it."""

    def say(self, text: str) -> None: ...

    def warn_once(self, text: str) -> None: ...

    async def program_output(self, category: str, text: str) -> None: ...

    async def run_in_terminal(self, arguments: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Context:
    folder: Path
    console: Console
    # Ends the debug session, for a reason that the user is to see, or for none.
    end: Callable[[str | None], None]
    # Of the "logFile", if there is one.
    log_descriptor: Callable[[], int | None]

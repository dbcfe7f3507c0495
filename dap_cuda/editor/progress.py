"""Shows the editor how far a long piece of work has come."""

from dap_cuda.editor.editor import Editor
from dap_cuda.linux import system

_QUIET_SECONDS = 0.5


class Progress:
    """Work that ends soon shows nothing."""

    def __init__(self, editor: Editor, name: str) -> None:
        self._editor = editor
        self._id = {"progressId": name}
        self._next_report: float | None = None
        self._is_shown = False

    def report(self, title: str, message: str, fraction: float) -> bool:
        """Returns whether the work has gone on long enough to be worth a word."""
        now = system.now()
        self._next_report = self._next_report or now + _QUIET_SECONDS
        if now < self._next_report:
            return False
        self._next_report = now + _QUIET_SECONDS
        if self._editor.traits.supports_progress_reporting:
            body = self._id | {"message": message, "percentage": int(100 * fraction)}
            if self._is_shown:
                self._editor.event("progressUpdate", body)
            else:
                self._editor.event("progressStart", body | {"title": title})
            self._is_shown = True
        return True

    def end(self) -> None:
        if self._is_shown:
            self._editor.event("progressEnd", self._id)
        self._next_report, self._is_shown = None, False

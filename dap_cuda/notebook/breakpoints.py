"""One debug session's breakpoints, which a page asks for again as it is loaded."""

from dap_cuda.client.client import Body
from dap_cuda.notebook.messaging import Messaging


class Breakpoints:
    """JupyterLab draws all of them alike, so one that cannot stop is named in a cell's output."""

    def __init__(self, messaging: Messaging) -> None:
        self._messaging = messaging
        # As the adapter counts lines.
        self.by_path: dict[str, list[Body]] = {}
        self._paths: dict[int, str] = {}
        # By id: the line of each that is waiting, and has not been named.
        self._pending: dict[int, int] = {}
        # By id: the last event about each.
        self._events: dict[int, Body] = {}
        self._named: set[tuple[str, int]] = set()

    def note_set(self, path: str, wanted: list[Body], response: Body) -> None:
        """Brings the response up to date, as an event can overtake it on its way here."""
        results = response["body"]["breakpoints"]
        for at, result in enumerate(results):
            if (event := self._events.get(result["id"])) and event["seq"] > response["seq"]:
                results[at] = dict(event["body"]["breakpoint"])
        pairs = zip(wanted, results, strict=True)
        self.by_path[path] = [each | {"line": got.get("line", each["line"])} for each, got in pairs]
        for number in [number for number, its in self._paths.items() if its == path]:
            del self._paths[number]
            self._pending.pop(number, None)
        for result in results:
            self._paths[result["id"]] = path
            self._note_state(result)

    def note_event(self, event: Body) -> None:
        self._events[event["body"]["breakpoint"]["id"]] = event
        self._note_state(event["body"]["breakpoint"])

    def _note_state(self, breakpoint: Body) -> None:
        if (number := breakpoint["id"]) not in self._paths:
            return
        self._pending.pop(number, None)
        if breakpoint.get("reason") == "failed":
            self._name(number, breakpoint["line"], f"cannot stop. {breakpoint['message']}")
        elif not breakpoint["verified"]:
            self._pending[number] = breakpoint["line"]

    def mention_pending(self, earlier_cells: set[str]) -> None:
        """Those are the cells that were last run before the debugger was turned on."""
        for number, line in self._pending.items():
            if self._paths[number] in earlier_cells:
                self._name(
                    number,
                    line,
                    "is in no kernel that has been compiled since the debugger was turned on. If "
                    "it should have stopped, run the cell that compiles its kernel again.",
                )

    def _name(self, number: int, line: int, text: str) -> None:
        if (place := (self._paths[number], line)) not in self._named:
            self._named.add(place)
            self._messaging.say(f"The breakpoint at {place[0]}:{line} {text}\n")

"""The files through which a pytest under the checks is given its tests, and tells how far it is."""

import json
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Test:
    id: str
    # By phase, once the GPU has finished that phase's work and it has been checked.
    outcomes: dict[str, str] = field(default_factory=dict)

    @property
    def phase(self) -> str | None:
        """The one under way."""
        if "teardown" in self.outcomes:
            return None
        if self.outcomes == {"setup": "passed"}:
            return "call"
        return "teardown" if self.outcomes else "setup"


class Progress:
    def __init__(self, folder: str) -> None:
        self._wanted, self._log = Path(folder, "wanted.json"), Path(folder, "progress.jsonl")

    def begin(self, ids: list[str]) -> None:
        self._wanted.write_text(json.dumps(ids))
        self._log.write_text("")

    def wanted(self) -> list[str]:
        return list(json.loads(self._wanted.read_text()))

    def note(self, id: str, outcomes: dict[str, str]) -> None:
        with self._log.open("a") as log:
            print(json.dumps([id, outcomes]), file=log)

    def started(self) -> list[Test]:
        tests: dict[str, Test] = {}
        for id, outcomes in map(json.loads, self._log.read_text().splitlines()):
            tests.setdefault(id, Test(id)).outcomes.update(outcomes)
        return list(tests.values())

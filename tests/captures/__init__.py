"""What the tests of captures share."""

import json
from pathlib import Path

from tests.support import ROOT, command_line, own_validator

STORED = ROOT / "tests" / "captures" / "v1"


def ran(env, command, *arguments, status=0, **options):
    """The JSON report of a headless command, with all else that it printed under "said"."""
    done = command_line(env, command, "--json", *arguments, **options)
    assert done.returncode == status, f"{done.stderr}\n{done.stdout}"
    own_validator("report").validate(report := json.loads(done.stdout))
    return report | {"said": done.stderr}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def printed(stop):
    return [each["value"] or each["error"] for each in stop["prints"]]

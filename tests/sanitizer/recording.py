"""Keeps a few of each kind of entry in a real log, without the paths of the machine."""

import re
import sys
from collections import Counter

from tests.sanitizer.cases import FOLDER, LOGS

_EACH = 3
_ENTRY = re.compile(r"(?m)^(?========== \S)")


def save(name, run_folder):
    counts, kept = Counter(), []
    for entry in _ENTRY.split((run_folder / "sanitizer.log").read_text()):
        kind = re.sub(r"\(\d+,\d+,\d+\)| 0x\w+|Value : \d+", "", entry)
        counts[kind] += 1
        kept += [entry] * (counts[kind] <= _EACH)
    text = re.sub(r" in /\S*/(?=dapcuda1_)", " in /src/", "".join(kept))
    (LOGS / f"{name}.log").write_text(
        text.replace(str(FOLDER), "/src").replace(sys.prefix, "/venv")
    )
    if name.startswith("triton") and (calls := [*run_folder.glob("cublas.log.*")]):
        (LOGS / f"{name}.cublas").write_text("".join(each.read_text() for each in calls))

"""A recording: all that came into the adapter or went out of it, in order, as lines of JSON.

| Step | Is |
|---|---|
| `["send", command]`, `["line", text]` | MI, with no tokens. `<start>` and `<close>` are commands |
| `["read", question, answer]`, `["send", "<signal ...>"]`, `["timer", seconds]` | `linux.system` |
| `["read", "text ADDRESS", text]`, `["send", "<answer ...>"]` | See `questions.py` |
| `["request", command]` | A DAP request has come |
| `["output", category, text]` | The program has printed |
"""

import hashlib
import json
import lzma
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(__file__).with_name("recordings")
RECORD = "`pytest -m 'gpu and recorded' --record`"
AGAIN = f"If that is meant, record again on a GPU: {RECORD}."
_RUN = "dap-cuda-run"
# These differ from run to run. Only the first is needed back.
_VARYING = {
    r"dap-cuda-[a-z0-9_]{8}\b": _RUN,
    r"/proc/\d+/fd/\d+": "<file>",
    r"(?<![\w/.-])/[\w/.-]+/(?=lib(?:cuda|nvidia-)[\w-]*\.so)": "/usr/lib/",
}


class Paths:
    """Takes this machine's paths out of a text, and puts them back."""

    def __init__(self, test_folder):
        self._pythons = []
        self._names = {
            "<python>": sys.executable,
            "<environment>": sys.prefix,
            "<test>": test_folder,
            "<temporary>": os.environ["TMPDIR"],
            "<root>": str(ROOT),
        }

    def note_launch(self, config):
        if python := config.get("python"):
            # They may be one file on one machine, and three on another.
            self._pythons = sorted([python, os.path.realpath(python)], key=len, reverse=True)
        else:
            self._names = {"<build>": os.path.dirname(config["program"])} | self._names

    def hide(self, text):
        for python in self._pythons:
            text = re.sub(rf"{re.escape(python)}(?![\w.])", "<python>", text)
        for name, path in self._names.items():
            text = text.replace(path, name)
        for pattern, name in _VARYING.items() if "/" in text else ():
            text = re.sub(pattern, name, text)
        return text

    def restore(self, text):
        for name, path in self._names.items():
            text = text.replace(name, path)
        if _RUN in text and (run := next(Path(os.environ["TMPDIR"]).glob("dap-cuda-*"), None)):
            text = text.replace(_RUN, run.name)
        return text


def save(path, steps):
    text = "".join(f"{json.dumps(step)}\n" for step in steps)
    sources = sorted(set(re.findall(r"<root>/(tests/programs/[\w/]+\.\w+)", text)))
    header = json.dumps({name: _digest(name) for name in sources})
    Path(path).write_bytes(lzma.compress(f"{header}\n{text}".encode()))


def load(path):
    sources, *steps = map(json.loads, lzma.decompress(Path(path).read_bytes()).splitlines())
    for name, digest in sources.items():
        assert _digest(name) == digest, f"{name} has changed since the recording. {AGAIN}"
    return steps


def _digest(name):
    return hashlib.sha256((ROOT / name).read_bytes()).hexdigest()[:16]

"""Compiles an edited kernel in a process of its own, which runs none of the user's Python."""

from __future__ import annotations

import json
import pickle
import re
import sys
import warnings
from importlib import import_module
from typing import Any

from . import texts
from .parts import Parts, read_edits


class CompileError(Exception):
    """Has the message, the file and the line."""


def main() -> None:
    """Is given the description's file and the edits, and prints JSON as its last line."""
    warnings.simplefilter("ignore")
    try:
        answer = _tried(sys.argv[1], json.loads(sys.argv[2]))
    except CompileError as error:
        answer = dict(zip(("error", "file", "line"), error.args))
    except SyntaxError as error:
        answer = {"error": error.msg, "file": error.filename, "line": error.lineno}
    except texts.Refusal as error:
        answer = {"refusal": str(error)}
    print(f"\n{json.dumps(answer)}", flush=True)


def first_words(message: str) -> str:
    """Of a compiler's message, which may have colours and many lines."""
    lines = (each.strip() for each in re.sub(r"\x1b\[[\d;]*m", "", message).splitlines())
    wanted = [each for each in lines if each and not each.startswith("Failed in ")]
    return " ".join(wanted[: 2 if wanted and wanted[0].endswith(":") else 1])


def _tried(path: str, files: dict[str, Any]) -> dict[str, Any]:
    edits = read_edits(files)
    for edit in edits.values():
        compile(edit.new, edit.file, "exec")
    with open(path, "rb") as file:
        file.readline()
        description = pickle.load(file)
    language = import_module(f"..{description.language}", __package__)
    language.prepare_trial()
    parts = Parts(edits, lambda value: None)
    kernel = parts.of_kernel(description.kernel)
    language.try_out(parts, kernel, description.facts)
    first = next(iter(texts.statements_in(kernel.node.body)), kernel.node)
    return {"file": kernel.file, "line": first.lineno}

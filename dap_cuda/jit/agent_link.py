"""The adapter's side of the agent: loading it into a Python program, and answering it."""

import inspect
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dap_cuda import agent
from dap_cuda.agent import ANSWER, CACHES_FILE, QUESTION

if TYPE_CHECKING:
    from dap_cuda.jit.builds import Builds

WORKERS_NOT_DEBUGGED = (
    'This program starts worker processes, which are not being debugged. Set "subProcess" to true '
    "for a debug session in each one that uses the GPU."
)


def install_agent(
    run_folder: Path, caches: dict[str, tuple[str, str]], python_path: str
) -> dict[str, str]:
    """Returns the environment that makes Python load it. With no caches, it leaves compiles be."""
    startup = run_folder / "startup"
    package = startup / agent.PACKAGE
    shutil.copytree(Path(agent.__file__).parent, package)
    (package / "sitecustomize.py").rename(startup / "sitecustomize.py")
    if caches:
        (run_folder / CACHES_FILE).write_text(json.dumps(caches))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(startup), python_path]))}


class AgentLink:
    """Each kind of question has a function, which is given its fields by name."""

    def __init__(
        self, builds: "Builds", warn: Callable[[str], None], on_log: Callable[[str], None]
    ) -> None:
        async def build(**question: Any) -> dict[str, list[str]]:
            texts, options = await builds.for_library(**question)
            return {"texts": texts, "options": options}

        self.answers: dict[str, Callable[..., Any]] = {
            "build": build,
            "is_users": builds.is_users,
            "function": builds.level_of_file,
            "python_lines": builds.note_python_lines,
            "cells": builds.note_cells,
            "generated": builds.note_generated,
            "failed": lambda log: on_log(log),
            "workers": lambda: warn(WORKERS_NOT_DEBUGGED),
            "unsupported": lambda module, error: warn(
                f"This version of {module} is not known to dap-cuda ({error}), so its kernels may "
                "lack debug information."
            ),
        }

    async def answer(self, text: str) -> bytes | None:
        """What to write over the question, or None if the call was not the agent's."""
        if not text.startswith(QUESTION):
            return None
        question = json.loads(text.removeprefix(QUESTION))
        kind, size = question.pop("kind"), question.pop("size")
        result = self.answers[kind](**question)
        result = await result if inspect.isawaitable(result) else result
        answer = f"{ANSWER}{json.dumps(result)}\0".encode()
        return answer if len(answer) <= size else None

"""Turns a configuration that names a capture into one that launches the program of a replay."""

import json
import os
import shutil
import sys
from typing import Any

import msgspec

from dap_cuda.agent import PACKAGE
from dap_cuda.captures.editing import choose_sources
from dap_cuda.captures.planning import nvrtc_libraries, plan_of
from dap_cuda.captures.reading import open_capture
from dap_cuda.errors import UserError
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.targets.command_line import python_words, usual_interpreters
from dap_cuda.targets.context import Context
from dap_cuda.targets.environment import program_environment, working_folder

_SCRIPT = f"from {PACKAGE}.replay import main\n\nraise SystemExit(main(__file__[:-2] + 'json'))\n"


def replaying(config: LaunchConfig, context: Context) -> tuple[LaunchConfig, dict[str, str]]:
    """Also gives the source map that it needs."""
    if config.program or config.module or config.code or config.ssh or config.target:
        raise UserError('"capture" cannot go with "program", "module", "code", "target" or "ssh".')
    cwd = working_folder(config.cwd, "")
    env = program_environment(config, cwd)
    opened = open_capture(os.path.join(cwd, os.path.expanduser(config.capture)))
    capture, chosen = opened.capture, choose_sources(opened)
    named = [*python_words(config)[:1], sys.executable, *usual_interpreters("/", env)]
    interpreters = filter(None, (shutil.which(each, path=env.get("PATH")) for each in named))
    results = config.results_to and os.path.join(cwd, os.path.expanduser(config.results_to))
    plan, left_out = plan_of(opened, chosen, nvrtc_libraries(interpreters, env), results)
    context.console.say(f"Replaying launch {capture.launch} of {capture.name}. {chosen.remark}")
    if left_out:
        context.console.say(f"These options of NVRTC's are left out: {left_out!a}")
    (folder := context.folder / "replay").mkdir()
    (folder / "replay.py").write_text(_SCRIPT)
    (folder / "replay.json").write_text(json.dumps(plan))
    changes: dict[str, Any] = {"program": str(folder / "replay.py"), "python": sys.executable}
    changes |= {"args": [], "cwd": cwd, "debug_python": False, "sub_process": False}
    # A text is compiled with the headers where they are, and other code has their old paths.
    source_map = {"/": chosen.root} if chosen.root and not capture.compile else {}
    source_map |= {alias: chosen.root + path for alias, path in capture.aliases.items()}
    return msgspec.structs.replace(config, **changes), source_map

"""The working folder and environment that a program starts with."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.saved_text import read_saved_text
from dap_cuda.targets.exec_wrapper import initial_environment

_SINGLE_QUOTED = re.compile(r"[^=]*=[ \t]*'")


def working_folder(cwd: str, beside: str) -> str:
    """`cwd`, or else the folder of the file `beside` when its path is absolute, or else ours."""
    beside = os.path.expanduser(beside)
    if not cwd:
        folder = os.path.dirname(beside)
        return folder if os.path.isabs(beside) and os.path.isdir(folder) else os.getcwd()
    folder = os.path.abspath(os.path.expanduser(cwd))
    if not os.path.isdir(folder):
        raise UserError(f'The working folder {folder} does not exist. Check "cwd".')
    return folder


def program_environment(config: LaunchConfig, cwd: str) -> dict[str, str]:
    merged = {**initial_environment(), **environment_changes(config, cwd)}
    return {name: value for name, value in merged.items() if value is not None}


def shell_folder(env: Mapping[str, str], cwd: str) -> str:
    """PWD, which keeps the links that the user came by."""
    given = env.get("PWD", "")
    return given if os.path.isabs(given) and is_same_folder(given, cwd) else cwd


def is_same_folder(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def environment_changes(config: LaunchConfig, cwd: str) -> dict[str, str | None]:
    changes: dict[str, str | None] = {"TRITON_INTERPRET": "1"} if config.triton_interpreter else {}
    if config.env_file:
        changes |= read_env_file(Path(cwd, os.path.expanduser(config.env_file)))
    changes |= {entry.name: entry.value for entry in config.environment}
    changes |= config.env
    for name in changes:
        if not name or "=" in name:
            raise UserError(f'"{name}" cannot be the name of an environment variable.')
    return changes


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    values: dict[str, str] = {}
    text = read_saved_text(path, '"envFile"')
    for entry in parse_stream(io.StringIO(text, newline=None)):
        line = entry.original.string
        if entry.error or "\0" in line or (entry.key and entry.value is None):
            number = entry.original.line + line[: -len(line.lstrip())].count("\n")
            raise UserError(f'Line {number} of "envFile" {path} is not of the form NAME=value.')
        if entry.key and _SINGLE_QUOTED.match(line):
            # dotenv itself would fill in a ${NAME} even here.
            values[entry.key] = entry.value or ""
        elif entry.key:
            known = {**os.environ, **values}
            values[entry.key] = "".join(
                each.resolve(known) for each in parse_variables(entry.value or "")
            )
    return values

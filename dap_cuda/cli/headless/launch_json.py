"""One configuration of a launch.json, as VS Code would read it."""

import os
import re
from pathlib import Path
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.saved_text import read_saved_text

_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
# Nsight's configurations work too.
_TYPES = ("dap-cuda", "cuda-gdb")


def workspace_of(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == ".vscode" else folder


def read_configuration(path: Path, name: str | None) -> dict[str, Any]:
    listed = _configurations(path)
    if name is None:
        found = [each for each in listed if each.get("type", _TYPES[0]) in _TYPES]
    else:
        found = [each for each in listed if each.get("name") == name]
    if len(found) != 1:
        names = ", ".join(f'"{each.get("name", "")}"' for each in found or listed)
        count = "several configurations" if found else "no configuration"
        which = "for dap-cuda" if name is None else f'named "{name}"'
        raise UserError(f"{path} has {count} {which}. Choose one with --name: {names}.")
    (chosen,) = found
    return chosen | (chosen["linux"] if isinstance(chosen.get("linux"), dict) else {})


def filled_in(configuration: dict[str, Any], workspace: Path) -> dict[str, Any]:
    known = {
        **dict.fromkeys(["workspaceFolder", "workspaceRoot"], str(workspace)),
        **dict.fromkeys(["pathSeparator", "/"], os.sep),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "cwd": os.getcwd(),
    }

    def value_of(variable: str, key: str) -> str:
        if variable.startswith("env:"):
            return os.environ.get(variable.removeprefix("env:"), "")
        if variable in known:
            return known[variable]
        # Like an editor, this leaves a shell's own ${NAME} alone.
        if re.match(r"(?:command|input|config|workspaceFolder):|(?:file|relativeFile)", variable):
            raise UserError(
                f'"{key}" uses ${{{variable}}}, which only an editor can fill in. Write the value '
                "there, or give it on the command line."
            )
        return f"${{{variable}}}"

    def fill(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {fill(name, key): fill(each, key) for name, each in value.items()}
        if isinstance(value, list):
            return [fill(each, key) for each in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: value_of(found[1], key), value)
        return value

    return {key: fill(value, key) for key, value in configuration.items()}


def _configurations(path: Path) -> list[dict[str, Any]]:
    import json5

    text = re.sub(r"\r\n?", "\n", read_saved_text(path, "the configuration"))
    try:
        document = json5.loads(text)
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("<string>:", "line ")
        raise UserError(f"{path} is not valid JSON (with comments): {reason}") from None
    if isinstance(document, dict):
        # A workspace file has them under "launch", and a file may hold just one.
        launch = document.get("launch", document)
        listed = launch.get("configurations", [launch]) if isinstance(launch, dict) else None
        if listed and isinstance(listed, list) and all(isinstance(each, dict) for each in listed):
            return listed
    raise UserError(f'{path} has no list of "configurations".')

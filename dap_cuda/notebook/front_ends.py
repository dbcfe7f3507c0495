"""Where a notebook's front end expects something else than an editor does."""

import re
from collections.abc import Iterator

from dap_cuda.client.client import Body
from dap_cuda.notebook import launcher
from dap_cuda.notebook.cells import Cells
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.protocol.config import CHECKS

# Jupyter does these, for the kernel as a whole.
_NOT_OFFERED = ("supportsRestartRequest", "supportsTerminateRequest")
# What IPython keeps among the user's globals.
_SHELLS_OWN = re.compile(r"In|Out|exit|quit|open|get_ipython|debugpy|_{1,3}|_i{1,3}|_i?\d+|_[iod]h")
_RUNS_CELLS = "/IPython/core/interactiveshell.py"


class FrontEnd:
    def __init__(self, traits: Body, cells: Cells, kernel: KernelProcess) -> None:
        self._kernel = kernel
        self._cells = cells
        self._is_vscode = traits.get("clientID") == "vscode"
        self._is_lab = traits.get("clientID") == "jupyterlab"
        # JupyterLab asks for a source by its path alone.
        self.references: dict[str, int] = {}

    @property
    def shows_output(self) -> bool:
        return self._is_vscode

    def to_adapter(self, command: str, arguments: Body) -> Body:
        if command != "setBreakpoints":
            return arguments
        source = arguments["source"]
        shift = self._shift(source)
        moved = [each | {"line": each["line"] + shift} for each in arguments.get("breakpoints", [])]
        return {"source": source, "breakpoints": moved}

    def response(self, arguments: Body, response: Body) -> Body:
        command, body = response["command"], response.get("body") or {}
        if not response["success"]:
            # In its console, JupyterLab shows a result, but not why there is none.
            if command == "evaluate" and self._is_lab:
                body = {"result": response["message"], "variablesReference": 0}
                return {"success": True, "body": body}
            return {"success": False, "message": response["message"], "body": body}
        if command == "initialize":
            body = _capabilities(body)
        elif command == "setBreakpoints":
            for each in body["breakpoints"]:
                each["source"] = arguments["source"]
        elif command == "stackTrace":
            _end_at_cell(body, arguments.get("startFrame") or 0)
        elif command == "variables":
            body["variables"] = _users_own(body["variables"])
            # JupyterLab shows a type in place of the value, and `<optimized out>` as NaN.
            for each in body["variables"] if self._is_lab and self._kernel.is_frozen else ():
                each.pop("type", None)
        return {"success": True, "body": self.placed(body)}

    def placed(self, body: Body) -> Body:
        for place in _places_in(body):
            source = place["source"]
            if (reference := source.get("sourceReference")) and self._is_lab:
                path = source.setdefault("path", f"{reference}/{source.get('name')}")
                self.references[path] = reference
            if "line" in place:
                place["line"] -= self._shift(source)
        return body

    def _shift(self, source: Body) -> int:
        """VS Code counts a cell's lines from the first that is not blank."""
        return self._cells.blank_lines_of(source.get("path", "")) if self._is_vscode else 0


def _capabilities(offered: Body) -> Body:
    kept = {key: value for key, value in offered.items() if key not in _NOT_OFFERED}
    # A check must be there from the start of a process. `%%cuda_check` starts one.
    filters = [each for each in kept["exceptionBreakpointFilters"] if each["filter"] not in CHECKS]
    return kept | {"exceptionBreakpointFilters": filters, "supportsModulesRequest": True}


def _places_in(body: Body) -> Iterator[Body]:
    listed = (each for key in ("stackFrames", "breakpoints") for each in body.get(key, ()))
    return (each for each in (body, *listed) if each.get("source"))


def _end_at_cell(page: Body, start: int) -> None:
    for number, frame in enumerate(page["stackFrames"]):
        path = frame.get("source", {}).get("path", "")
        runs_cells = frame["name"] == "run_code" and path.endswith(_RUNS_CELLS)
        if (runs_cells or path == launcher.__file__) and start + number:
            page.update(stackFrames=page["stackFrames"][:number], totalFrames=start + number)
            return


def _users_own(variables: list[Body]) -> list[Body]:
    """A GPU kernel, too, may have arguments that are called `In` and `Out`."""
    if not {"In", "Out", "exit", "quit"} <= {each["name"] for each in variables}:
        return variables
    return [each for each in variables if not _SHELLS_OWN.fullmatch(each["name"])]

"""Saves the variables that a cell reads, for `checked_cell.py`."""

from __future__ import annotations

import ast
import inspect
import marshal
import os
import pickle
import sys
import types
from typing import Any


def save(folder: str, cell: dict[str, Any], tree: ast.Module, namespace: dict[str, Any]) -> None:
    """`folder` has dap-cuda's cloudpickle, which serves if the interpreter has none."""
    from IPython.core.error import UsageError

    sys.path.append(folder)
    try:
        import cloudpickle
    finally:
        sys.path.remove(folder)

    stand_in = {"__name__": "__main__"}

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # cloudpickle would leave out the name of its file.
            if type(value) is types.CodeType:
                return marshal.loads, (marshal.dumps(value),)
            return _triton_function(value) or super().reducer_override(value)

        def persistent_id(self, value: Any) -> str | None:
            return "globals" if value is stand_in else None

    # Triton looks up the names in annotations too, which a function's code does not have.
    modules = {name for name, value in namespace.items() if _is_part_of_triton(value)}
    names = sorted((_names_read(tree) | modules) & namespace.keys())
    with open(os.path.join(folder, "cell"), "wb") as file:
        pickle.dump({**cell, "sys.path": sys.path, "names": names}, file)
        pickler = Pickler(file)
        # The cell is to have the same globals as the notebook's functions.
        pickler.globals_ref[id(namespace)] = stand_in
        for name in names:
            try:
                pickler.dump(namespace[name])
            except Exception as error:
                raise UsageError(
                    f"%%cuda_check runs the cell in a new process, and cannot copy `{name}` there: "
                    f"{error}. Make it in this cell."
                ) from None


def _names_read(tree: ast.Module) -> set[str]:
    """Leaves out those that the cell has surely set by then."""
    read: set[str] = set()
    made: set[str] = set()
    for statement in tree.body:
        names = [each for each in ast.walk(statement) if isinstance(each, ast.Name)]
        if isinstance(statement, ast.Assign):
            targets = {each for each in names if isinstance(each.ctx, ast.Store)}
            read |= {each.id for each in names if each not in targets} - made
            for target in statement.targets:
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                made |= {each.id for each in parts if isinstance(each, ast.Name)}
            continue
        read |= {each.id for each in names} - made
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            made.add(statement.name)
    return read


def _is_part_of_triton(value: object) -> bool:
    return issubclass(type(value), types.ModuleType) and vars(value)["__name__"].startswith(
        "triton"
    )


def _triton_function(value: Any) -> tuple[Any, ...] | None:
    """It holds a lock, and its builds."""
    jit = sys.modules.get("triton.runtime.jit")
    kind: Any = jit and getattr(jit, "JITCallable", jit.JITFunction)
    if not (kind and kind in type(value).__mro__):
        return None
    module, name = sys.modules.get(value.__module__), value.__name__
    if value.__module__ != "__main__" and getattr(module, name, None) is value:
        return getattr, (module, name)
    options = inspect.signature(type(value).__init__).parameters
    given = [getattr(value, "_repr" if each == "repr" else each) for each in list(options)[1:]]
    return type(value), tuple(given)

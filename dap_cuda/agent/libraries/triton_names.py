"""Limits the variables in a Triton kernel's debug information to those that are true.

Left alone, Triton gives a variable's name to every step of the statement that sets it, so that a
loaded block shows the value of its mask. What is kept is each whole number that is set once, by a
single operation.
"""

from __future__ import annotations

import ast
import contextlib
import os
from typing import Any

_SWITCH = "LLVM_EXTRACT_DI_LOCAL_VARIABLES"
_SINGLE_CALLS = ("program_id", "num_programs")
_SINGLE_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def variables() -> dict[str, str]:
    """The setting that emits variables, if this version's can be limited."""
    from importlib import import_module

    generator = import_module("triton.compiler.code_generator").CodeGenerator
    return {_SWITCH: "1"} if hasattr(generator, "_dap_cuda_limited") else {}


def install(generator: Any) -> None:
    if not all(hasattr(generator, each) for each in ("_name_loc_prefix", "_maybe_set_loc_to_name")):
        return
    name_steps, name_value = generator._name_loc_prefix, generator._maybe_set_loc_to_name
    visit_assign = generator.visit_Assign

    def is_on() -> bool:
        return os.environ.get(_SWITCH) == "1"

    def assign(self: Any, node: Any) -> None:
        visit_assign(self, node)
        target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
        if is_on() and isinstance(target, ast.Name) and _is_true(self, node.value, target.id):
            name_value(self, self.lscope[target.id], target.id)

    generator.visit_Assign = assign
    generator._name_loc_prefix = lambda self, name: (
        contextlib.nullcontext() if is_on() else name_steps(self, name)
    )
    generator._maybe_set_loc_to_name = lambda self, value, name: (
        None if is_on() else name_value(self, value, name)
    )
    generator._dap_cuda_limited = True


def _is_true(generator: Any, expression: ast.expr, name: str) -> bool:
    if isinstance(expression, ast.Call):
        is_single = getattr(expression.func, "attr", "") in _SINGLE_CALLS
    else:
        is_single = isinstance(getattr(expression, "op", None), _SINGLE_OPERATORS)
    if not is_single or str(getattr(generator.lscope.get(name), "type", "")) not in (
        "int32",
        "int64",
    ):
        return False
    nodes = list(ast.walk(generator.jit_fn.parse()))
    stores = [
        each.id
        for each in nodes
        if isinstance(getattr(each, "ctx", None), ast.Store) and isinstance(each, ast.Name)
    ]
    parameters = [each.arg for each in nodes if isinstance(each, ast.arg)]
    return (stores + parameters).count(name) == 1

"""Compiler options for a debuggable build."""

import re

from dap_cuda.protocol.config import DebugInfo

_DEBUG = ("-G", "--device-debug")
_LINES = ("-lineinfo", "--generate-line-info")
_OPTION = re.compile(r"\s*(--?[\w-]+)(?:[= ]\s*(.*))?", re.DOTALL)
# With -G these remove the variables, or are refused.
_OPTIMISING = ("-dopt", "--dopt", "-Ofc", "--Ofast-compile")
_PTXAS = ("-Xptxas", "--ptxas-options")
_PTXAS_CONFLICT = re.compile(r"(?:-O ?\d|--opt-level[= ]\d|-lineinfo|--generate-line-info)\b")
_HOST_OPTIMISING = re.compile(r"\s*(?:-O ?|--optimize[= ])\d\s*")


def debug_options(options: list[str], level: DebugInfo) -> list[str]:
    if level == "off":
        return options
    if level == "lines":
        has_lines = any(option.strip() in _DEBUG + _LINES for option in options)
        return options if has_lines else [*options, "-lineinfo"]
    kept = []
    remaining = iter(options)
    for option in remaining:
        match = _OPTION.fullmatch(option)
        name, value = match.groups() if match else (option, None)
        if name in _OPTIMISING + _PTXAS and value is None:
            value = next(remaining, "")
        if name in _PTXAS:
            parts = re.split(r"[,\s]+", _PTXAS_CONFLICT.sub("", value or ""))
            if any(parts):
                kept.append(f"{name}={','.join(filter(None, parts))}")
        elif name in _DEBUG + _LINES and value:  # Several flags in one string.
            kept.append(value)
        elif name not in _DEBUG + _LINES + _OPTIMISING:
            kept.append(option)
    return [*kept, "-G"]


def nvrtc_options(options: list[str], level: DebugInfo) -> list[str]:
    """With -G alone NVRTC records no static variable of a function, so no `__shared__` array."""
    return debug_options(options, level) + ["-Xcudafe=--debug_mode"] * (level == "full")


def nvcc_options(options: list[str], level: DebugInfo) -> list[str]:
    """nvcc also compiles the host code of a text, whose lines are lost if it is optimised."""
    options = debug_options(options, level)
    if level != "full":
        return options
    return [*("-O0" if _HOST_OPTIMISING.fullmatch(each) else each for each in options), "-g"]

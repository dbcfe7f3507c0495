"""Rows of the variables tree that stand for no variable."""

from dap_cuda.protocol.dap import Variable, VariableHint

READ_ONLY = VariableHint(["readOnly"])


def read_only(name: str, text: str) -> Variable:
    return Variable(name, text, 0, presentation_hint=READ_ONLY)

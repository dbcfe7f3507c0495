"""Rows of the variables tree that stand for no variable."""

from dap_cuda.protocol.dap import Variable, VariableHint, VariablesArguments

# An array that is asked for whole comes in groups of this many, since nvim-dap does not page.
GROUP = 100
MAX_PAGE = 10_000
READ_ONLY = VariableHint(["readOnly"])


class Rows:
    """A parent that lists its children itself."""

    async def expand(self, arguments: VariablesArguments) -> list[Variable]:
        raise NotImplementedError


def read_only(name: str, text: str) -> Variable:
    return Variable(name, text, 0, presentation_hint=READ_ONLY)

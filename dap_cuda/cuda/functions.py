"""The flow of control in GPU functions, read from their machine code."""

from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.sass.flow import Function
from dap_cuda.sass.instructions import Instruction


class Functions:
    """Keeps what it has read, so it must not outlive the modules that are loaded."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._known: list[Function] = []

    async def around(self, address: int) -> Function:
        """Needs a GPU thread selected."""
        for each in self._known:
            if address in each.at:
                return each
        listing = await disassembly.function_around(self._gdb, address)
        if not listing:
            raise GdbError(f"There is no code at {address:#x}.")
        self._known.append(Function([Instruction.parse(i.address, i.text) for i in listing]))
        return self._known[-1]

"""Hands a host breakpoint's condition to cuda-gdb, which spares a stop at each hit.

What cuda-gdb would get wrong depends on types, which only a frame tells. So the first hit at each
address stops, and cuda-gdb then gets the condition as it is rewritten for that address.
"""

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints, condition_for_gdb
from dap_cuda.cuda.coordinates import HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.inspection.data.evaluator import Evaluator


class HostConditions:
    def __init__(
        self, gdb: Gdb, selector: Selector, breakpoints: LogicalBreakpoints, evaluator: Evaluator
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._breakpoints = breakpoints
        self._evaluator = evaluator

    async def was_tested(self, logical: LogicalBreakpoint, thread: ThreadKey) -> bool:
        """Whether cuda-gdb has tested the condition for this hit."""
        physicals = {n: self._breakpoints.physicals[n] for n in logical.numbers.values()}
        handed = {n: each for n, each in physicals.items() if each.conditions is not None}
        if not (handed and isinstance(thread, HostKey)):
            return not logical.tests_each_thread
        (top,) = await self._selector.frames(thread, 1)
        for number, each in handed.items():
            is_here = any(location.address == top.address for location in each.locations)
            if each.conditions is None or not is_here:
                continue
            if top.address in each.conditions:
                return bool(each.conditions[top.address])
            each.conditions[top.address] = await self._rewritten(logical, thread)
            condition = condition_for_gdb(logical.spec.condition, each.conditions)
            await self._gdb.breakpoints.set_condition(number, condition)
        return False

    async def _rewritten(self, logical: LogicalBreakpoint, thread: HostKey) -> str:
        """Empty if only the adapter can test it."""
        try:
            text = await self._evaluator.in_c(thread, logical.spec.condition)
        except GdbGone:
            raise
        except UserError:
            return ""
        # It needs a result of the adapter's, or reads the GPU's memory.
        return "" if "$_dap" in text or "@" in text else text

"""What a breakpoint hit means: a stop, a logged line, or nothing."""

from dap_cuda.breakpoints.launch_conditions import holds
from dap_cuda.breakpoints.log_messages import split_log_message
from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.control.host_conditions import HostConditions
from dap_cuda.control.record_hits import RecordHits
from dap_cuda.cuda.coordinates import GpuKey, ProgramKey, ThreadKey
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import has_effects, truth_of
from dap_cuda.gdb.process import GdbError, GdbGone
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.python_values.access import PythonValues
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.launches.numbers import LaunchNumbers


class Hits:
    def __init__(
        self,
        evaluator: Evaluator,
        python: PythonValues,
        numbers: LaunchNumbers,
        records: RecordHits,
        host: HostConditions,
        editor: Editor,
    ) -> None:
        self._records = records
        self._host = host
        self._numbers = numbers
        self._python = python
        self._evaluator = evaluator
        self._editor = editor

    async def register(
        self, logicals: list[LogicalBreakpoint], thread: ThreadKey, is_known: bool = False
    ) -> StopInfo | None:
        """`is_known` says that their conditions hold."""
        stopping = [
            each
            for each in logicals
            if not each.suspended_by and await self._stops(each, thread, is_known)
        ]
        if not stopping:
            return None
        reason = min((each.spec.stop_reason for each in stopping), key=lambda each: each.name)
        return StopInfo(reason, thread, breakpoint_ids=tuple(each.user.id for each in stopping))

    async def in_c(self, logical: LogicalBreakpoint, thread: GpuKey) -> str:
        """For cuda-gdb to test in any thread that stands here. Empty if it cannot be evaluated."""
        try:
            return await self._evaluator.in_c(thread, logical.spec.condition)
        except GdbError:
            return ""

    async def _holds(self, logical: LogicalBreakpoint, thread: ThreadKey) -> bool:
        spec = logical.spec
        if spec.recorded and (spec.condition == "1" or logical.failure):
            return not logical.failure
        if isinstance(thread, ProgramKey):
            return not spec.condition or await self._python.frames.holds(thread, spec.condition)
        if not spec.condition:
            return True
        # cuda-gdb also stops when a condition of its own fails; a second look tells the two apart.
        if await self._host.was_tested(logical, thread) and has_effects(spec.condition):
            return True
        return await self._evaluator.text(thread, truth_of(spec.condition)) != "0"

    async def _stops(self, logical: LogicalBreakpoint, thread: ThreadKey, is_known: bool) -> bool:
        spec = logical.spec
        try:
            if spec.launches and not holds(spec.launches, await self._numbers.of(thread)):
                return False
            if not (is_known or await self._holds(logical, thread)):
                return False
        except GdbGone:
            raise
        except UserError as error:
            logical.has_stopped = True
            condition = " && ".join(filter(None, [spec.launches, spec.condition]))
            self._editor.say(
                f"Breakpoint {spec} stopped because its condition `{condition}` "
                f"cannot be evaluated: {error}"
            )
            return True
        logical.hits += 1
        if not spec.fires_on(logical.hits):
            return False
        if spec.recorded:
            await self._records.record(logical, thread)
        elif spec.log_message:
            await self._log(spec.log_message, thread)
        return not spec.log_message

    async def _formatted(self, thread: ThreadKey, expression: str) -> str:
        if isinstance(thread, ProgramKey):
            return await self._python.frames.formatted(thread, expression)
        return await self._evaluator.formatted(thread, expression)

    async def _log(self, message: str, thread: ThreadKey) -> None:
        parts = [f"[{thread.describe()}] "] if isinstance(thread, GpuKey) else []
        for text, expression in split_log_message(message):
            try:
                parts.append(await self._formatted(thread, expression) if expression else text)
            except GdbGone:
                raise
            except UserError as error:
                parts.append(f"<{expression}: {error}>")
        self._editor.log("".join(parts))

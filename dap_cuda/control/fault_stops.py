"""Turns a GPU fault into a stop on the thread that caused it, where that can be shown."""

from dap_cuda.checks.running import Checks
from dap_cuda.control.fault_causes import FaultCauses
from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey, linear, short, summarise
from dap_cuda.cuda.culprit import LaneAnalysis, Report
from dap_cuda.cuda.exceptions import key_of, may_be_bad_address
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.verdicts import Evidence, Finding
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.sass.instructions import Access


class FaultStops:
    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        grid: Grid,
        memory: Memory,
        editor: Editor,
        is_live: bool,
        causes: FaultCauses,
        checks: Checks,
    ) -> None:
        self._checks = checks
        self._causes = causes
        self._parts = gdb, selector, grid, memory, is_live
        self._grid = grid
        self._editor = editor

    async def stop_for(
        self, name: str, thread: ThreadKey, site: Frame | None, message: str = ""
    ) -> StopInfo:
        """`name` is the exception's, and `thread` the one that cuda-gdb has focused."""
        thread, fault = await self._find(name, thread, site)
        if isinstance(thread, GpuKey):
            fault = await self._causes.add_to(fault, thread)
        return StopInfo.at_fault(thread, fault.with_message(message))

    async def _find(
        self, name: str, thread: ThreadKey, site: Frame | None
    ) -> tuple[ThreadKey, faults.Fault]:
        if not isinstance(thread, GpuKey):
            return thread, faults.gpu_fault(name, None, site)
        report = await self._analyse(thread, site) if site and may_be_bad_address(name) else None
        if not (report and report.culprits):
            attempt = _attempt(report.access) if report else ""
            return thread, faults.gpu_fault(name, thread.describe(), site, attempt)
        self._grid.culprits = {each.thread: name for each in report.culprits}
        texts = f"GPU fault: {name}", _explain(name, report)
        fault = faults.Fault("gpu", name, *texts, site, _other_addresses(report))
        first = report.culprits[0]
        return first.thread, await self._checks.add_to(fault, first.address)

    async def _analyse(self, thread: GpuKey, site: Frame) -> Report | None:
        try:
            return await LaneAnalysis(*self._parts).run(thread, site.address)
        except GdbError as error:
            self._editor.say(
                f"The faulting thread could not be looked for: {error}\n"
                "That needs cuobjdump and nvdisasm; `dap-cuda doctor` checks for them."
            )
            return None


def _explain(name: str, report: Report) -> str:
    first, *others = report.culprits
    access, thread = report.access, first.thread.describe(report.kernel)
    sentences = [f"GPU {thread} tried to {_attempt(access)}{_whereabouts(name, access, first)}."]
    if others:
        size, threads = report.kernel.block_dim, (each.thread.thread for each in others)
        listed = summarise((linear(each, size), short(each, size)) for each in threads)
        sentences.append(f"So did {len(others)} more of its warp: thread {listed}.")
    if any(each.is_reread for each in report.culprits):
        sentences.append("Part of that address was read from memory again, after the fault.")
    if not report.is_complete:
        sentences.append("Other lanes of the warp may have done so too.")
    return " ".join([*sentences, faults.RAN_PAST])


def _other_addresses(report: Report) -> str:
    first, *others = report.culprits
    listed = "; ".join(
        f"thread {short(each.thread.thread, report.kernel.block_dim)} at {each.address:#x}"
        for each in others
        if each.address not in (None, first.address)
    )
    return listed and f"The other addresses: {listed}."


def _attempt(access: Access) -> str:
    return f"{access.verb} {access.size} byte{'s' * (access.size > 1)}"


def _whereabouts(name: str, access: Access, culprit: Evidence) -> str:
    address = culprit.address
    if address is None:
        return " at an address that is no longer known"
    is_offset = access.space in ("shared", "local")
    place = f" at {address:#x}{f' in {access.space} memory' * is_offset}"
    if address % access.size:
        return f"{place}, which is not a multiple of {access.size}"
    if culprit.finding is Finding.HOST_MEMORY:
        return f"{place}, which is the host's memory"
    if is_offset:
        return f"{place}, which is out of range"
    if "out of range" in key_of(name):
        return f"{place}, past the end of its shared or local memory"
    return f"{place}, where the GPU has no memory"

"""Captures the launch that "captureLaunch" names, before it begins."""

from dataclasses import dataclass
from pathlib import Path

from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.launches.capturing import Capturing
from dap_cuda.launches.following import Hook, Orders
from dap_cuda.launches.shim import Kernel, Launch
from dap_cuda.launches.shim_format import Order, Reach


@dataclass
class AwaitedCapture(Hook):
    capturing: Capturing
    editor: Editor
    name: str
    number: int
    place: Path
    # False where a command, or another process of the job, knows better.
    tells_of_miss: bool
    is_over: bool = False

    @property
    def reach(self) -> Reach:
        return Reach.NONE if self.is_over else Reach.PREBUILT

    @property
    def state(self) -> object:
        return self.is_over

    def concerns(self, kernel: Kernel) -> bool:
        return not self.is_over and self.name in (kernel.name, kernel.symbol)

    async def before(self, kernel: Kernel, number: int) -> Orders:
        if not self.is_over and kernel.module.reach is not Reach.FOREIGN:
            # So that a client can tell what there was, should the launch never come.
            body = {"output": "launched", "data": {"kernel": kernel.name}}
            self.editor.event("output", {"category": "telemetry", **body})
        if not self.concerns(kernel) or number > self.number:
            return Orders()
        if number < self.number:
            return Orders(ask_at=self.number)
        await self.capturing.prepare(kernel)
        return Orders(Order.HOLD | Order.KEEP | Order.ASK_READY, number + 1)

    def on_exit(self) -> None:
        if not self.is_over and self.tells_of_miss:
            self.editor.alert(f"Nothing was captured: {self.name} had no launch {self.number}.")

    async def on_ready(self, launch: Launch, thread: ThreadKey) -> StopInfo | None:
        if self.concerns(launch.kernel) and launch.number == self.number:
            self.is_over = True
            try:
                folder, said = await self.capturing.save(launch, self.place)
                body = {"category": "console", "data": {"capture": str(folder)}}
            except UserError as error:
                said, body = str(error), {"category": "important", "data": {"capture": None}}
            self.editor.event("output", {"output": f"{said}\n", **body})
        return None

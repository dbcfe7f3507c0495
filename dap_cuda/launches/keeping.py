"""Has the shim keep the inputs of each launch that may stop at a breakpoint."""

from dataclasses import dataclass

from dap_cuda.launches.following import Hook, Launches, Orders
from dap_cuda.launches.placement import Placement
from dap_cuda.launches.shim import Kernel, Launch
from dap_cuda.launches.shim_format import Order, Reach, Refusal


@dataclass
class Keeping(Hook):
    launches: Launches
    placement: Placement
    # A slow kernel ends `blocks_launches`, but the program is still one that may be held.
    _may_hold: bool = False

    @property
    def reach(self) -> Reach:
        stopping = (each for each in self.placement.on_gpu if not each.spec.log_message)
        return max(map(self.placement.reach_of, stopping), default=Reach.NONE)

    @property
    def state(self) -> object:
        return self.reach, [bool(each.suspended_by) for each in self.placement.on_gpu]

    @property
    def orders(self) -> Orders:
        """For a launch that may stop."""
        is_on = self.launches.most_kept and self._may_hold
        return Orders(Order.HOLD | Order.KEEP) if is_on else Orders()

    def concerns(self, kernel: Kernel) -> bool:
        here = self.placement.surely_within(kernel)
        return any(not (each.spec.log_message or each.suspended_by) for each in here)

    async def sync(self) -> None:
        self._may_hold |= self.launches.target.blocks_launches

    async def before(self, kernel: Kernel, number: int) -> Orders:
        return self.orders if self.concerns(kernel) else Orders()

    def why_not_kept(self, launch: Launch | None) -> str:
        """The end of a sentence, or "" if they are kept."""
        if self.launches.why_not:
            return self.launches.why_not
        if launch and launch.refusal is not Refusal.NOT_ASKED:
            limit = self.launches.most_kept >> 20
            return _REFUSALS[launch.refusal].format(limit=limit, address=launch.refused_at)
        if not self.launches.most_kept:
            return '"maxKeptMiB" is 0'
        if not self._may_hold:
            return 'the host does not wait for launches here (see "launchBlocking")'
        return (
            "that takes a breakpoint in the kernel's own body as it is launched, and no graph. "
            "They are also dropped if the kernel seems to wait for the host"
        )


_REFUSALS = {
    Refusal.NONE: "",
    Refusal.BUSY: "an earlier kernel was still running at its launch",
    Refusal.TOO_LARGE: 'its arrays take over {limit} MiB. Raise "maxKeptMiB", and restart',
    Refusal.TOO_MANY: "it has over 1,024 arrays or arguments",
    Refusal.ON_HOST: "it reaches the host's memory at {address:#x}, which the host may be using",
    Refusal.UNREADABLE: "the memory at {address:#x} could not be read",
}

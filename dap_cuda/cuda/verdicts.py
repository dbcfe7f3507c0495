"""From the evidence on each lane of a faulted warp to the lanes that can be named."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from dap_cuda.cuda.coordinates import GpuKey


class Finding(Enum):
    """About a lane, if it ran the faulting instruction."""

    HARMLESS = auto()
    BAD = auto()
    # Its address looks bad, but something innocent could make it look so.
    DOUBTFUL = auto()
    # Bad, unless this GPU can reach the host's ordinary memory.
    HOST_MEMORY = auto()
    UNKNOWN = auto()
    # Its registers show that it did not run the instruction.
    ELSEWHERE = auto()


@dataclass(frozen=True)
class Evidence:
    thread: GpuKey
    finding: Finding
    address: int | None = None
    # Whether the address rests on memory as it is now, and not on registers alone.
    is_reread: bool = False


@dataclass(frozen=True)
class LaneGroup:
    """Lanes that all ran the instruction, or of which none did."""

    lanes: Sequence[Evidence]
    is_certain: bool

    @property
    def suspects(self) -> list[Evidence]:
        if any(each.finding is Finding.ELSEWHERE for each in self.lanes):
            return []
        return [each for each in self.lanes if each.finding is not Finding.HARMLESS]


def name_culprits(lane_groups: Sequence[LaneGroup], may_have_left: bool) -> list[Evidence]:
    """`may_have_left` is whether a lane can have faulted and then exited."""
    certain = LaneGroup(
        [lane for each in lane_groups if each.is_certain for lane in each.lanes], True
    )
    if proven := _with(Finding.BAD, certain.suspects):
        return proven
    # One lane did fault. So if all others are cleared, weaker evidence will do.
    others = (each for each in lane_groups if not each.is_certain)
    left = [each for each in (certain, *others) if each.suspects]
    if len(left) != 1 or may_have_left:
        return []
    suspects = left[0].suspects
    if proven := _with(Finding.BAD, suspects):
        return proven
    if suspects == _with(Finding.HOST_MEMORY, suspects):
        return suspects
    is_alone = len(lane_groups) == len(certain.lanes) == 1
    has_sign = suspects[0].finding is not Finding.UNKNOWN or is_alone
    return suspects if len(suspects) == 1 and has_sign else []


def _with(finding: Finding, lanes: Sequence[Evidence]) -> list[Evidence]:
    return [each for each in lanes if each.finding is finding]

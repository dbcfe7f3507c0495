"""What `dap-cuda watch` stores about each rank. Users keep it, so fields may only be added."""

from typing import Literal

from dap_cuda.protocol.base import Struct
from dap_cuda.protocol.report import Frame, Part, Stop

VERSION = 1


class Run(Part):
    version: int
    # The same on each host.
    job: str
    # Only to choose between jobs. No order of failures rests on a clock.
    started: float


class Ending(Part):
    # `status` is an exit with another than 0. `gone` left no trace.
    kind: Literal["fault", "exception", "signal", "timeout", "exited", "status", "gone"]
    text: str
    # False if it may be the result of another rank's end.
    is_own: bool = False


class Pending(Part):
    number: int
    op: str
    shapes: str
    place: Frame | None


class ProcessGroup(Part):
    """From PyTorch's flight recorder. Collectives count from 1."""

    name: str
    size: int
    entered: int
    pending: Pending | None


class Record(Part):
    version: int
    rank: int | None
    size: int | None
    host: str
    pid: int
    slurm_job: str | None = None
    # Slurm's name for the host, which need not be its own.
    slurm_node: str | None = None
    stop: Stop | None = None
    # Whether that is from a look, after which the rank ended with no stack.
    is_stop_earlier: bool = False
    ending: Ending | None = None
    groups: list[ProcessGroup] = []
    # Of the ranks that share its folder, it was the first to be seen failing.
    is_first: bool = False
    # The request for a look that it has last answered.
    look: str = ""


class JobBody(Struct):
    """The event that says that the debug session is of a job's folder."""

    size: int


class OpenRankArguments(Struct):
    thread_id: int
    what: Literal["attach", "dump"]


class RankBody(Struct):
    """The name of the child debug session."""

    name: str

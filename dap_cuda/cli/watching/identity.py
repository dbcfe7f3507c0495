"""Which rank of which job a process is, by what its launcher has set."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

# The innermost launcher comes first. A batch script has a SLURM_PROCID, but no step.
_RANK_AND_SIZE = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
# Each is the same in all ranks of a job.
_OF_THE_JOB = (
    *("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
    *("TORCHELASTIC_RUN_ID", "MASTER_PORT"),
)


@dataclass(frozen=True)
class Identity:
    rank: int | None = None
    size: int | None = None
    launch: str = ""
    slurm_job: str | None = None
    # Each host counts them by itself, so they are no part of the job's name.
    restarts: str = ""
    slurm_node: str | None = None

    def has_rank_of(self, other: "Identity") -> bool:
        """Whether both have one rank and size, whatever else a script has set in between."""
        return self.rank is not None and (self.rank, self.size) == (other.rank, other.size)

    @property
    def job(self) -> str:
        """For a folder. It is the same on each host."""
        digest = hashlib.sha256(ascii((self.launch, self.size)).encode()).hexdigest()[:8]
        return f"slurm{self.slurm_job}.{digest}" if self.slurm_job else f"job.{digest}"


def identity_in(variables: Mapping[str, str]) -> Identity:
    pairs = ((_number(variables, rank), _number(variables, size)) for rank, size in _RANK_AND_SIZE)
    rank, size = next((each for each in pairs if None not in each), (None, None))
    slurm_job = _number(variables, "SLURM_JOB_ID")
    return Identity(
        rank,
        size,
        " ".join(variables.get(name, "") for name in _OF_THE_JOB),
        None if slurm_job is None else str(slurm_job),
        variables.get("TORCHELASTIC_RESTART_COUNT", ""),
        variables.get("SLURMD_NODENAME"),
    )


def _number(variables: Mapping[str, str], name: str) -> int | None:
    text = variables.get(name, "")
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None

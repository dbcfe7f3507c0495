"""The configurations that open one rank of a watched job."""

import os
import re
import socket
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.protocol.ranks import Record

# A folder may come from anyone, and these go on a command line.
_HOST = re.compile(r"\w[\w.-]*", re.ASCII)


def dump_of(rank: int, record: Record) -> dict[str, Any]:
    if not (record.stop and record.stop.dump and os.path.exists(record.stop.dump)):
        raise UserError(f"Rank {rank} has left no GPU core dump in this folder.")
    return {"coreFile": record.stop.dump}


def attach_to(rank: int, record: Record) -> dict[str, Any]:
    if record.ending:
        raise UserError(f"Rank {rank} is no longer running: {record.ending.text}.")
    process = {"processId": record.stop.pid or record.pid if record.stop else record.pid}
    if record.host == socket.gethostname():
        return process
    is_in_slurm = (record.slurm_job or "").isdecimal()
    host = (record.slurm_node or record.host.partition(".")[0]) if is_in_slurm else record.host
    if not _HOST.fullmatch(host):
        raise UserError(f"The record of rank {rank} names no host: {host!r}.")
    if not is_in_slurm:
        return process | {"ssh": host}
    step = [f"--jobid={record.slurm_job}", "--overlap", "--nodes=1", "--ntasks=1", "--unbuffered"]
    server = ["cuda-gdbserver", "--once", "--multi", "-"]
    return process | {"target": {"command": ["srun", *step, f"--nodelist={host}", *server]}}

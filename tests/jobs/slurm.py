"""A real Slurm cluster, on a network of its own."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.host.remote import private_network, require
from tests.jobs.support import started, until

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def slurm(env):
    """Yields the words that run a command in a cluster of one node, and their environment."""
    daemons = [require(name) for name in ("slurmctld", "slurmd")]
    if os.geteuid():
        pytest.skip("Slurm's daemons need root")
    with contextlib.ExitStack() as stack:
        # Its sockets need a short path.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(SLURM_CONF.format(host=host, folder=folder))
        env = env | {"SLURM_CONF": str(folder / "slurm.conf"), "RES_OPTIONS": "attempts:0"}
        inside = stack.enter_context(private_network())
        # Or `getaddrinfo` finds no address, not even loopback's.
        subprocess.run([*inside, "ip", "address", "add", "10.0.0.1/24", "dev", "lo"], check=True)
        for daemon in daemons:
            log = stack.enter_context((folder / f"{Path(daemon).name}.log").open("w"))
            stack.enter_context(started(env, *inside, daemon, "-D", stdout=log, stderr=log))
        sinfo = [*inside, "sinfo", "--noheader", "--format=%T"]
        until(lambda: subprocess.run(sinfo, env=env, capture_output=True).stdout == b"idle\n")
        yield inside, env

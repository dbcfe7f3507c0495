"""What is made of a launcher's arguments and of a server's command."""

import shlex
import sys
from pathlib import Path

import pytest

from dap_cuda.protocol.config import AttachConfig, parse_config
from dap_cuda.targets.launchers import catching_native_workers
from dap_cuda.targets.remote.route import route_of


@pytest.mark.parametrize(
    ("prefix", "has_shell"),
    [
        ("", True),
        ("ssh -p 22 -qT -oA=b me@box", True),
        ("docker exec -i box", True),
        ("ssh box sudo docker exec -i box", True),
        ("kubectl -n jobs exec -i pod --", True),
        ("srun --jobid=7 --overlap -u", True),
        ("ssh login srun --overlap --jobid=7", True),
        ("srun --jobid=7", False),
        ("srun --overlap", False),
        ("srun --jobid=7 --overlap docker run -i image", False),
        ("srun --gpus=1", False),
        ("docker run -i image", False),
        ("ssh login srun --gpus=1", False),
        ("ssh box docker run -i image", False),
        ("srun apptainer exec --nv image.sif", False),
    ],
)
def test_second_shell_never_starts_a_second_job(prefix, has_shell):
    config, _ = parse_config({"target": {"command": f"{prefix} cuda-gdbserver -"}}, AttachConfig)
    assert route_of(config).shell == ((*shlex.split(prefix), "sh") if has_shell else ())


@pytest.mark.parametrize(
    ("command", "caught"),
    [
        ("mpirun -n 2 ./gpu ./gpu", [3]),
        ("mpirun -n 2 env A=1 gpu", [5]),
        ("mpirun -n 1 ./gpu : -n 1 ./gpu", [3, 7]),
        ("torchrun --no-python ./gpu", [2]),
        ("mpirun ./script.sh ./gpu", []),
        ("mpirun python train.py ./gpu", []),
        ("mpirun -x libk.so ./script.sh", []),
        ("torchrun -m train --tool ./gpu", []),
        ("./script.sh ./gpu", []),
    ],
)
def test_only_a_launchers_own_gpu_program_is_stood_in_for(tmp_path, command, caught):
    gpu_code = b"\x7fELF .nv_fatbin"
    for name, content in (("gpu", gpu_code), ("libk.so", gpu_code), ("script.sh", b"#!/bin/sh")):
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    words = command.split()
    changed = catching_native_workers(words, str(tmp_path), {"PATH": "/usr/bin:/bin"}, Path("/run"))
    for at in range(len(words)):
        if at in caught:
            assert changed[at] == sys.executable
            changed[at : changed.index(f"{tmp_path}/gpu", at) + 1] = [words[at]]
    assert changed == words

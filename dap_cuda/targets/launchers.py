"""Programs whose job is to start workers."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from dap_cuda.agent import HUB_SOCKET, handover
from dap_cuda.targets.scripts import script_command

_LAUNCHERS = frozenset(
    {"mpirun", "mpiexec", "orterun", "prterun", "oshrun", "srun", "horovodrun", "deepspeed"}
    | {"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate"}
)


def is_launcher(program_or_module: str) -> bool:
    name = os.path.basename(program_or_module)
    return name in _LAUNCHERS or name.startswith(("mpirun.", "mpiexec."))


def catching_native_workers(
    argv: list[str], cwd: str, env: Mapping[str, str], run_folder: Path
) -> list[str]:
    """Has each GPU executable among a launcher's arguments wait for its debug session.

    A worker in Python needs none of this, as the agent is in it.
    """
    at = next((at for at, word in enumerate(argv[:3]) if is_launcher(word)), len(argv))
    changed, is_awaited = argv[: at + 1], True
    for word in argv[at + 1 :]:
        nearby = os.path.join(cwd, word)
        path = shutil.which(nearby) or shutil.which(word, path=env.get("PATH"))
        if is_awaited and path and handover.has_gpu_code(path):
            changed += script_command(handover.__file__, run_folder / HUB_SOCKET)
            word, is_awaited = os.path.abspath(path), False
        # MPI's way to start several programs.
        is_awaited |= word == ":"
        changed.append(word)
    return changed

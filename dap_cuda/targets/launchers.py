"""Programs whose job is to start workers."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from dap_cuda.agent import HUB_SOCKET, handover
from dap_cuda.gdb.apart import script_command

_OF_ANY_PROGRAM = re.compile(r"mpirun(\..*)?|mpiexec(\..*)?|orterun|prterun|oshrun|srun")
_OF_PYTHON = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|accelerate|deepspeed|horovodrun"
)
_IS_PYTHONS = re.compile(r"python[\d.]*t?|.*\.py")
_LIBRARY = re.compile(r".*\.so(\.[\d.]+)?")


def is_launcher(program_or_module: str) -> bool:
    name = os.path.basename(program_or_module)
    return bool(_OF_ANY_PROGRAM.fullmatch(name) or _OF_PYTHON.fullmatch(name))


def catching_native_workers(
    argv: list[str], cwd: str, env: Mapping[str, str], run_folder: Path
) -> list[str]:
    """Has each GPU executable among a launcher's arguments wait for its debug session.

    A worker in Python needs none of this, as the agent is in it.
    """
    at = next((at for at, word in enumerate(argv[:3]) if is_launcher(word)), None)
    if at is None:
        return argv
    is_python_only = _OF_PYTHON.fullmatch(os.path.basename(argv[at]))
    if is_python_only and not {"--no-python", "--no_python"} & set(argv):
        return argv
    changed, is_awaited = argv[: at + 1], True
    for word in argv[at + 1 :]:
        nearby = shutil.which(os.path.join(cwd, word))
        path = nearby or shutil.which(word, path=env.get("PATH"))
        if not is_awaited or _LIBRARY.fullmatch(word):
            pass
        elif path and handover.has_gpu_code(path):
            changed += script_command(handover.__file__, run_folder / HUB_SOCKET)
            word, is_awaited = os.path.abspath(path), False
        elif nearby or _IS_PYTHONS.fullmatch(os.path.basename(word)):
            # This is the program, and the rest are its arguments. A tool such as `numactl` is not.
            is_awaited = False
        # MPI's way to start several programs.
        is_awaited |= word == ":"
        changed.append(word)
    return changed

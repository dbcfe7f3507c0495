"""Registers the kernel with Jupyter."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

from dap_cuda.errors import UserError
from dap_cuda.notebook import launcher

NAME = "dap-cuda"
_OLDEST_IPYKERNEL = 6, 29
_LOOK_SECONDS = 120
_VERSION = "import ipykernel; print('\\nipykernel', *ipykernel.version_info[:2])"


def install(python: str, prefix: str | None) -> str:
    """Returns what to tell the user."""
    # Not its real path, which would be outside a virtual environment.
    if (found := shutil.which(os.path.expanduser(python))) is None:
        raise UserError(f"There is no interpreter {python}. Give --python the path of one.")
    _check_ipykernel(python := os.path.abspath(found))
    spec = {
        # VS Code takes the first word for the interpreter of the cells.
        "argv": [python, launcher.__file__, sys.executable, "-f", "{connection_file}"],
        "display_name": "Python (dap-cuda)",
        "language": "python",
        # A signal would not reach a kernel that is stopped on the GPU.
        "interrupt_mode": "message",
        "metadata": {"debugger": True, "supported_encryption": ["curve"]},
    }
    prefix = prefix and os.path.abspath(os.path.expanduser(prefix))
    with tempfile.TemporaryDirectory() as scratch:
        # The installed folder gets its permissions, which must let a prefix's other users in.
        (folder := Path(scratch, NAME)).mkdir()
        (folder / "kernel.json").write_text(json.dumps(spec, indent=1) + "\n")
        try:
            place = KernelSpecManager().install_kernel_spec(
                str(folder), NAME, user=not prefix, prefix=prefix or None
            )
        except OSError as error:
            raise UserError(
                f"Cannot write {error.filename}: {error.strerror}. Choose another place with "
                "--user or --prefix."
            ) from None
    return f'Installed the kernel "{spec["display_name"]}" in {place}. It runs cells with {python}.'


def _check_ipykernel(python: str) -> None:
    try:
        look = subprocess.run(
            [python, "-c", _VERSION],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_LOOK_SECONDS,
            cwd="/",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"Cannot run {python}: {error}. Give --python another one.") from None
    match look.stdout.split()[-3:]:
        case ["ipykernel", major, minor] if (int(major), int(minor)) >= _OLDEST_IPYKERNEL:
            return
        case ["ipykernel", major, minor]:
            problem = f"has ipykernel {major}.{minor}, which is too old"
        case _:
            cause = look.stderr.strip().rpartition("\n")[2] or "it printed no version"
            problem = f"cannot import ipykernel ({cause})"
    raise UserError(
        f"{python} {problem}. Run `{python} -m pip install -U ipykernel`, or give --python the "
        "interpreter that is to run your cells."
    )

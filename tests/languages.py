"""The kernel languages that are written in Python, each with a program of the same form."""

import functools
import os
import subprocess
import sys

import pytest

from tests.support import Marked

# By name: the module that must be there, and the program.
LANGUAGES = {
    name: (module, Marked(f"libraries/with_{name}.py"))
    for name, module in {
        "gluon": "triton",
        "helion": "helion",
        "pallas": "jax_plugins",
        "cutile": "cuda.tile",
        "tilelang": "tilelang",
        "cute": "cutlass.cute",
        "numba_mlir": "numba_cuda_mlir",
        "warp": "warp",
    }.items()
}


def program(name):
    return LANGUAGES[name][1]


def config_for(name, /, *args, **more):
    """Skips the test unless an interpreter has the library."""
    module, script = LANGUAGES[name]
    python = _python_with(module) or pytest.skip(f"needs {module}")
    return {"program": script.path, "python": python, "args": list(map(str, args))} | more


@functools.cache
def _python_with(module):
    others = os.environ.get("DAP_CUDA_LIBRARY_PYTHONS", "").split(os.pathsep)
    check = f"import importlib.util as u; exit(not u.find_spec({module!r}))"
    for python in filter(None, [sys.executable, os.environ.get("DAP_CUDA_TORCH_PYTHON"), *others]):
        if subprocess.run([python, "-c", check], capture_output=True).returncode == 0:
            return python
    return None

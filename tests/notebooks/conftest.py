import contextlib
import os
import platform
import sys
from pathlib import Path

import pytest

from dap_cuda.errors import UserError
from dap_cuda.notebook.kernelspec import install
from tests.notebooks.notebook import SECONDS, notebook
from tests.support import TAG, eventually, tagged_processes


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    install(sys.executable, str(folder := tmp_path_factory.mktemp("prefix")))
    return folder


@pytest.fixture
def jupyter_env(adapter_env, tmp_path):
    own = {name: str(tmp_path / name) for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR")}
    return adapter_env | own | {"DAP_CUDA_LOG": str(tmp_path / "traffic.log")}


@pytest.fixture
def start_kernel(prefix, jupyter_env, tmp_path):
    """Each is killed at the end, after which all of its processes must end by themselves."""

    @contextlib.asynccontextmanager
    async def start(prefix=prefix, env=None, **options):
        # ipykernel leaves a C library's output alone if it sees this.
        whole = {k: v for k, v in jupyter_env.items() if k != "PYTEST_CURRENT_TEST"} | (env or {})
        async with notebook(prefix, whole, tmp_path, **options) as opened:
            yield opened
        await eventually(lambda: not tagged_processes(jupyter_env[TAG]), SECONDS)

    return start


@pytest.fixture
async def kernel(start_kernel):
    async with start_kernel() as opened:
        yield opened


@pytest.fixture(scope="session")
def torch_prefix(tmp_path_factory, torch_python):
    """For an interpreter that has no dap-cuda, and is another version of Python."""
    try:
        install(torch_python, str(folder := tmp_path_factory.mktemp("prefix")))
    except UserError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    return folder


@pytest.fixture(params=["prefix", "torch_prefix"])
def any_prefix(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def any_kernel(start_kernel, any_prefix):
    async with start_kernel(any_prefix) as opened:
        yield opened


@pytest.fixture(scope="session")
def driver(build):
    """A stand-in for libcuda.so.1."""
    if platform.machine() != "x86_64":
        pytest.skip("the stand-in is for x86-64")
    built = Path(build("cc", "fake_driver.c", "-shared", "-fPIC", "-O1"))
    return built.rename(built.with_name("libcuda.so.1"))

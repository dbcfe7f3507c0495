import asyncio
import compileall
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid

import hypothesis
import pytest

from dap_cuda.agent.handover import allow_tracing
from dap_cuda.gdb.problems import has_gpu
from tests.family import Family
from tests.support import PROGRAMS, ROOT, TAG, Dap, no_run_folder, tagged_processes

pytest_plugins = ["tests.replay.plugin"]
hypothesis.settings.register_profile("fuzz", max_examples=5000, deadline=None)
hypothesis.settings.register_profile("default", derandomize=True, deadline=None)


def pytest_sessionstart():
    # An editable install has no bytecode. If Python may write none, each adapter would compile it.
    compileall.compile_dir(ROOT / "dap_cuda", quiet=2)


def pytest_xdist_auto_num_workers():
    """Tests spend about half of their time waiting, so `-n auto` starts two workers a core."""
    return int(os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", 2 * len(os.sched_getaffinity(0))))


def pytest_collection_modifyitems(items):
    if not has_gpu():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture
async def adapter_env(tmp_path):
    """The environment for an adapter. Afterwards no process or temporary file of its remains."""
    tag = uuid.uuid4().hex
    with tempfile.TemporaryDirectory() as scratch:
        yield os.environ | {TAG: tag, "TMPDIR": scratch, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        for _ in range(200):
            if not (left := tagged_processes(tag)):
                break
            await asyncio.sleep(0.01)
        described = [process.cmdline() for process in left]
        for process in left:
            process.kill()
        assert not described
        assert no_run_folder({"TMPDIR": scratch})


@pytest.fixture
async def dap(adapter_env, tmp_path, tape):
    """A client of a real adapter process, which drives the real cuda-gdb or a recording of it."""
    client = Dap(adapter_env, tmp_path / "traffic.log")
    client.command = tape or client.command
    async with client:
        yield client
    assert client.process.returncode == 0
    client.check_transcript()


@pytest.fixture
def running(adapter_env):
    """Starts a program that anyone may attach to, and waits for its first line."""
    started = []

    def prepare():
        allow_tracing(-1)
        # A shell has its background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def start(*argv, env=None, **options):
        process = subprocess.Popen(
            list(map(str, argv)),
            env=adapter_env | (env or {}),
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=prepare,
            **options,
        )
        started.append(process)
        process.first_line = process.stdout.readline()
        return process

    yield start
    for process in started:
        process.kill()
        for stream in filter(None, [process.stdin, process.stdout, process.stderr]):
            stream.close()
        process.wait(10)


@pytest.fixture
async def family(adapter_env, tmp_path):
    """A client that opens child debug sessions when asked to, as an editor does."""
    async with Family(adapter_env, tmp_path / "traffic.log") as client:
        yield client
    client.check_transcript()


@pytest.fixture(scope="session")
def torch_python():
    """An interpreter that has PyTorch and Triton. A build for the CPU will do."""
    own = importlib.util.find_spec("torch") and sys.executable
    return os.environ.get("DAP_CUDA_TORCH_PYTHON", own) or pytest.skip("needs PyTorch")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    def compile_program(compiler, source, *flags):
        output = tmp_path_factory.mktemp("build") / "program"
        if "-arch=native" in flags and not has_gpu():
            # Only a replay gets this far, and it does not run the program.
            return shutil.copy(shutil.which("true"), str(output))
        if compiler != "cc" and not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        subprocess.run([compiler, *flags, PROGRAMS / source, "-o", output], check=True)
        return str(output)

    return compile_program


@pytest.fixture(scope="session")
def host(build):
    return build("cc", "host.c", "-g", "-O0", "-pthread", "-Wl,--no-as-needed", "-ldl")

import os
import subprocess
import sys

import pytest

from tests.support import PROGRAMS, Marked

OTHER_PYTHON = "DAP_CUDA_OTHER_PYTHON"


@pytest.fixture(scope="session", params=["same", "other"])
def python(request):
    """The adapter's own interpreter, and one of another version that has nothing installed."""
    if request.param == "same":
        return sys.executable
    if not (other := os.environ.get(OTHER_PYTHON)):
        pytest.skip(f"needs a second Python, named by {OTHER_PYTHON}")
    return other


@pytest.fixture(scope="session")
def mixed(python, tmp_path_factory):
    """Makes the configuration for a function of `mixed/main.py`, whose C extension it builds."""
    folder = tmp_path_factory.mktemp("extension")
    ask = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python, "-c", ask], text=True).strip()
    flags = ["-g", "-O0", "-shared", "-fPIC", f"-I{headers}", "-o", folder / "native.so"]
    subprocess.run(["cc", PROGRAMS / "mixed" / "native.c", *flags], check=True)

    def config(function, **more):
        program, env = Marked("mixed/main.py").path, {"PYTHONPATH": str(folder)}
        return {"program": program, "python": python, "args": [function], "env": env, **more}

    return config

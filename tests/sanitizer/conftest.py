import shlex
import sys
from pathlib import Path

import pytest


@pytest.fixture
def adapter_env(adapter_env, tmp_path):
    words = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("stand_in.py"))])
    (script := tmp_path / "compute-sanitizer").write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    script.chmod(0o755)
    return adapter_env | {"DAP_CUDA_SANITIZER": str(script)}

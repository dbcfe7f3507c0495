import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.dump.test_inspection import WRECK
from tests.support import GRID


@pytest.mark.skipif(
    not (shutil.which("nvim") and os.environ.get("NVIM_DAP")),
    reason="needs nvim, and a checkout of nvim-dap in $NVIM_DAP",
)
def test_focus_moves_without_resuming(adapter_env, tmp_path):
    script = Path(__file__).with_name("nvim_dap.lua")
    command = ["nvim", "--headless", "--clean", "-l", script, sys.executable, *WRECK.values()]
    env = adapter_env | {"XDG_STATE_HOME": str(tmp_path)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    first = {
        "thread": "wreck: block 1,1 thread 1,0,0 (warp faulted)",
        "line": GRID.poke,
        "id": "301",
    }
    moved = {"thread": "wreck: block 0,1 thread 3,2,1", "line": GRID.park, "id": "252"}
    assert json.loads(done.stdout) == {"resumes": 0, "stops": [first, moved, moved]}

"""Real Emacs, with the configurations from the docs. The scenarios are in `emacs/`."""

import glob
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.editors.documented import require, snippet, user_env
from tests.editors.test_helix import SCRIPT
from tests.support import DUMPS, GRID

SCENARIOS = Path(__file__).with_name("emacs")
DEBIAN = "/usr/share/emacs/site-lisp/elpa-src"


def play(client, load_path, env, folder):
    emacs = require(os.environ.get("DAP_CUDA_EMACS"), "Emacs 29 or later in $DAP_CUDA_EMACS")
    (folder / "script.py").write_text(SCRIPT)
    shutil.copy(GRID.path, folder)
    dump = json.dumps(str(DUMPS / "wreck.nvcudmp.xz"), ensure_ascii=False)
    command = [emacs, "-Q", "--batch", *(f"--directory={each}" for each in load_path)]
    command += ["--eval", f"(setq given '(:dump {dump} :park {GRID.park}))"]
    command += ["--eval", snippet("elisp", f"'{client}\n")]
    command += ["-l", SCENARIOS / "common.el", "-l", SCENARIOS / f"with-{client}.el"]
    env = user_env(env, folder / "home")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not os.environ.get("DAPE"), reason="needs a checkout of dape in $DAPE")
def test_dape(adapter_env, tmp_path):
    play("dape", [os.environ["DAPE"]], adapter_env, tmp_path)


def test_dap_mode(adapter_env, tmp_path):
    require(glob.glob(f"{DEBIAN}/dap-mode-*"), "Debian's elpa-dap-mode")
    play("dap-mode", glob.glob(f"{DEBIAN}/*"), adapter_env, tmp_path)

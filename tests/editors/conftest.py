import os
import sys
from pathlib import Path

import pytest

from tests.editors.vscode import DARK, install, vscode

ADAPTER = str(Path(sys.executable).with_name("dap-cuda"))


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "script.py").write_text("import sys\nanswer = 6 * 7\nprint(answer, sys.prefix)\n")
    return folder


@pytest.fixture
def editor(adapter_env, tmp_path, workspace):
    folder = tmp_path / "vscode"
    env = adapter_env | {"EXTENSIONS_GALLERY": "{}", "XDG_CONFIG_HOME": str(folder)}
    install(folder, os.environ.get("DAP_CUDA_VSIX"), env)

    def start(theme=DARK, adapter=ADAPTER, is_trusted=True, more_env=None):
        settings = {"workbench.colorTheme": theme, "dap-cuda.adapterPath": adapter}
        return vscode(folder, workspace, env | (more_env or {}), settings, is_trusted)

    start.install = lambda vsix: install(folder, vsix, env)
    return start

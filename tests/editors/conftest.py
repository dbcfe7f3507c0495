import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.editors.vscode import DARK, code_server, install, unpack, vscode

ADAPTER = str(Path(sys.executable).with_name("dap-cuda"))


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "script.py").write_text("import sys\nanswer = 6 * 7\nprint(answer, sys.prefix)\n")
    return folder


class Editor:
    """Starts VS Code. That is slow, so each test goes through several scenes in one window."""

    def __init__(self, folder, workspace, env):
        code_server(folder)
        self._folder, self._workspace = folder, workspace
        self._env = env | {"EXTENSIONS_GALLERY": "{}", "XDG_CONFIG_HOME": str(folder)}
        self.vsix = os.environ["DAP_CUDA_VSIX"]
        self.adapter = folder / "dap-cuda"
        folder.mkdir()
        self.run_adapter_as(ADAPTER)

    def run_adapter_as(self, *words):
        """From the next debug session on. A changed setting would apply at some unknown time."""
        self.adapter.unlink(missing_ok=True)
        self.adapter.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        self.adapter.chmod(0o755)

    def __call__(self, is_trusted=True):
        unpack(self._folder, self.vsix)
        settings = {"workbench.colorTheme": DARK, "dap-cuda.adapterPath": str(self.adapter)}
        return vscode(self._folder, self._workspace, self._env, settings, is_trusted)

    def fresh(self, env, *extensions):
        """With the extension installed as a user does it, and no adapter named."""
        for vsix in (self.vsix, *extensions):
            install(self._folder, vsix, self._env)
        settings = {"workbench.colorTheme": DARK}
        return vscode(self._folder, self._workspace, self._env | env, settings)


@pytest.fixture
def editor(adapter_env, tmp_path, workspace):
    return Editor(tmp_path / "vscode", workspace, adapter_env)

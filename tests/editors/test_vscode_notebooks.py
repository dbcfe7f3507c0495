"""Debug Cell in a real VS Code, with Microsoft's Jupyter extension."""

import json
import os
import sys

import pytest

from dap_cuda.notebook.kernelspec import install
from tests.notebooks.test_kernel_strings import BUILDS

# The extension counts a cell's lines from the first that is not blank.
CELLS = [
    BUILDS,
    '\n\nSOURCE = """\nextern "C" int twice(int value) {\n  int doubled = 2 * value;\n'
    '  return doubled;\n}\n"""',
    "\nnumber = 21\nanswer = built(SOURCE).twice(number)\nprint(answer)",
]


@pytest.fixture
def jupyter_extension():
    if not (vsix := os.environ.get("DAP_CUDA_JUPYTER_VSIX")):
        pytest.skip("needs DAP_CUDA_JUPYTER_VSIX, as that extension is in no package registry")
    return vsix


async def test_debug_cell(editor, workspace, tmp_path, jupyter_extension):
    install(sys.executable, str(tmp_path))
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "cells": [blank | {"source": e} for e in CELLS]}
    notebook["metadata"] = {"language_info": {"name": "python"}}
    (workspace / "cells.ipynb").write_text(json.dumps(notebook))
    env = {
        "JUPYTER_PATH": str(tmp_path / "share/jupyter"),
        "JUPYTER_DATA_DIR": str(tmp_path / "jupyter"),
        "IPYTHONDIR": str(tmp_path / "ipython"),
    }
    async with editor.fresh(env, jupyter_extension) as code:
        page, expect = code.page, code.expect
        await page.set_viewport_size({"width": 1400, "height": 1400})
        frames = page.locator(".debug-call-stack .stack-frame .line-number")
        toolbar = page.locator(".notebook-toolbar-container")

        async def press(line, key):
            await page.locator(".notebook-editor .view-line", has_text=line).first.click()
            await page.keyboard.press(key)

        async def debug_into_the_string():
            await press("number = 21", "Control+Shift+Alt+Enter")
            await expect(frames).to_have_text(["3:1"])
            await code.shows("number", "21")
            await code.command("Debug: Continue")
            await expect(frames).to_have_text(["6:1", "3:1"])
            await code.shows("doubled", "42")

        # Until the extensions' commands have arrived, a notebook opens as JSON.
        await code.command("Jupyter: Show Output")
        await code.command("View: Toggle Panel Visibility")
        await page.locator(".explorer-folders-view").get_by_text("cells.ipynb").dblclick()
        await choose_kernel(code)
        await press("import ctypes", "Shift+Enter")
        await press("return doubled", "F9")
        await page.keyboard.press("Shift+Enter")
        await expect(page.locator(".codicon-notebook-state-success")).to_have_count(2)
        await press("answer =", "F9")

        await debug_into_the_string()
        await code.command("Debug: Step Out")
        await code.shows("answer", "42")
        await code.command("Debug: Continue")
        await code.ended()

        # The extension has deleted the cells' files, and the string is not compiled again.
        await debug_into_the_string()
        await toolbar.get_by_text("Interrupt", exact=True).click()
        await code.ended()
        await expect(page.locator(".codicon-notebook-state-success")).to_have_count(2)
        await debug_into_the_string()
        await code.command("Debug: Disconnect")
        await expect(page.locator(".codicon-notebook-state-success")).to_have_count(3)


async def choose_kernel(code):
    """The list has the kernel itself only if it is the one kernel of the machine."""
    await code.page.locator(".kernel-label").click()
    rows = code.picker.locator(".monaco-list-row")
    kernel, kind = (rows.filter(has_text=each) for each in ("(dap-cuda)", "Jupyter Kernel..."))
    await kernel.or_(kind).first.wait_for()
    if not await kernel.count():
        await kind.click()
    await kernel.first.click()

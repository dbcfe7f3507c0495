"""Real JupyterLab, in Chromium."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.notebooks.notebook import SECONDS, line_of
from tests.notebooks.test_kernel_strings import BUILDS
from tests.support import TAG, eventually, tagged_processes

SOURCE = '''SOURCE = """
extern "C" int twice(int value) {
  double doubled = 2 * value;
  return doubled;  // @returned
}
"""'''
CALLS = """number = 21
answer = built(SOURCE).twice(number)  # @call
print("The answer is", answer)"""
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"},
    # So that each cell has its editor, also when it is out of sight.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


@contextlib.asynccontextmanager
async def jupyterlab(prefix, env, folder):
    """Yields the page of a notebook that has the three cells."""
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium")
    from playwright.async_api import async_playwright

    empty = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [empty | {"source": each} for each in (SOURCE, CALLS, BUILDS.strip())]
    spec = {"kernelspec": {"name": "dap-cuda", "display_name": "dap-cuda"}}
    document = {"cells": cells, "metadata": spec, "nbformat": 4, "nbformat_minor": 4}
    (folder / "twice.ipynb").write_text(json.dumps(document))
    for name, values in SETTINGS.items():
        path = folder / ".settings" / f"{name.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    env = env | {
        "JUPYTER_PATH": str(prefix / "share/jupyter"),
        "JUPYTER_DATA_DIR": str(folder / ".data"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings"),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--core-mode"]
    options += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    with (log := folder / ".server.log").open("w") as output:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, env=env, cwd=folder, stdout=output, stderr=output)
    try:
        pattern = r"(http://127\.0\.0\.1:[1-9]\d*/lab)(\?token=\w+)"
        address = await eventually(lambda: re.search(pattern, log.read_text()), SECONDS)
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page(viewport={"width": 1300, "height": 800})
            page.set_default_timeout(SECONDS * 1000)
            await page.route(re.compile(r"^https://"), lambda each: each.abort())
            await page.goto(f"{address[1]}/tree/twice.ipynb{address[2]}")
            try:
                yield page
            except BaseException:
                await page.screenshot(path=folder / "failure.png")
                raise
    finally:
        server.terminate()
        server.wait(SECONDS)
    await eventually(lambda: not tagged_processes(env[TAG]), SECONDS)


async def test_it_stops_in_a_cell_and_in_a_string(prefix, jupyter_env, tmp_path):
    from playwright.async_api import expect

    async def sees(locator, text):
        await expect(locator).to_contain_text(text, timeout=SECONDS * 1000)

    async def retry(action, locator):
        """A click that comes early is lost."""
        for _ in range(SECONDS // 10):
            await action()
            with contextlib.suppress(AssertionError):
                return await expect(locator).to_be_visible(timeout=10_000)
        return await expect(locator).to_be_visible()

    async with jupyterlab(prefix, jupyter_env, tmp_path) as page:
        cells = page.locator(".jp-Notebook .jp-CodeCell")
        variables = page.locator(".jp-DebuggerVariables-body").first
        stack = page.locator(".jp-DebuggerCallstack-body")

        async def command(name):
            await page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)

        async def run(number):
            await cells.nth(number).locator(".jp-InputPrompt").click()
            await command("notebook:run-cell")

        async def break_at(number, line):
            gutter = cells.nth(number).locator(".cm-breakpoint-gutter").first
            row = cells.nth(number).locator(".cm-line").nth(line - 1)

            async def click():
                await gutter.wait_for()
                across, down = await gutter.bounding_box(), await row.bounding_box()
                await page.mouse.click(across["x"] + 4, down["y"] + down["height"] / 2)

            await retry(click, gutter.locator(".cm-gutterElement:not([style*=hidden]) > *"))

        async def stops_at(number, text):
            await sees(cells.nth(number).locator(".jp-DebuggerEditor-highlight"), text)

        await sees(page.locator("#jp-main-statusbar"), "Python (dap-cuda) | Idle")
        for count, number in enumerate((0, 2), 1):
            await run(number)
            await sees(cells.nth(number).locator(".jp-InputPrompt"), f"[{count}]")
        bug = page.locator(".jp-DebuggerBugButton")
        await expect(bug).not_to_have_attribute("aria-disabled", "true", timeout=SECONDS * 1000)
        await bug.click()
        await page.locator("[data-jp-debugger=true]").wait_for()
        await break_at(0, line_of(SOURCE, "returned"))
        await break_at(1, line_of(CALLS, "call"))

        await run(1)
        await stops_at(1, "built(SOURCE)")
        await sees(variables, re.compile(r"number\W*21"))
        await command("debugger:continue")
        await stops_at(0, "return doubled")
        await sees(variables, re.compile(r"doubled\W*42"))
        await sees(stack, "twice")
        pictures = Path(os.environ.get("DAP_CUDA_PICTURES", tmp_path))
        await page.screenshot(path=pictures / "jupyterlab.png")
        await command("debugger:continue")
        await sees(cells.nth(1).locator(".jp-OutputArea"), "The answer is 42")
        await sees(variables, re.compile(r"answer\W*42"))

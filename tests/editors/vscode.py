"""A real VS Code (code-server) with the VSIX installed, driven in Chromium."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import TAG, eventually, tagged_processes

LIGHT, DARK = "Light Modern", "Dark Modern"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.tips.enabled": False,
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "git.enabled": False,
    "extensions.ignoreRecommendations": True,
    "remote.autoForwardPorts": False,
    "debug.openDebug": "openOnSessionStart",
    "debug.toolBarLocation": "docked",
    "window.dialogStyle": "custom",
    "window.menuStyle": "custom",
}
WAIT_MILLISECONDS = 60_000
_OFFLINE = ["background-networking", "component-update", "sync", "quic"]


def code_server(folder, *arguments):
    """Its own wrapper script would take whichever node is on PATH."""
    prefix, vsix = (os.environ.get(f"DAP_CUDA_{name}") for name in ("CODE_SERVER", "VSIX"))
    if not (prefix and vsix and shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs chromium, DAP_CUDA_CODE_SERVER and DAP_CUDA_VSIX"
        )
    return [
        f"{prefix}/bin/node",
        f"{prefix}/share/code-server/out/node/entry.js",
        *("--config", folder / "config.yaml", "--user-data-dir", folder / "data"),
        *("--extensions-dir", folder / "extensions"),
        *arguments,
    ]


def install(folder, vsix, env):
    command = code_server(folder, "--install-extension", vsix)
    subprocess.run(command, env=env, check=True, capture_output=True, timeout=120)


class VsCode:
    def __init__(self, page, expect, folder):
        self.page, self.expect, self.folder = page, expect, folder
        self.status = page.locator('.statusbar-item[id="dap-cuda.dap-cuda.focus"]')
        self.selected_frame = page.locator(".debug-call-stack .monaco-list-row.selected")
        self.picker = page.locator(".quick-input-widget")

    async def answer(self, text, row=None):
        """Types into the quick input, and accepts it once `row` is the one in focus."""
        field, focused = map(self.picker.locator, ("input[type=text]", ".monaco-list-row.focused"))
        await field.fill(text)
        # The list is not made again when an extension's commands arrive.
        for _ in range(30 if row else 0):
            with contextlib.suppress(AssertionError):
                await self.expect(focused).to_contain_text(row, timeout=2000)
                break
            await self.page.keyboard.press("Escape")
            await self.palette()
            await field.fill(text)
        await self.page.keyboard.press("Enter")

    async def palette(self):
        await self.page.locator(".command-center-quick-pick").click()

    async def command(self, title):
        await self.palette()
        await self.answer(f">{title}", title)

    async def open(self, name, line):
        await self.palette()
        await self.answer(f"{name}:{line}", name)
        await self.at_line(line)

    async def at_line(self, line):
        cursor = self.page.locator('[id="status.editor.selection"]')
        await self.expect(cursor).to_contain_text(f"Ln {line},")

    async def open_dump(self, path):
        await self.command("CUDA: Open GPU Core Dump")
        await self.expect(self.picker.get_by_role("button", name="OK")).to_be_enabled()
        await self.expect(self.picker.locator(".monaco-list-row").first).to_contain_text("..")
        await self.answer(str(path))
        await self.expect(self.status).to_be_visible()
        # It takes the keyboard as it opens, which would close a menu.
        await self.expect(self.page.locator(".exception-widget")).to_be_visible()

    def variable(self, name):
        label = self.page.locator(".name", has_text=re.compile(rf"^{name}\b"))
        return self.page.locator(".debug-variables .monaco-list-row", has=label).first

    async def shows(self, name, value):
        await self.expect(self.variable(name).locator(".value")).to_have_text(value)

    async def agrees(self, kernel, block, thread):
        """Waits until the status bar, the GPU view and Call Stack all show this thread."""
        name = f"{kernel}: block {block} thread {thread}"
        await self.expect(self.status).to_have_text(name)
        gpu = await self.view("gpu")
        await self.expect(gpu.locator("h2").first).to_have_text(f"Block {block}")
        await self.expect(gpu.locator(".lane[aria-pressed=true]")).to_have_accessible_name(
            re.compile(f"^Thread {thread}:")
        )
        await self.expect(self.selected_frame).to_be_visible()
        for _ in range(100):
            if name in await self.selected_frame.evaluate(_THREAD_ABOVE):
                return
            await asyncio.sleep(0.1)
        raise AssertionError(f"Call Stack is not on {name}")

    async def view(self, name):
        for _ in range(WAIT_MILLISECONDS // 100):
            for frame in self.page.frames:
                with contextlib.suppress(Exception):
                    if await frame.locator(f"main[data-page={name}]").count():
                        return frame
            await asyncio.sleep(0.1)
        raise AssertionError(f"the view {name} never came")

    async def choose(self, target, item):
        await target.click(button="right")
        entry = self.page.get_by_role("menuitem", name=item)
        await entry.hover()
        await self.page.keyboard.press("Enter")

    async def notified(self, text):
        await self.expect(self.page.locator(".notifications-toasts")).to_contain_text(text)

    def code(self, text):
        return self.page.locator(".editor-instance .view-line", has_text=text)

    async def picture(self, name):
        """For a person to look at, in the folder that DAP_CUDA_PICTURES names."""
        if folder := os.environ.get("DAP_CUDA_PICTURES"):
            await self.page.mouse.move(700, 990)  # Or a tooltip is in the way.
            await asyncio.sleep(1)
            await self.page.screenshot(path=Path(folder, f"{name}.png"))


# The rows of a list are in no order, but know their index.
_THREAD_ABOVE = """row => [...row.parentElement.children]
    .filter(each => each.querySelector(".thread") && +each.dataset.index <= +row.dataset.index)
    .sort((one, other) => other.dataset.index - one.dataset.index)[0]?.innerText ?? ""
"""


@contextlib.asynccontextmanager
async def vscode(folder, workspace, env, settings, is_trusted=True):
    from playwright.async_api import async_playwright, expect

    for scope in ("User", "Machine"):
        (folder / "data" / scope).mkdir(parents=True, exist_ok=True)
        (folder / "data" / scope / "settings.json").write_text(json.dumps(SETTINGS | settings))
    options = ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-telemetry"]
    options += ["--disable-update-check", *["--disable-workspace-trust"] * is_trusted]
    options += ["--session-socket", f"{env['TMPDIR']}/code-server.sock"]
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            code_server(folder, *options),
            env=env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        address = await eventually(lambda: re.search(r"http://127\S+", log.read_text()), 60)
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=[f"--disable-{each}" for each in _OFFLINE],
            )
            page = await browser.new_page(viewport={"width": 1400, "height": 1000})
            page.set_default_timeout(WAIT_MILLISECONDS)
            expect.set_options(timeout=WAIT_MILLISECONDS)
            await page.route(
                re.compile(r"^https://(?!.*vscode-resource)"), lambda each: each.abort()
            )
            await page.goto(f"{address[0]}?folder={workspace}")
            await page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
            editor = VsCode(page, expect, folder)
            try:
                yield editor
            except BaseException:
                await page.screenshot(path=folder / "failure.png")
                raise
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(30)
        # Whatever of the adapter's is left after this fails the test.
        for process in tagged_processes(env[TAG]):
            with contextlib.suppress(psutil.Error):
                if process.exe().endswith("/node"):
                    process.kill()

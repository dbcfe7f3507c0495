"""A real VS Code (code-server) with the VSIX installed, driven in Chromium."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support import TAG, eventually, tagged_processes

LIGHT, DARK, CONTRAST = "Light Modern", "Dark Modern", "Default High Contrast"
_THEME_CLASSES = {LIGHT: "vs", DARK: "vs-dark", CONTRAST: "hc-black"}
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
    "search.followSymlinks": False,
    "window.dialogStyle": "custom",
    "window.menuStyle": "custom",
    # A stop takes the keyboard.
    "workbench.quickOpen.closeOnFocusLost": False,
    # With no GPU to draw on, each animation costs CPU time.
    "workbench.reduceMotion": "on",
    "editor.cursorBlinking": "solid",
    # So that its text can be read.
    "terminal.integrated.gpuAcceleration": "off",
}
WAIT_MILLISECONDS = 60_000
_UNUSED = [
    "background-networking",
    "component-update",
    "sync",
    "quic",
    "gpu",
    "software-rasterizer",
]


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


def unpack(folder, vsix):
    """What `install` leaves, without a start of the server."""
    with zipfile.ZipFile(vsix) as packed:
        packed.extractall(folder / "unpacked")
    (folder / "extensions").mkdir(exist_ok=True)
    (folder / "unpacked/extension").rename(folder / "extensions" / Path(vsix).stem)


class VsCode:
    def __init__(self, page, expect, folder, settings):
        self.page, self.expect, self.folder = page, expect, folder
        self.status = page.locator('.statusbar-item[id="dap-cuda.dap-cuda.focus"]')
        self.selected_frame = page.locator(".debug-call-stack .monaco-list-row.selected")
        self.picker = page.locator(".quick-input-widget")
        self.dialog = page.get_by_role("dialog").filter(has=page.locator(".dialog-buttons"))
        self.console = page.locator(".repl")
        self.exception = page.locator(".exception-widget")
        self._sessions = page.locator(".activitybar .codicon-run-view-icon ~ .badge")
        self._settings = settings
        self._wait(WAIT_MILLISECONDS)

    def _wait(self, milliseconds):
        self._patience = milliseconds
        self.page.set_default_timeout(milliseconds)
        self.expect.set_options(timeout=milliseconds)

    async def retry(self, attempt):
        """For keys and clicks that are lost if they come early. `attempt` checks their effect."""
        from playwright.async_api import Error

        before = self._patience
        try:
            for seconds in (3, 5, 10, 20):
                self._wait(seconds * 1000)
                with contextlib.suppress(AssertionError, Error):
                    return await attempt()
        finally:
            self._wait(before)
        return await attempt()

    async def until(self, condition):
        """For what no locator can tell."""
        deadline = time.monotonic() + self._patience / 1000
        while not (result := await condition()):
            assert time.monotonic() < deadline, f"{condition.__qualname__} never held"
            await asyncio.sleep(0.1)
        return result

    async def answer(self, text, row=None):
        """Types into the quick input, and accepts it once `row` is the one in focus."""
        field = self.picker.locator("input[type=text]")
        await field.fill(text)
        if row:
            await self.expect(self.picker.locator(".monaco-list-row.focused")).to_contain_text(row)
        await field.press("Enter")

    async def _pick(self, text, row):
        # The list is not made again when an extension's commands arrive.
        async def attempt():
            if await self.picker.is_visible():
                await self.picker.locator("input[type=text]").press("Escape")
            await self.page.locator(".command-center-quick-pick").click()
            await self.picker.locator("input[type=text]").fill(text)
            await self.expect(self.picker.locator(".monaco-list-row.focused")).to_contain_text(row)

        await self.retry(attempt)
        await self.picker.locator("input[type=text]").press("Enter")

    async def command(self, title):
        await self._pick(f">{title}", title)

    async def open(self, name, line):
        await self._pick(f"{name}:{line}", name)
        await self.expect(self.page.locator(".tab.active", has_text=name).first).to_be_visible()
        await self.at_line(line)
        if name.endswith(".py"):
            # Until the extension's manifest has been read, F9 and F5 know nothing of Python.
            await self.page.locator(".editor-actions .codicon-debug-alt").first.wait_for()

    async def break_at(self, name, line):
        await self.open(name, line)
        await self.page.keyboard.press("F9")
        await self.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint").wait_for()

    async def at_line(self, line):
        cursor = self.page.locator('[id="status.editor.selection"]')
        await self.expect(cursor).to_contain_text(f"Ln {line},")

    async def stopped_on(self, name, line):
        frame = self.page.locator(".debug-call-stack .stack-frame", has_text=name).first
        await self.expect(frame).to_contain_text(f"{line}:1")
        await self.page.locator(".debug-top-stack-frame-line").wait_for()

    async def choose_file(self, path):
        field = self.picker.locator("input[type=text]")
        await self.expect(self.picker.get_by_role("button", name="OK")).to_be_enabled()
        await self.expect(self.picker.locator(".monaco-list-row").first).to_contain_text("..")

        # The dialog drops a key while it lists a folder.
        async def attempt():
            if await field.is_visible():
                await self.answer(str(path))
            await self.expect(field).to_be_hidden()

        await self.retry(attempt)

    async def open_dump(self, path):
        await self.command("CUDA: Open GPU Core Dump")
        await self.choose_file(path)
        await self.expect(self.status).to_be_visible()
        # It takes the keyboard as it opens, which would close a menu.
        await self.expect(self.exception).to_be_visible()

    async def write_launch_json(self, workspace, text, name):
        (workspace / ".vscode").mkdir(exist_ok=True)
        await self.command("View: Show Run and Debug")

        # A file that is written just as VS Code begins to watch its folder goes unnoticed.
        async def attempt():
            (workspace / ".vscode/launch.json").write_text(text)
            await self.expect(self.page.locator(".start-debug-action-item")).to_contain_text(name)

        await self.retry(attempt)

    async def ended(self):
        await self.expect(self._sessions).to_be_hidden()

    async def clear(self):
        """Leaves no debug session, breakpoint or editor."""

        async def stop():
            if await self._sessions.is_visible():
                await self.page.locator(".statusbar").press("Shift+F5")
            await self.ended()

        await self.retry(stop)
        await self.command("Remove All Breakpoints")
        await self.command("View: Close All Editor Groups")
        await self.expect(self.page.locator(".tab")).to_have_count(0)

    async def use_theme(self, theme):
        async def attempt():
            write_settings(self.folder, self._settings | {"workbench.colorTheme": theme})
            await self.page.locator(f".monaco-workbench.{_THEME_CLASSES[theme]}").wait_for()

        await self.retry(attempt)

    def variable(self, name):
        label = self.page.locator(".name", has_text=re.compile(rf"^{name}\b"))
        return self.page.locator(".debug-variables .monaco-list-row", has=label).first

    async def shows(self, name, value):
        await self.expect(self.variable(name).locator(".value")).to_have_text(value)

    async def _views_show(self, kernel, block, thread):
        name = f"block {block} thread {thread}"
        await self.expect(self.status).to_have_text(f"{kernel}: {name}")
        gpu = await self.view("gpu")
        await self.expect(gpu.locator("h2").first).to_have_text(f"Block {block}")
        await self.expect(gpu.locator(".lane[aria-pressed=true]")).to_have_accessible_name(
            re.compile(f"^Thread {thread}:")
        )
        return re.compile(rf"^{name} (\(.*\) )?in {kernel}")

    async def opens_on(self, kernel, block, thread):
        """At a run's first stop, VS Code opens the thread's row, but may highlight no frame."""
        name = await self._views_show(kernel, block, thread)
        opened = self.page.locator(".debug-call-stack [aria-expanded=true] .thread .name")
        await self.expect(opened).to_have_text(name)

    async def agrees(self, kernel, block, thread):
        """Waits until the status bar, the GPU view and Call Stack have all moved to this thread."""
        name = await self._views_show(kernel, block, thread)

        async def call_stack_is_on_it():
            rows = await self.selected_frame.evaluate_all(f"rows => rows.map({_THREAD_ABOVE})")
            return any(name.match(each) for each in rows)

        await self.until(call_stack_is_on_it)

    async def view(self, name):
        async def its_frame():
            for frame in self.page.frames:
                with contextlib.suppress(Exception):
                    if await frame.locator(f"main[data-page={name}]").count():
                        return frame
            return None

        return await self.until(its_frame)

    async def choose(self, target, item):
        entry = self.page.get_by_role("menuitem", name=item)

        # A menu lacks what is not enabled yet, and closes if anything takes the keyboard.
        async def attempt():
            if await self.page.get_by_role("menu").count():
                await self.page.keyboard.press("Escape")
            await target.click(button="right")
            await entry.hover()
            await entry.press("Enter")

        await self.retry(attempt)

    async def fill(self, view, label, text):
        await view.get_by_label(label).fill(text)
        await view.get_by_label(label).press("Enter")

    async def has_corners(self, view, first, last):
        """Whether these points on a heat map's diagonal have the two ends of viridis."""
        pixel = "(map, at) => [...map.getContext('2d').getImageData(at, at, 1, 1).data]"

        async def corners():
            found = [await view.locator("canvas").evaluate(pixel, at) for at in (first, last)]
            return found == [[68, 1, 84, 255], [253, 231, 37, 255]]

        await self.until(corners)

    def errors(self):
        """What the extension's callbacks have thrown."""
        logs = self.folder.glob("data/logs/*/exthost*/remoteexthost.log")
        lines = [line for log in logs for line in log.read_text().splitlines()]
        assert lines
        return [each for each in lines if "[error] [dap-cuda" in each]

    async def notified(self, text):
        await self.expect(self.page.locator(".notifications-toasts")).to_contain_text(text)

    def code(self, text):
        return self.page.locator(".editor-instance .view-line", has_text=text)

    async def shows_inline(self, line, text):
        """VS Code may not ask for the values of a file as it opens it, but does at a scroll."""
        turns = itertools.cycle([-1, 1])

        async def attempt():
            try:
                await self.expect(self.code(line)).to_contain_text(text)
            except AssertionError:
                await self.code(line).hover()
                await self.page.mouse.wheel(0, 20 * next(turns))
                raise

        await self.retry(attempt)

    async def picture(self, name, themes=(DARK,)):
        """For a person to look at, in the folder that DAP_CUDA_PICTURES names."""
        if not (folder := os.environ.get("DAP_CUDA_PICTURES")):
            return
        await self.page.mouse.move(700, 990)  # Or a tooltip is in the way.
        for theme in themes:
            await self.use_theme(theme)
            await asyncio.sleep(2)
            await self.page.screenshot(path=Path(folder, f"{name}-{theme}.png"))
        await self.use_theme(DARK)


# The rows of a list are in no order, but know their index.
_THREAD_ABOVE = """row => [...row.parentElement.children]
    .filter(each => each.querySelector(".thread") && +each.dataset.index <= +row.dataset.index)
    .sort((one, other) => other.dataset.index - one.dataset.index)[0]?.innerText ?? ""
"""


def write_settings(folder, settings):
    for scope in ("User", "Machine"):
        (folder / "data" / scope).mkdir(parents=True, exist_ok=True)
        (folder / "settings.json").write_text(json.dumps(SETTINGS | settings))
        (folder / "settings.json").replace(folder / "data" / scope / "settings.json")


@contextlib.asynccontextmanager
async def vscode(folder, workspace, env, settings, is_trusted=True):
    from playwright.async_api import async_playwright, expect

    write_settings(folder, settings)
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
                args=[f"--disable-{each}" for each in _UNUSED],
            )
            page = await browser.new_page(viewport={"width": 1400, "height": 1000})
            editor = VsCode(page, expect, folder, settings)
            await page.route(
                re.compile(r"^https://(?!.*vscode-resource)"), lambda each: each.abort()
            )
            await page.goto(f"{address[0]}?folder={workspace}")
            await page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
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

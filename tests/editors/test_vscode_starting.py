"""The first minutes with the VSIX in a real VS Code."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

from dap_cuda.gdb.locate import find_debugger, install_prefix
from tests.editors.conftest import ADAPTER
from tests.host import test_install
from tests.support import ROOT, eventually, is_free

# Microsoft's extension is in no package registry. This has the part of its API that is used.
PYTHON_EXTENSION = """
const { Uri } = require("vscode");
exports.activate = () => ({ environments: {
  getActiveEnvironmentPath: () => ({ path: process.env.SELECTED }),
  resolveEnvironment: async ({ path }) => ({ executable: { uri: Uri.file(path) } }),
} });
"""
STRINGS = """\
RAW = r'''
__global__ void half_of_one(short* x) {
  if (x) { /* never closed
'''
lambda: "a short text"
TEMPLATE = f\"""extern "C" __global__ void k(double* x) {{ x[0] = {N}; }}\"""
PIECE = 'unsigned i = threadIdx.x; // it' + str(None)
BODY = \"""
long twice = 2 * x;
\"""
JOINED = ("__global__ void opens() {\\n"
          "  signed x = 1;\\n")
PROSE = "use __global__ for a bool if you can"
def documented():
    \"""A void __global__ thing.\"""
"""


@pytest.fixture
def python_extension(tmp_path):
    manifest = {"name": "python", "publisher": "ms-python", "version": "1.0.0", "main": "main.js"}
    manifest |= {"engines": {"vscode": "^1.106.0"}, "activationEvents": []}
    with zipfile.ZipFile(tmp_path / "python.vsix", "w") as vsix:
        vsix.writestr("extension/package.json", json.dumps(manifest))
        vsix.writestr("extension/main.js", PYTHON_EXTENSION)
    return tmp_path / "python.vsix"


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No dap-cuda, no cuda-gdb but a toolkit's, and a mirror whose package starts the real one."""
    script = f'#!/bin/sh\nexec {shlex.quote(find_debugger())} "$@"\n'
    monkeypatch.setattr(test_install, "banner_script", lambda version: script)
    test_install.make_channel(channel := tmp_path / "mirror/conda-forge")
    folders = os.environ["PATH"].split(os.pathsep)
    return {
        "PATH": os.pathsep.join(e for e in folders if not shutil.which("dap-cuda", path=e)),
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "DAP_CUDA_GDB": "",
        "CONDA_CHANNELS": channel.as_uri(),
        "RATTLER_CACHE_DIR": str(tmp_path / "rattler"),
    }


async def run_script(code):
    await code.open("script.py", 1)
    await code.page.keyboard.press("F5")


async def test_the_first_start(editor, workspace, tmp_path, bare_machine, python_extension):
    selected = tmp_path / "selected"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", selected], check=True)
    env = bare_machine | {"SELECTED": str(selected / "bin/python")}
    async with editor.fresh(env, python_extension) as code:
        expect, page = code.expect, code.page
        await run_script(code)
        await code.dialog.get_by_role("button", name="Cancel").click()
        await page.get_by_role("button", name="Debug This File").click()
        await expect(code.dialog).to_contain_text("NVIDIA's terms")
        await code.picture("install")
        await code.dialog.get_by_role("button", name="Install").click()
        # A second question would hold the run up.
        await expect(code.console).to_contain_text(f"42 {selected}", timeout=600_000)
        await code.ended()
        if find_debugger().startswith(str(install_prefix())):
            assert (tmp_path / "data/dap-cuda/toolchain/bin/cuda-gdb").exists()

        await code.command("CUDA: Check This Machine")
        output = page.locator(".output-view")
        await expect(output).to_contain_text(re.compile(r"GPU\sdebugging\s"), timeout=240_000)

        await code.break_at("script.py", 3)
        await output.locator(".monaco-editor").click()
        await page.keyboard.press("F5")
        await code.shows("answer", "42")
        await code.clear()

        # The adapter's messages name its command.
        await code.command("Terminal: Create New Terminal")

        async def try_the_command():
            await page.locator(".terminal-wrapper.active .xterm").click()
            await page.keyboard.type("\ndap-cuda --version\n")
            await expect(page.locator(".xterm-rows")).to_contain_text(re.compile(r"dap-cuda\s\d"))

        await code.retry(try_the_command)
        await code.command("Terminal: Kill All Terminals")
        await walk_through(code)
    assert not list(selected.glob("lib/*/site-packages/*"))
    assert os.listdir(workspace) == ["script.py"]


async def walk_through(code):
    await code.command("Welcome: Open Walkthrough")
    await code.answer("CUDA debugging", "CUDA debugging")
    picture = code.page.get_by_alt_text("A fault on a line of a kernel string")
    await code.until(lambda: picture.evaluate("image => image.naturalWidth"))
    await code.picture("walkthrough")
    await code.page.locator(".step-description-container").get_by_text("Open the Sample").click()
    await code.opens_on("gather", "1", "32")
    await code.expect(code.exception).to_contain_text("tried to read 4 bytes at 0x0")
    await code.page.locator(".tab", has_text="Welcome").click()
    await code.page.get_by_text("Look at other threads").click()
    await code.page.locator(".step-description-container").get_by_text("Watch source").click()
    await code.expect((await code.view("lanes")).locator(".odd")).to_have_text("◆ thread 32: 0x0")


async def test_starting_debug_sessions(editor, workspace, tmp_path, running):
    (workspace / "strings.py").write_text(STRINGS)
    async with editor(is_trusted=False) as code:
        await it_is_off_until_the_workspace_is_trusted(code)
        await cuda_is_highlighted_in_strings_and_nowhere_after_them(code)
        await a_wrong_adapter_path_is_named(code, editor)
        await a_cuda_gdb_that_does_not_work_brings_the_offer_of_one(code, editor, tmp_path)
        editor.run_adapter_as(ADAPTER)
        await f9_and_f5_need_no_launch_json(code)
        assert sorted(os.listdir(workspace)) == ["script.py", "strings.py"]
        await launch_json_has_completion_and_a_process_picker(code, workspace, running)


async def it_is_off_until_the_workspace_is_trusted(code):
    await code.page.get_by_role("button", name="No, I don't trust").click()
    await code.command("Show Extensions Unsupported By Workspace")
    pane = code.page.locator(".pane", has_text="Disabled in Restricted Mode")
    await code.expect(pane).to_contain_text("dap-cuda")
    await code.command("Manage Workspace Trust")
    await code.page.get_by_role("button", name=re.compile(r"^Trust\b")).first.click()
    await code.expect(code.page.locator('[id^="status.workspaceTrust"]')).to_have_count(0)
    await code.page.locator(".monaco-modal-editor-block .codicon-close").first.click()
    await code.command("View: Show Explorer")


async def cuda_is_highlighted_in_strings_and_nowhere_after_them(code):
    await code.open("strings.py", 1)

    async def colour(line, word):
        return await code.code(line).get_by_text(word).last.evaluate("each => each.classList[0]")

    # The text is drawn first, and is coloured as each grammar arrives.
    async def is_coloured():
        keyword, text = await colour("lambda", "lambda"), await colour("lambda", "a short text")
        words = ("short", "double", "unsigned", "long", "signed")
        found = {await colour(re.compile(rf"\b{e}\*?\s(x|i|twice)"), e) for e in words}
        return keyword != text and found == {keyword} and (keyword, text)

    keyword, text = await code.until(is_coloured)
    await code.picture("strings")
    assert await colour("PIECE", "None") == keyword
    assert await colour("thing", "void") == await colour("PROSE", "bool") == text
    await code.expect(code.page.locator(".bracket-highlighting-0").first).to_be_visible()
    await code.expect(code.page.locator(".unexpected-closing-bracket")).to_have_count(0)


async def a_wrong_adapter_path_is_named(code, editor):
    editor.adapter.unlink()
    await run_script(code)
    await code.expect(code.dialog).to_contain_text("dap-cuda.adapterPath")
    await code.dialog.get_by_role("button", name="OK").click()


async def a_cuda_gdb_that_does_not_work_brings_the_offer_of_one(code, editor, tmp_path):
    (broken := tmp_path / "cuda-gdb").touch(0o755)
    if find_debugger().startswith(str(install_prefix())):
        hidden = "DAP_CUDA_GDB=", f"XDG_DATA_HOME={tmp_path}"
        editor.run_adapter_as("env", *hidden, f"PATH={tmp_path}:{os.defpath}", ADAPTER)
        await run_script(code)
        await code.expect(code.dialog).to_contain_text(f"{broken} does not run. Install cuda-gdb?")
        await code.dialog.get_by_role("button", name="Cancel").click()

    # One that is named would still be the one in use, so the adapter's own error comes first.
    editor.run_adapter_as("env", f"DAP_CUDA_GDB={broken}", ADAPTER)
    await run_script(code)
    await code.dialog.get_by_role("button", name="Cancel").click()
    await code.notified("Install cuda-gdb")
    await code.ended()
    await code.command("Notifications: Clear All Notifications")


async def f9_and_f5_need_no_launch_json(code):
    await code.break_at("script.py", 3)
    await code.page.keyboard.press("F5")
    await code.shows("answer", "42")
    await code.command("Focus on GPU View")
    await code.expect((await code.view("gpu")).get_by_role("status")).to_contain_text("Python")
    await code.command("Debug: Continue")
    await code.ended()
    await code.command("Focus on Debug Console View")
    await code.expect(code.console).to_contain_text("42 /")


async def launch_json_has_completion_and_a_process_picker(code, workspace, running):
    (waits := workspace / "the_chosen_one.py").write_text("print(flush=True)\ninput()\n")
    program = running(sys.executable, waits, stdin=subprocess.PIPE)
    attach = {"type": "dap-cuda", "request": "attach", "name": "Pick"}
    attach["processId"] = "${command:pickProcess}"
    text = json.dumps({"configurations": [attach]}, indent=2).replace('"Pick",', '"Pick",\n')
    await code.write_launch_json(workspace, text, "Pick")
    await code.open("launch.json", 7)
    await code.page.keyboard.press("F5")
    await code.expect(code.picker).to_contain_text("Attach to a process")
    await code.answer(str(waits), str(program.pid))
    await code.expect(code.status).to_have_text("Host thread")
    await code.stopped_on("the_chosen_one.py", 2)

    await code.page.keyboard.press("F10")
    await code.notified("Python's lines cannot be stepped here")
    await code.stopped_on("the_chosen_one.py", 2)
    await code.command("Debug: Disconnect")
    await eventually(lambda: is_free(program.pid), 60)
    await code.ended()

    await code.open("launch.json", 7)
    await code.page.keyboard.type("coreF")

    # Nothing is suggested until JSON's language server has the schema.
    async def complete():
        await code.page.keyboard.press("Escape")
        await code.page.keyboard.press("Control+Space")
        await code.expect(code.page.locator(".suggest-widget")).to_contain_text("coreFile")

    await code.retry(complete)


def test_manifest_has_every_launch_key_and_snippets_that_use_only_those(editor):
    with zipfile.ZipFile(os.environ["DAP_CUDA_VSIX"]) as vsix:
        manifest = json.loads(vsix.read("extension/package.json"))
    (debugger,) = manifest["contributes"]["debuggers"]
    for request, attributes in debugger["configurationAttributes"].items():
        schema = json.loads((ROOT / "schemas" / f"{request}.json").read_text())
        keys = schema["$defs"][f"{request.title()}Config"]["properties"].keys()
        assert attributes["properties"].keys() == keys - {"type", "__parent", "__caller"}
        assert "$ref" not in json.dumps(attributes)
    for snippet in (each["body"] for each in debugger["configurationSnippets"]):
        known = debugger["configurationAttributes"][snippet["request"]]["properties"]
        assert snippet.keys() - known.keys() == {"type", "request", "name"}
    assert manifest["extensionKind"] == ["workspace"]

"""The first minutes with the VSIX in a real VS Code."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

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


async def test_f9_and_f5_with_no_launch_json(editor, workspace):
    async with editor() as code:
        await code.open("script.py", 3)
        await code.page.keyboard.press("F9")
        await code.expect(
            code.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint")
        ).to_be_visible()
        await code.page.keyboard.press("F5")
        await code.shows("answer", "42")
        await code.command("Focus on GPU View")
        await code.expect((await code.view("gpu")).get_by_role("status")).to_contain_text("Python")
        await code.command("Debug: Continue")
        await code.expect(code.page.locator(".repl")).to_contain_text("42 /")
    assert os.listdir(workspace) == ["script.py"]


async def run_script(code):
    await code.open("script.py", 1)
    await code.page.keyboard.press("F5")


async def test_it_offers_to_install_the_adapter_and_uses_the_selected_python(editor, tmp_path):
    manifest = {"name": "python", "publisher": "ms-python", "version": "1.0.0", "main": "main.js"}
    manifest |= {"engines": {"vscode": "^1.106.0"}, "activationEvents": []}
    with zipfile.ZipFile(tmp_path / "python.vsix", "w") as vsix:
        vsix.writestr("extension/package.json", json.dumps(manifest))
        vsix.writestr("extension/main.js", PYTHON_EXTENSION)
    editor.install(tmp_path / "python.vsix")
    selected = tmp_path / "selected"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", selected], check=True)
    folders = os.environ["PATH"].split(os.pathsep)
    path = os.pathsep.join(each for each in folders if not shutil.which("dap-cuda", path=each))
    env = {"PATH": path, "SELECTED": str(selected / "bin/python")}
    async with editor(adapter="", more_env=env) as code:
        await run_script(code)
        await code.page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
        await code.page.get_by_role("button", name="Debug This File").click()
        await code.page.get_by_role("dialog").get_by_role("button", name="Install").click()
        console = code.page.locator(".repl")
        await code.expect(console).to_contain_text(f"42 {selected}", timeout=600_000)
        await code.command("CUDA: Check This Machine")
        output = code.page.locator(".output-view")
        await code.expect(output).to_contain_text(re.compile(r"GPU\sdebugging\s"), timeout=120_000)
    assert not list(selected.glob("lib/*/site-packages/*"))


async def test_a_wrong_adapter_path_is_named(editor):
    async with editor(adapter="/no/such/dap-cuda") as code:
        await run_script(code)
        await code.expect(code.page.get_by_role("dialog")).to_contain_text("dap-cuda.adapterPath")


async def test_a_cuda_gdb_that_does_not_work_brings_the_offer_of_one(editor, tmp_path):
    (broken := tmp_path / "cuda-gdb").touch(0o755)
    async with editor(more_env={"DAP_CUDA_GDB": str(broken)}) as code:
        await run_script(code)
        await code.page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
        await code.notified("Install cuda-gdb")


async def test_launch_json_has_completion_and_a_process_picker(editor, workspace, running):
    program = running("sh", "-c", "echo; read the_chosen_one", stdin=subprocess.PIPE)
    attach = {"type": "dap-cuda", "request": "attach", "name": "Pick"}
    attach["processId"] = "${command:pickProcess}"
    (workspace / ".vscode").mkdir()
    text = json.dumps({"configurations": [attach]}, indent=2).replace('"Pick",', '"Pick",\n')
    (workspace / ".vscode/launch.json").write_text(text)
    async with editor() as code:
        await code.open("launch.json", 7)
        await code.page.keyboard.press("F5")
        await code.expect(code.picker).to_contain_text("Attach to a process")
        await code.answer("the_chosen_one", str(program.pid))
        await code.expect(code.status).to_have_text("Host thread")
        await code.command("Debug: Disconnect")
        await eventually(lambda: is_free(program.pid))
        await code.open("launch.json", 7)
        await code.page.keyboard.type("coreF")
        await code.page.keyboard.press("Control+Space")
        await code.expect(code.page.locator(".suggest-widget")).to_contain_text("coreFile")


async def test_it_is_off_in_an_untrusted_workspace(editor):
    async with editor(is_trusted=False) as code:
        await code.page.get_by_role("button", name="No, I don't trust").click()
        await code.command("Show Extensions Unsupported By Workspace")
        pane = code.page.locator(".pane", has_text="Disabled in Restricted Mode")
        await code.expect(pane).to_contain_text("dap-cuda")


async def test_cuda_is_highlighted_in_strings_and_nowhere_after_them(editor, workspace):
    (workspace / "strings.py").write_text(STRINGS)
    async with editor() as code:
        await code.open("strings.py", 1)

        async def colour(line, word):
            return (
                await code.code(line).get_by_text(word).last.evaluate("each => each.classList[0]")
            )

        await code.expect(code.code("RAW").get_by_text("r", exact=True)).to_be_visible()
        await code.picture("strings")
        keyword, text = await colour("lambda", "lambda"), await colour("lambda", "a short text")
        for word in ("short", "double", "unsigned", "long", "signed"):
            assert await colour(re.compile(rf"\b{word}\*?\s(x|i|twice)"), word) == keyword != text
        assert await colour("PIECE", "None") == keyword
        assert await colour("thing", "void") == await colour("PROSE", "bool") == text
        await code.expect(code.page.locator(".bracket-highlighting-0").first).to_be_visible()
        await code.expect(code.page.locator(".unexpected-closing-bracket")).to_have_count(0)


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

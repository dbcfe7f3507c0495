"""The tutorial, with the very commands and output that its page gives."""

import os
import re
import shutil
import subprocess

import pytest

from tests.editors.documented import user_env
from tests.support import ROOT


def blocks(language):
    page = (ROOT / "docs" / "getting-started.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture
def shell(adapter_env, tmp_path):
    env = user_env(adapter_env, tmp_path / "home")

    def run(commands, folder):
        command = ["sh", "-c", commands]
        return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True)

    return run


@pytest.fixture
def workspace(shell, tmp_path):
    (tmp_path / "dap_cuda").symlink_to(ROOT / "dap_cuda")
    shell(blocks("sh")[0], tmp_path).check_returncode()
    return tmp_path / "first-bug"


def test_the_reports_are_those_on_the_page(shell, workspace):
    for commands, shown in zip(blocks("sh")[1:], blocks("text"), strict=True):
        assert shown in shell(commands, workspace).stdout


async def test_vs_code_finds_the_environment_though_it_was_not_started_in_it(editor, workspace):
    folders = os.environ["PATH"].split(os.pathsep)
    path = os.pathsep.join(each for each in folders if not shutil.which("dap-cuda", path=each))
    async with editor.fresh({"PATH": path, "VIRTUAL_ENV": ""}) as code:
        await code.open_dump(workspace / "gather.nvcudmp.xz")
        await code.opens_on("gather", "1", "32")
        await code.page.locator(".debug-call-stack .stack-frame", has_text="17:1").click()
        await code.shows("i", "96")
        await code.page.keyboard.press("F5")
        await code.notified("end this debug session")
        await code.clear()

        await code.break_at("gather.py", 22)
        await code.page.keyboard.press("F5")
        await code.stopped_on("gather.py", 22)
        await code.expect(code.console).to_contain_text(f"{workspace}/.venv/bin/python")
        await code.clear()

        await code.command("CUDA: Check This Machine")
        output = code.page.locator(".output-view")
        await code.expect(output).to_contain_text(re.compile(r"GPU\sdebugging\s"), timeout=240_000)
        (log,) = code.folder.glob("data/logs/*/exthost*/output_logging*/*dap-cuda.log")
        assert f"doctor --python {workspace}/.venv/bin/python\n" in log.read_text()

"""Moving among lanes in a real VS Code, on a link that is slow enough to lose its races."""

import asyncio
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from dap_cuda import demo


@pytest.fixture
def slow_editor(editor, workspace, tmp_path):
    shutil.copy(demo.SCRIPT, workspace)
    command = shlex.join([sys.executable, str(Path(__file__).with_name("slow_link.py"))])
    (adapter := tmp_path / "slow").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    adapter.chmod(0o755)
    return editor(adapter=str(adapter))


async def test_call_stack_returns_to_the_faulted_lane(slow_editor, workspace):
    async with slow_editor as code:
        await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
        gpu = await code.view("gpu")
        for thread in ("33", "32", "33", "32"):
            await gpu.get_by_label(f"Thread {thread}:").click()
            await code.agrees("gather", "1", thread)


async def test_walking_lanes_types_nothing_into_the_source(slow_editor, workspace):
    async with slow_editor as code:
        await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
        gpu, keyboard = await code.view("gpu"), code.page.keyboard
        await gpu.get_by_label("Thread 28:").click()
        await code.agrees("gather", "1", "28")
        # Through the faulted lane, whose exception takes the keyboard once more.
        for pause in (0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.1, 0.2, 0.2):
            for key in ("ArrowRight", "Enter"):
                await keyboard.press(key)
                await asyncio.sleep(pause)
        # A key is lost if it comes just as VS Code hands the keyboard back.
        for _ in range(20):
            for key in ("End", "Enter"):
                await keyboard.press(key)
                await asyncio.sleep(0.5)
            if (await code.status.inner_text()).endswith("thread 63"):
                break
        # An edit is either not saved yet, or in the file.
        assert not await code.page.locator(".tab.dirty").count()
        assert (workspace / "gather.py").read_text() == demo.SCRIPT.read_text()
        await code.agrees("gather", "1", "63")

        # Each move sets the cursor, and more to thread 63 may be waiting. None follows this one.
        await gpu.get_by_label("Thread 62:").click()
        await code.agrees("gather", "1", "62")
        await gpu.wait_for_function("() => document.hasFocus()")

        # The editor is the user's again as soon as they click in it.
        await code.code("import ctypes").click()
        await code.at_line(3)
        await asyncio.sleep(0.3)
        await keyboard.press("Enter")
        await code.at_line(4)

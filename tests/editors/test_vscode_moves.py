"""Moving among lanes in a real VS Code, on a link that is slow enough to lose its races."""

import asyncio
import shutil
import sys
from pathlib import Path

from dap_cuda import demo


async def test_moves_on_a_slow_link(editor, workspace):
    shutil.copy(demo.SCRIPT, workspace)
    editor.run_adapter_as(sys.executable, Path(__file__).with_name("slow_link.py"))
    async with editor() as code:
        await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
        await call_stack_returns_to_the_faulted_lane(code)
        await the_keyboard_returns_straight_to_the_page(code)
        await walking_lanes_types_nothing_into_the_source(code, workspace)


async def call_stack_returns_to_the_faulted_lane(code):
    gpu = await code.view("gpu")
    for thread in ("33", "32", "33", "32"):
        await gpu.get_by_label(f"Thread {thread}:").click()
        await code.agrees("gather", "1", thread)


async def the_keyboard_returns_straight_to_the_page(code):
    """Keys are lost in VS Code's frame around the page, which at times never hands them on."""
    gpu = await code.view("gpu")
    around = gpu.parent_frame
    await around.evaluate("window.visits = 0; addEventListener('focus', () => window.visits++)")
    await gpu.evaluate("window.leaves = 0; addEventListener('blur', () => window.leaves++)")
    for thread in ("34", "35", "36"):
        await gpu.get_by_label(f"Thread {thread}:").click()
        await code.agrees("gather", "1", thread)
        await code.expect(gpu.get_by_label(f"Thread {thread}:")).to_be_focused()
    assert await gpu.evaluate("window.leaves") > 0
    assert await around.evaluate("window.visits") == 0


async def walking_lanes_types_nothing_into_the_source(code, workspace):
    gpu, keyboard = await code.view("gpu"), code.page.keyboard
    await gpu.get_by_label("Thread 28:").click()
    await code.agrees("gather", "1", "28")
    # Through the faulted lane, whose exception takes the keyboard once more.
    for pause in (0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.1, 0.2, 0.2):
        for key in ("ArrowRight", "Enter"):
            await keyboard.press(key)
            await asyncio.sleep(pause)
    # A key that the editor passes on can be overtaken by the next.
    for _ in range(60):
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
    # The extension hears of the click a moment later, and until then takes the key.
    async def type_in_the_source():
        await code.code("import ctypes").click()
        await code.at_line(3)
        await asyncio.sleep(0.3)
        await keyboard.press("Enter")
        await code.at_line(4)

    await code.retry(type_in_the_source)

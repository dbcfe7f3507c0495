"""The view of a recording in a real VS Code. The rows are made up, as there is no GPU."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy

from dap_cuda import demo
from dap_cuda.breakpoints.table import BreakpointSpec
from tests.editors.vscode import DARK, LIGHT
from tests.host.test_recording import SCRIPT
from tests.host.test_shim import driver, pytestmark  # noqa: F401
from tests.rows import handed_over, rows_of

MESSAGE = "record: i; value"


async def test_the_recording_view(editor, workspace, driver, tmp_path):  # noqa: F811
    script = shutil.copy(SCRIPT.path, workspace)
    spec = BreakpointSpec(script, SCRIPT.store, condition="1", log_message=MESSAGE)
    i = numpy.arange(512 * 256, dtype="i4")
    values = numpy.sin(i / 9000 + i % 256 / 90).astype("f4")
    values[300 * 256 + 70] = numpy.nan
    for number in (1, 2):
        rows = rows_of(spec, number, i // 256, i % 256, i, values * number)
        (tmp_path / str(number)).write_bytes(handed_over(rows))
    config = {"type": "dap-cuda", "request": "launch", "name": "Rows", "program": script}
    config |= {"python": sys.executable, "args": [driver, str(tmp_path)]}
    log = tmp_path / "traffic.log"
    async with editor() as code:
        launches = json.dumps({"configurations": [config | {"logFile": str(log)}]})
        await code.write_launch_json(workspace, launches, "Rows")
        await a_click_leads_to_a_breakpoint(code, log)
        await code.clear()
        editor.run_adapter_as(sys.executable, Path(__file__).with_name("with_rows.py"))
        await a_click_moves_to_a_resident_thread(code, workspace)
        assert code.errors() == []


async def click_on(view, column, row, columns, rows):
    chart = view.get_by_role("slider")
    box = await chart.bounding_box()
    x, y = (column + 0.5) / columns * box["width"], (row + 0.5) / rows * box["height"]
    await chart.click(position={"x": x, "y": y})


async def a_click_leads_to_a_breakpoint(code, log):
    expect, page = code.expect, code.page
    await code.break_at("writes_rows.py", SCRIPT.launched)
    await code.open("writes_rows.py", SCRIPT.store)
    await code.command("Debug: Add Logpoint")
    await expect(page.locator(".breakpoint-widget .monaco-editor.focused")).to_be_visible()
    await page.keyboard.insert_text(MESSAGE)
    await page.keyboard.press("Enter")
    await page.locator(".glyph-margin-widgets .codicon-debug-breakpoint-log").wait_for()
    await page.keyboard.press("F5")
    await code.shows("number", "1")
    await code.command("CUDA: Show Recording")
    view = await code.view("recording")
    await expect(view.locator(".summary")).to_have_text("min 0, max 131071, mean 65535.5.")
    await view.get_by_label("Expression").select_option("value")
    await expect(view.locator(".summary")).to_contain_text("1 NaN in launch 1, block 300 thread 70")
    await code.command("Debug: Continue")
    await expect(view.locator(".summary")).to_contain_text("min -2, max 2")
    await expect(view.locator("h2")).to_have_text("blocks 0 to 511")
    await expect(view.locator("rect")).to_have_count(512)
    await expect(view.locator(".cross")).to_have_count(1)
    await code.picture("recording", (DARK, LIGHT))
    await click_on(view, 300 % 32, 300 // 32, 32, 16)
    await expect(view.locator("h2")).to_contain_text("block 300 threads 0 to 255")
    await click_on(view, 70 % 32, 70 // 32, 32, 8)
    await expect(view.locator(".readout")).to_have_text("block 300 thread 70: nan")
    await code.notified("Set a breakpoint for block 300 thread 70")
    await code.picture("recording-threads")
    await view.get_by_role("slider").press("ArrowRight")
    await view.get_by_role("slider").press("Enter")

    async def has_only_the_last_beside_the_logpoint():
        sent = re.findall(r'"command": ?"setBreakpoints".*"breakpoints".*', log.read_text())
        last = next(each for each in reversed(sent) if "logMessage" in each)
        return re.findall(r'"(blockIdx.*?)"', last) == ["blockIdx.x == 300 && threadIdx.x == 71"]

    await code.until(has_only_the_last_beside_the_logpoint)
    await view.get_by_label("Launch").select_option("1")
    await expect(view.locator(".summary")).to_contain_text("min -1, max 1")
    await view.get_by_role("button", name="Whole grid").click()
    await expect(view.locator("h2")).to_have_text("blocks 0 to 511")


async def a_click_moves_to_a_resident_thread(code, workspace):
    shutil.copy(demo.SCRIPT, workspace)
    await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
    await code.opens_on("gather", "1", "32")
    await code.command("CUDA: Show Recording")
    view = await code.view("recording")
    await code.expect(view.locator(".summary")).to_contain_text("This launch has not ended")
    await click_on(view, 1, 0, 2, 1)
    await code.expect(view.locator("rect")).to_have_count(64)
    await click_on(view, 5, 1, 32, 2)
    await code.agrees("gather", "1", "37")

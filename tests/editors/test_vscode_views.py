"""The views of the VSIX in a real VS Code, on real core dumps."""

import shutil

import pytest

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from tests.data.programs import STATE
from tests.editors.vscode import DARK, LIGHT
from tests.support import DUMPS, GRID, Marked


def dump_with_source(workspace, name, source):
    shutil.copy(source, workspace)
    return shutil.copy(DUMPS / f"{name}.nvcudmp.xz", workspace)


@pytest.mark.parametrize("theme", [LIGHT, DARK])
async def test_lanes_and_their_watch(editor, workspace, theme):
    async with editor(theme) as code:
        expect = code.expect
        await code.open_dump(dump_with_source(workspace, "lanes", STATE.path))
        await code.agrees("lanes", "1", "0,0,0")
        gpu = await code.view("gpu")
        await gpu.get_by_label("Thread 2,1,0:").click()
        await code.shows("id", "777")
        await code.agrees("lanes", "1", "2,1,0")
        await expect(gpu.get_by_label("Thread 2,4,0: exited")).to_be_disabled()
        await code.page.locator(".debug-call-stack .stack-frame", has_text="lanes").first.click()
        await code.choose(code.variable("odd"), "Watch Across Lanes")
        lanes = await code.view("lanes")
        await expect(lanes.locator("td.outlier")).to_have_text("◆ -1")
        for expression in ("ratio", "id", "nothing", '"<img src=x>"'):
            await lanes.get_by_label("Add an expression").fill(expression)
            await lanes.get_by_label("Add an expression").press("Enter")
            await expect(lanes.get_by_label(f"Remove {expression}")).to_be_visible()
        await expect(lanes.locator("td.nan")).to_have_text("⚠ nan")
        ids = [str(768 + lane) if lane != 30 else "·" for lane in range(32)]
        await expect(lanes.locator("tbody tr").nth(2).locator("td")).to_have_text(ids)
        await expect(lanes.locator("img")).to_have_count(0)
        await expect(lanes.locator("tbody tr").nth(3)).to_contain_text('No symbol "nothing"')
        await code.picture(f"lanes-{theme}")
        await lanes.get_by_role("button", name="3", exact=True).click()
        await code.shows("odd", "7")
        await code.agrees("lanes", "1", "3,0,0")
        await expect(lanes.locator("td.outlier")).to_have_text("◆ -1")


async def test_view_call_stack_and_status_bar_agree(editor, workspace):
    async with editor() as code:
        await code.open_dump(dump_with_source(workspace, "wreck", GRID.path))
        await code.agrees("wreck", "1,1", "5,0,0")
        gpu = await code.view("gpu")
        await code.expect(gpu.locator("button.faulted")).to_have_text("!")
        await code.picture("fault")

        threads = code.page.locator(".debug-call-stack .thread")
        await threads.filter(has_text="thread 0,0,0").click()
        await code.agrees("wreck", "1,1", "0,0,0")

        await code.status.click()
        await code.answer("thread 3,2,1")
        await code.agrees("wreck", "1,1", "3,2,1")
        await gpu.get_by_role("button", name="Block 0,1").click()
        await code.agrees("wreck", "0,1", "3,2,1")
        await code.shows("id", "252")

        await gpu.locator(".lane[aria-pressed=true]").focus()
        for thread in ("4,2,1", "5,2,1"):
            await code.page.keyboard.press("ArrowRight")
            await code.page.keyboard.press("Enter")
            await code.agrees("wreck", "0,1", thread)
            await code.expect(gpu.get_by_label(f"Thread {thread}:")).to_be_focused()

        await code.status.click()
        await code.answer("block 9")
        await code.notified("Block 9 is not resident")
        await code.agrees("wreck", "0,1", "5,2,1")
        await code.command("Debug: Disconnect")
        await code.expect(code.status).to_be_hidden()
        await code.expect(gpu.locator(".lane")).to_have_count(0)


@pytest.mark.parametrize("theme", [LIGHT, DARK])
async def test_array_as_table_heat_map_and_plot(editor, workspace, theme):
    async with editor(theme) as code:
        expect = code.expect
        await code.open_dump(dump_with_source(workspace, "memory", STATE.path))
        await code.choose(code.variable("x"), "View as Array")
        view = await code.view("array")
        await expect(view.locator("td").nth(3)).to_have_text("1.5")
        await expect(view.get_by_role("status")).to_contain_text("A pointer has no length")
        await fill(view, "Shape", "64, 64")
        await expect(view.locator(".summary")).to_contain_text("1 NaN (first at [62, 32])")
        await view.get_by_role("button", name="Heat map").click()
        await expect(view.locator(".cross")).to_have_count(3)
        await view.get_by_role("slider").press("ArrowDown")
        await expect(view.locator(".readout")).to_have_text("[1, 0] = 32.0")
        pixels = "(map, at) => [...map.getContext('2d').getImageData(at, at, 1, 1).data]"
        corners = [await view.locator("canvas").evaluate(pixels, at) for at in (0, 63)]
        assert corners == [[68, 1, 84, 255], [253, 231, 37, 255]]  # The two ends of viridis.
        await code.picture(f"heat-{theme}")
        await fill(view, "Slice", "62, 20:40")
        await view.get_by_role("button", name="Plot").click()
        await expect(view.locator(".readout")).to_have_text("[62, 20] = 1994.0")
        await code.picture(f"plot-{theme}")
        await fill(view, "Slice", "64")
        await expect(view.get_by_role("status")).to_contain_text("the length is 64")


async def test_a_difference_is_a_heat_map_at_a_python_stop(editor, workspace):
    script = Marked("compared.py")
    shutil.copy(script.path, workspace)
    async with editor(LIGHT) as code:
        expect = code.expect
        await code.open("compared.py", script.here)
        await code.page.keyboard.press("F9")
        await expect(
            code.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint")
        ).to_be_visible()
        await code.page.keyboard.press("F5")
        await expect(code.variable("expected")).to_be_visible()
        await code.command("View as Array")
        await expect(code.picker).to_contain_text("An expression")
        await code.answer("out")
        view = await code.view("array")
        await fill(view, "Compare with", "a @ b")
        await expect(view.locator(".summary")).to_contain_text("6 of 48 elements differ")
        await expect(view.locator("td.nan").first).to_contain_text("53.0 ≠ 52.0")
        await view.get_by_role("button", name="Heat map").click()
        await expect(view.get_by_text("off by 2.00")).to_be_visible()
        pixel = "(map, at) => [...map.getContext('2d').getImageData(at, at, 1, 1).data]"
        colours = [await view.locator("canvas").evaluate(pixel, at) for at in (4, 5)]
        assert colours == [[68, 1, 84, 255], [253, 231, 37, 255]]
        await code.picture("difference")


async def fill(view, label, text):
    await view.get_by_label(label).fill(text)
    await view.get_by_label(label).press("Enter")


@pytest.mark.parametrize("theme", [LIGHT, DARK])
async def test_inside_a_kernel_string(editor, workspace, theme):
    shutil.copy(demo.SCRIPT, workspace)
    async with editor(theme) as code:
        expect, page = code.expect, code.page
        await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
        await code.agrees("gather", "1", "32")
        await expect(code.code("float value = *source;")).to_contain_text("source = 0x0")
        await code.command("CUDA: Watch Across Lanes")
        await code.answer("source")
        await fill(await code.view("lanes"), "Add an expression", "weight")
        await code.picture(f"string-{theme}")

        await page.locator(".debug-call-stack .stack-frame", has_text="gather").nth(1).click()
        await expect(code.code("float result")).to_contain_text("weight = 16")

        async def hover():
            await page.mouse.move(0, 0)
            await code.code("output[i]").get_by_text("i", exact=True).hover()
            await expect(page.locator(".debug-hover-widget")).to_contain_text("96")

        await code.retry(hover)

        await page.keyboard.press("Escape")
        await code.choose(code.code("output[i]").get_by_text("result"), "Break Only in This")
        await code.command("CUDA: Break Only in This Thread")

        # The list draws only the rows in sight, and the filters come first. A breakpoint that is
        # added after End, or replaced, as by the second command, is out of sight again.
        async def edit_condition():
            row = page.locator(".debug-breakpoints .breakpoint", has_text="gather.py")
            await page.locator(".debug-breakpoints .monaco-list").press("End")
            await expect(row).to_have_count(1)
            await row.hover()
            await page.get_by_role("button", name="Edit Condition").last.click()
            await expect(page.locator(".breakpoint-widget .view-line")).to_have_text(
                "blockIdx.x == 1 && threadIdx.x == 32"
            )

        await code.retry(edit_condition)
        await page.keyboard.press("Escape")

        await code.command("CUDA: Show Compiled Source")
        await expect(page.locator(".tab.active", has_text="dapcuda1_")).to_be_visible()
        await expect(page.locator('[id="status.editor.mode"]')).to_have_text("CUDA C++")
        await code.at_line(KERNEL.split("\n").index("  output[i] = result;") + 1)

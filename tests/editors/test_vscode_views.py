"""The views of the VSIX in a real VS Code, on real core dumps."""

import re
import shlex
import shutil

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from tests.data.programs import STATE
from tests.editors.conftest import ADAPTER
from tests.editors.vscode import CONTRAST, DARK, LIGHT
from tests.jobs.test_report import STORED
from tests.support import DUMPS, GRID

# Whether an element's text starts so, and that much of it is not cut off.
IN_SIGHT = """(name, start) => {
    const range = document.createRange();
    const text = document.createTreeWalker(name, NodeFilter.SHOW_TEXT).nextNode();
    range.setStart(text, 0);
    range.setEnd(text, start.length);
    const fits = range.getBoundingClientRect().right <= name.getBoundingClientRect().right;
    return fits && text.data.startsWith(start);
}"""
# No dump has a kernel with more than a few blocks, so the view gets its last data with more.
KEEP_STATE = "addEventListener('message', ({ data }) => data.data && (window.lastState = data))"
IN_A_LARGE_GRID = """(_, number) => {
    const state = structuredClone(window.lastState);
    const blocks = Array.from({ length: 1024 }, (_, x) => [x, 0, 0]);
    Object.assign(state.data, { blocks, total: blocks.length });
    Object.assign(state.data.map, { block: blocks[number], label: `${number}` });
    state.data.map.kernel.gridDim = [4096, 1, 1];
    window.postMessage(state, "*");
}"""
# What a click in the GPU view does, but so often that VS Code never gets to ask for lenses.
KEEP_LEAVING_THE_EDITOR = """() => setInterval(() => {
    const text = document.querySelector(".editor-instance [role=textbox]");
    text?.focus();
    text?.blur();
}, 20)"""


def dump_with_source(workspace, name, source):
    shutil.copy(source, workspace)
    return shutil.copy(DUMPS / f"{name}.nvcudmp.xz", workspace)


async def test_the_views(editor, workspace):
    async with editor() as code:
        for scene in (
            inside_a_kernel_string,
            lanes_and_their_watch,
            view_call_stack_and_status_bar_agree,
        ):
            await scene(code, workspace)
            await code.clear()


async def inside_a_kernel_string(code, workspace):
    shutil.copy(demo.SCRIPT, workspace)
    expect, page = code.expect, code.page
    await code.open_dump(shutil.copy(demo.ATTACH["coreFile"], workspace))
    await code.opens_on("gather", "1", "32")
    await code.shows_inline("float value = *source;", "source = 0x0")
    await code.picture("string-alone")
    await code.command("CUDA: Watch Across Lanes")
    await code.answer("source")
    await code.fill(await code.view("lanes"), "Add an expression", "weight")
    await code.picture("string", (LIGHT, DARK))

    await page.locator(".debug-call-stack .stack-frame", has_text="gather").nth(1).click()
    await code.shows_inline("float result", "weight = 16")
    await code.picture("caller")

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
    lanes = await code.view("lanes")
    for expression in ("source", "weight"):
        await lanes.get_by_label(f"Remove {expression}").click()
        await expect(lanes.get_by_label(f"Remove {expression}")).to_have_count(0)


async def lanes_and_their_watch(code, workspace):
    expect = code.expect
    await code.open_dump(dump_with_source(workspace, "lanes", STATE.path))
    await code.opens_on("lanes", "1", "0,0,0")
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
    await code.picture("lanes", (LIGHT, DARK))
    await lanes.get_by_role("button", name="3", exact=True).click()
    await code.shows("odd", "7")
    await code.agrees("lanes", "1", "3,0,0")
    await expect(lanes.locator("td.outlier")).to_have_text("◆ -1")

    await lanes.get_by_label("Across").select_option("block")
    await code.fill(lanes, "Add an expression", "id == 831 ? -5 : id")
    row = lanes.locator("tbody tr").last
    await expect(row.locator(".odd")).to_have_text("◆ thread 0,4,1: -5")
    await row.scroll_into_view_if_needed()
    await expect(row.locator("td.outlier")).not_to_be_in_viewport()
    await code.picture("outlier")
    await row.locator(".odd").click()
    await code.agrees("lanes", "1", "0,4,1")
    await expect(row.locator("td.outlier.focused")).to_be_in_viewport()
    await expect(row.locator("th .faint")).to_contain_text("thread (0,4,1): -5")
    assert await row.locator("th").evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    # Or each later move would read all of these again.
    await code.command("Focus on Debug Console View")


async def view_call_stack_and_status_bar_agree(code, workspace):
    await code.open_dump(dump_with_source(workspace, "wreck", GRID.path))
    await code.opens_on("wreck", "1,1", "5,0,0")
    gpu = await code.view("gpu")
    await code.expect(gpu.locator("button.faulted")).to_have_text("!")
    await code.picture("fault")

    threads = code.page.locator(".debug-call-stack .thread")
    for coordinates in ("block 1,1 thread 5,0,0", "block 1,1 thread 0,0,0"):
        assert (
            await threads.filter(has_text=coordinates)
            .locator(".name")
            .evaluate(IN_SIGHT, coordinates)
        )
    await threads.filter(has_text="thread 0,0,0").click()
    await code.agrees("wreck", "1,1", "0,0,0")

    await code.status.click()
    await code.answer("cuda thread 3,2,1")
    await code.agrees("wreck", "1,1", "3,2,1")
    await gpu.get_by_role("button", name="Block 0,1").click()
    await code.agrees("wreck", "0,1", "3,2,1")
    await code.shows("id", "252")

    await gpu.get_by_label("Warp 0", exact=True).click()
    await code.agrees("wreck", "0,1", "6,2,0")
    await gpu.get_by_label("Warp 1", exact=True).click()
    await code.agrees("wreck", "0,1", "3,2,1")

    await gpu.wait_for_function("() => document.hasFocus()")
    await gpu.locator(".lane[aria-pressed=true]").focus()
    for thread in ("4,2,1", "5,2,1"):
        await code.page.keyboard.press("ArrowRight")
        await code.page.keyboard.press("Enter")
        await code.agrees("wreck", "0,1", thread)
        await code.expect(gpu.get_by_label(f"Thread {thread}:")).to_be_focused()
        await gpu.wait_for_function("() => document.hasFocus()")

    await code.status.click()
    await code.answer("block 9")
    await code.notified("Block 9 is not resident")
    await code.agrees("wreck", "0,1", "5,2,1")
    await the_block_list_turns_to_the_focus(code, gpu)
    await code.command("Debug: Disconnect")
    await code.expect(code.status).to_be_hidden()
    await code.expect(gpu.locator(".lane")).to_have_count(0)


async def the_block_list_turns_to_the_focus(code, gpu):
    await gpu.evaluate(KEEP_STATE)
    await gpu.get_by_role("button", name="Block 1,0").click()
    await code.agrees("wreck", "1,0", "5,2,1")
    chosen, pager = gpu.locator(".blocks [aria-pressed=true]"), gpu.locator(".pager")

    # A late refresh would bring the dump's own data back.
    async def attempt():
        await gpu.locator("main").evaluate(IN_A_LARGE_GRID, 781)
        await code.expect(chosen).to_have_text("781")
        await gpu.get_by_label("Next blocks").click()
        await code.expect(pager).to_contain_text("26 / 32")
        await gpu.locator("main").evaluate(IN_A_LARGE_GRID, 40)
        await code.expect(chosen).to_have_text("40")
        await gpu.locator("main").evaluate(IN_A_LARGE_GRID, 781)
        await code.expect(chosen).to_have_text("781")

    await code.retry(attempt)


async def test_several_dumps_and_a_reload(editor, workspace, tmp_path):
    log = tmp_path / "sent.log"
    editor.run_adapter_as("sh", "-c", f'"$0" "$@" | tee -a {shlex.quote(str(log))}', ADAPTER)
    async with editor() as code:
        await a_missing_source_can_be_located(code, workspace, tmp_path)
        await a_second_dump_comes_to_the_front(code, workspace)
        # A frame's number went only to its own debug session.
        assert "cuda/inlineValues" in log.read_text()
        assert "is stale" not in log.read_text()
        await array_as_table_heat_map_and_plot(code)
        await high_contrast_shows_what_is_chosen(code)
        await a_reload_keeps_the_array_and_the_side_bar(code, workspace)
        await the_views_are_read_again_at_the_next_stop(code, workspace)
        await code.clear()
        await a_rank_of_a_watched_job_opens_its_dump(code, workspace)
        assert not code.errors()


async def a_missing_source_can_be_located(code, workspace, tmp_path):
    leaving = await code.page.evaluate(KEEP_LEAVING_THE_EDITOR)
    await code.open_dump(shutil.copy(DUMPS / "wreck.nvcudmp.xz", workspace))
    await code.expect(code.exception).to_contain_text("tried to write 4 bytes at 0x10")
    await code.shows("id", "305")
    gpu = await code.view("gpu")
    await code.page.evaluate("timer => clearInterval(timer)", leaving)
    await gpu.get_by_label("Thread 3,0,0:").click()
    await code.shows("id", "303")
    (tmp_path / "elsewhere").mkdir()
    await code.agrees("wreck", "1,1", "3,0,0")
    offer = code.page.locator(".codelens-decoration").get_by_text("Locate grid.cu")
    await code.expect(offer).to_be_visible()
    await code.picture("missing")

    async def follow_the_offer():
        await offer.click()
        await code.expect(code.picker).to_contain_text("Locate source")

    await code.retry(follow_the_offer)
    await code.choose_file(shutil.copy(GRID.path, tmp_path / "elsewhere"))
    await code.shows_inline("*target = squared", "squared = 91809")


async def a_second_dump_comes_to_the_front(code, workspace):
    await code.open_dump(dump_with_source(workspace, "memory", STATE.path))
    await code.expect(code.status).to_have_text("memory: block 1,1 thread 0,0")
    await code.expect(code.exception).to_contain_text("Warp Misaligned Address")
    await code.expect((await code.view("gpu")).locator("b").first).to_have_text("memory")
    for name, line, value in [
        ("wreck", "int squared", "id = 30"),
        ("memory", "if (block == 3)", "block = 3"),
    ]:
        await code.command("Debug: Select Debug Session")
        await code.answer(name, name)
        await code.expect(code.status).to_contain_text(f"{name}: block 1,1")
        await code.shows_inline(line, value)
    await code.expect(code.exception).to_be_visible()


async def array_as_table_heat_map_and_plot(code):
    expect = code.expect
    await code.choose(code.variable("x"), "View as Array")
    view = await code.view("array")
    await expect(view.locator("td").nth(3)).to_have_text("1.5")
    await expect(view.get_by_role("status")).to_contain_text("A pointer has no length")
    await code.fill(view, "Shape", "64, 64")
    await expect(view.locator(".summary")).to_contain_text("1 NaN (first at [62, 32])")
    await view.get_by_role("button", name="Heat map").click()
    await expect(view.locator(".cross")).to_have_count(3)
    await view.get_by_role("slider").press("ArrowDown")
    await expect(view.locator(".readout")).to_have_text("[1, 0] = 32.0")
    await code.has_corners(view, 0, 63)
    await code.picture("heat", (LIGHT, DARK))
    await code.fill(view, "Slice", "62, 20:40")
    await view.get_by_role("button", name="Plot").click()
    await expect(view.locator(".readout")).to_have_text("[62, 20] = 1994.0")
    await code.picture("plot", (LIGHT, DARK))
    await code.fill(view, "Slice", "64")
    await expect(view.get_by_role("status")).to_contain_text("the length is 64")
    await code.fill(view, "Slice", "62, 20:40")
    await expect(view.locator(".readout")).to_have_text("[62, 20] = 1994.0")


async def high_contrast_shows_what_is_chosen(code):
    await code.use_theme(CONTRAST)
    for name, buttons in [("gpu", ".blocks"), ("array", ".forms")]:
        view = await code.view(name)
        for is_chosen, colour in [("true", "rgb(255, 255, 255)"), ("false", "rgba(0, 0, 0, 0)")]:
            button = view.locator(f"{buttons} [aria-pressed={is_chosen}]").first
            await code.expect(button).to_have_css("background-color", colour)
    await code.picture("contrast", [CONTRAST])


async def a_reload_keeps_the_array_and_the_side_bar(code, workspace):
    expect, page = code.expect, code.page
    async with page.expect_event("load"):
        await code.command("Developer: Reload Window")
    view = await code.view("array")
    await expect(view.get_by_label("Shape")).to_have_value("64, 64")
    await expect(view.get_by_label("Slice")).to_have_value("62, 20:40")
    await expect((await code.view("gpu")).get_by_role("status")).to_contain_text("No CUDA program")
    await code.picture("reloaded")

    # The array's group is the active one as a source opens.
    await page.locator(".tab", has_text="state.cu").get_by_role("button", name="Close").click()
    await view.get_by_label("Shape").click()
    await code.open_dump(shutil.copy(DUMPS / "memory.nvcudmp.xz", workspace / "next.nvcudmp.xz"))
    await expect(page.locator(".tab.active", has_text=re.compile("^x$"))).to_be_visible()
    await expect(view.locator(".readout")).to_have_text("[62, 20] = 1994.0")


async def the_views_are_read_again_at_the_next_stop(code, workspace):
    """A restart on another dump gives the events of a step: `continued`, and a new stop."""
    await code.command("CUDA: Watch Across Lanes")
    await code.answer("blockDim.x")
    cell = (await code.view("lanes")).locator("td.focused")
    await code.expect(cell).to_have_text("8")
    shutil.copy(DUMPS / "lanes.nvcudmp.xz", workspace / "next.nvcudmp.xz")
    await code.command("Debug: Restart")
    await code.opens_on("lanes", "1", "0,0,0")
    await code.expect(cell).to_have_text("7")
    await code.expect((await code.view("array")).locator(".readout")).to_have_count(0)


async def a_rank_of_a_watched_job_opens_its_dump(code, workspace):
    await code.command("CUDA: Open Folder of a Job")
    await code.choose_file(f"{shutil.copytree(STORED, workspace / 'job')}/")
    await code.expect(code.exception).to_be_visible()
    threads = code.page.locator(".debug-call-stack .thread")
    await code.choose(threads.filter(has_text="Rank 1"), "Attach to This Rank")
    await code.notified("Rank 1 is no longer running")
    await code.choose(threads.filter(has_text="Rank 1"), "Open This Rank's Dump")
    await code.expect(code.status).to_have_text("gather: block 1 thread 32")

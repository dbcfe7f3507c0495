"""The views in a real VS Code, as a recorded GPU run is stepped through."""

import shlex
import shutil
import sys
from pathlib import Path

from tests.editors.conftest import ADAPTER
from tests.editors.test_vscode_programs import start
from tests.support import DUMPS, GRID

PLAYER = sys.executable, Path(__file__).with_name("recorded_run.py")
STOPS = sorted((DUMPS / "steps").glob("*.nvcudmp.xz"))
# The extension also runs the command with arguments, to ask about it.
PLAYS_OR_ANSWERS = f'[ $# = 0 ] && exec {{}}; exec {ADAPTER} "$@"'


async def test_the_views_follow_each_step(editor, workspace):
    shutil.copy(GRID.path, workspace)
    player = shlex.join(map(str, [*PLAYER, *STOPS]))
    editor.run_adapter_as("sh", "-c", PLAYS_OR_ANSWERS.format(player), "sh")
    async with editor() as code:
        await start(code, workspace, "Grid", program=shutil.which("true"))
        await code.opens_on("diverge", "0", "0")
        await code.stopped_on("grid.cu", GRID.store)
        expect, gpu = code.expect, await code.view("gpu")
        await code.choose(code.variable("v"), "Watch Across Lanes")
        values = (await code.view("lanes")).locator("tbody tr").first.locator("td")
        await expect(values).to_have_text([str(lane) for lane in range(32)])
        await code.choose(code.variable("tile"), "View as Array")
        cells = (await code.view("array")).locator("td")
        await expect(cells.nth(3)).to_be_visible()
        await expect(cells.nth(3)).not_to_have_text("3.0")

        async def step_to(line):
            await code.command("Debug: Step Over")
            await code.stopped_on("grid.cu", line)
            await code.opens_on("diverge", "0", "0")

        await step_to(GRID.barrier)
        await expect(cells.nth(3)).to_have_text("3.0")
        await step_to(GRID.branch)
        await expect(gpu.get_by_label("Thread 1: active")).to_be_visible()
        await step_to(GRID.even)
        await expect(gpu.get_by_label("Thread 1: diverged")).to_be_visible()
        await step_to(GRID.after_twice)
        await expect(values).to_have_text([str(lane * (2 - lane % 2)) for lane in range(32)])
        await code.picture("stepped")
        await code.clear()
        assert not code.errors()

"""Live programs in a real VS Code."""

import json
import shutil
import sys

import pytest

from tests.support import GRID, Marked

COMPARED, JOB = Marked("compared.py"), Marked("job.py")
TESTS = '''\
import pytest

def test_first():
    raise SystemExit("not this one")

class TestOuter:
    def test_other(self):
        raise SystemExit("nor this one")

    @pytest.mark.parametrize(
        "size", [21],  # (
    )
    def test_chosen(self, size):
        def inner():
            kernel = """
def test_first():
"""
            return 2 * size
        print("doubled", inner())
'''
STEPPED = """\
import numpy
values = numpy.zeros(3)
values[1] = 5
values[2] = 8
"""


async def test_python_programs(editor, workspace):
    for program in (COMPARED, JOB):
        shutil.copy(program.path, workspace)
    (workspace / "stepped.py").write_text(STEPPED)
    (workspace / "test_some.py").write_text(TESTS)
    (workspace / "pytest.ini").write_text("[pytest]\naddopts = -n auto\n")
    (workspace / "ends.py").write_text("import os\nos._exit(3)\n")
    (workspace / "asks.py").write_text("import os\ninput('name? ')\n")
    (workspace / ".venv").symlink_to(sys.prefix)
    async with editor() as code:
        for scene in (
            a_difference_is_a_heat_map_at_a_python_stop,
            an_array_is_read_again_after_a_step,
            one_test_is_debugged,
            the_exit_status_is_said,
            ctrl_c_in_the_terminal_is_one_stop,
            restart_in_a_worker_restarts_the_job,
        ):
            await scene(code, workspace)
            await code.clear()


async def view_array(code, expression):
    await code.command("View as Array")
    await code.expect(code.picker).to_contain_text("An expression")
    await code.answer(expression)
    return await code.view("array")


async def a_difference_is_a_heat_map_at_a_python_stop(code, workspace):
    expect = code.expect
    await code.break_at("compared.py", COMPARED.here)
    await code.page.keyboard.press("F5")
    await expect(code.variable("expected")).to_be_visible()
    view = await view_array(code, "out")
    await code.fill(view, "Compare with", "a @ b")
    await expect(view.locator(".summary")).to_contain_text("6 of 48 elements differ")
    await expect(view.locator("td.nan").first).to_contain_text("53.0 ≠ 52.0")
    await view.get_by_role("button", name="Heat map").click()
    await expect(view.get_by_text("off by 2.00")).to_be_visible()
    await code.has_corners(view, 4, 5)
    await view.get_by_role("button", name="Table").click()
    await view.locator("td.nan").first.click()
    await view.get_by_role("button", name="Heat map").click()
    await code.picture("difference")
    await view.get_by_role("button", name="Who wrote this?").click()
    # This array is the host's.
    await expect(code.page.get_by_text("only an array on the GPU").first).to_be_visible()


async def an_array_is_read_again_after_a_step(code, workspace):
    await code.break_at("stepped.py", 3)
    await code.page.keyboard.press("F5")
    await code.expect(code.variable("values")).to_be_visible()
    view = await view_array(code, "values")
    await code.expect(view.locator("td")).to_have_text(["0.0", "0.0", "0.0"])
    await code.page.get_by_role("button", name="Step Over").click()
    await code.expect(view.locator("td")).to_have_text(["0.0", "5.0", "0.0"])


async def one_test_is_debugged(code, workspace):
    await code.break_at("test_some.py", 18)
    await code.command("CUDA: Debug the Test at the Cursor")
    await code.shows("size", "21")
    await code.command("Debug: Continue")
    await code.ended()
    await code.command("Focus on Debug Console View")
    await code.expect(code.console).to_contain_text(" 1 passed")


async def the_exit_status_is_said(code, workspace):
    await code.open("ends.py", 1)
    await code.page.keyboard.press("F5")
    await code.expect(code.console).to_contain_text("The program ended with status 3.")
    await code.ended()


async def start(code, workspace, name, **config):
    config |= {"type": "dap-cuda", "request": "launch", "name": name, "cwd": str(workspace)}
    await code.write_launch_json(workspace, json.dumps({"configurations": [config]}), name)
    await code.page.locator(".start-debug-action-item .codicon-debug-start").click()


async def ctrl_c_in_the_terminal_is_one_stop(code, workspace):
    await start(code, workspace, "Asks", program="asks.py", console="integratedTerminal")
    screen = code.page.locator(".xterm-rows")
    await code.expect(screen).to_contain_text("name?")
    await code.page.locator(".xterm-helper-textarea").press("Control+c")
    await code.stopped_on("asks.py", 2)
    await code.command("Debug: Continue")
    await code.ended()
    await code.expect(screen).to_contain_text("KeyboardInterrupt")
    await code.command("Focus on Debug Console View")
    await code.expect(code.console).to_contain_text("The program was ended by SIGINT")


async def restart_in_a_worker_restarts_the_job(code, workspace):
    await code.break_at("job.py", JOB.after)
    await start(
        code, workspace, "Job", program="job.py", args=["ranks"], subProcess=True, ranks=[1]
    )
    await code.shows("before", "11")
    (workspace / "job.py").write_text((workspace / "job.py").read_text().replace("+ 10", "+ 20"))
    await code.command("Debug: Restart")
    await code.shows("before", "21")
    await code.command("Debug: Continue")
    await code.ended()


@pytest.mark.gpu
async def test_the_views_follow_a_step_on_the_gpu(editor, workspace, build):
    program = build("nvcc", "grid.cu", "-arch=native", "-g", "-G")
    (workspace / "grid.cu").symlink_to(GRID.path)
    async with editor() as code:
        await code.break_at("grid.cu", GRID.after_twice)
        await start(code, workspace, "Grid", program=program, args=["diverge", "1"])
        await code.expect(code.status).to_contain_text("diverge: block 0")
        thread = int((await code.status.inner_text()).split()[-1])
        await code.command("CUDA: Watch Across Lanes")
        await code.answer("v")
        gpu, cell = await code.view("gpu"), (await code.view("lanes")).locator("td.focused")
        await code.expect(cell).to_have_text(str(2 * thread))
        await code.command("Remove All Breakpoints")
        await code.command("Debug: Step Over")
        await code.expect(cell).to_have_text(str(2 * thread + 1))
        await code.opens_on("diverge", "0", str(thread))
        place = gpu.locator(".places [aria-pressed=true]")
        await code.expect(place).not_to_contain_text(f"grid.cu:{GRID.after_twice}")

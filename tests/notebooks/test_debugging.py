"""The debugger, through Jupyter's own client. A stop in C freezes the kernel as a GPU stop does."""

import json
import re
import shutil
from pathlib import Path

import psutil
import pytest

from dap_cuda.gdb.locate import find_debugger
from tests.notebooks.notebook import SECONDS, line_of
from tests.support import Marked, eventually, has_ended, is_free

LIBRARY = Marked("late_library.c")
DEFINES = """

def scaled(values, factor):
    total = sum(values)
    return total * factor  # @scaled
"""
CALLS = """numbers = [1, 2, 3]
%time pass
answer = scaled(numbers, 7)  # @call
print("answer", answer)  # @after
"""
IS_TRACED = """import sys
print(bool(sys.gettrace() or (hasattr(sys, "monitoring") and sys.monitoring.get_tool(4))))
"""
NATIVE = """import ctypes
library = ctypes.CDLL({!r})
for number in range(3):
    print(library.twice(number + 20))  # @call
"""
SAVES = """import ctypes, pathlib
ctypes.CDLL({!r}).twice(1)  # @call
pathlib.Path("saved").touch()
"""
SLEEPS = "import time; print('asleep', flush=True); time.sleep(1000)"


@pytest.fixture(scope="module")
def library(build):
    return build("cc", "late_library.c", "-g", "-O0", "-shared", "-fPIC")


async def test_python_stops_in_cells(any_kernel):
    kernel = any_kernel
    await kernel.run(DEFINES)
    info = await kernel.ask("debugInfo")
    assert not info["isStarted"]
    assert is_free(kernel.pid)
    capabilities = await kernel.debug()
    assert "raised" in [each["filter"] for each in capabilities["exceptionBreakpointFilters"]]
    defines = await kernel.break_in_python(DEFINES, "scaled")
    calls = (await kernel.ask("dumpCell", code=CALLS))["sourcePath"]
    assert defines.startswith(info["tmpFilePrefix"])

    cell = kernel.start(CALLS)
    await kernel.halt()
    assert kernel.places() == [(defines, 5), (calls, 3)]
    assert await kernel.values() == {"factor": "7", "total": "6", "values": "[1, 2, 3]"}
    shown = await kernel.values(frame=1)
    assert shown["numbers"] == "[1, 2, 3]"
    assert not {"In", "Out", "_oh", "_i1", "exit"} & shown.keys()
    assert "not defined" in await kernel.value("missing")
    frame = kernel.stack[0]["id"]
    rich = await kernel.ask("richInspectVariables", variableName="values", frameId=frame)
    assert rich["data"] == {"text/plain": "[1, 2, 3]"}
    names = {"srcVariableName": "total", "dstVariableName": "kept"}
    await kernel.ask("copyToGlobals", srcFrameId=frame, **names)
    info = await kernel.ask("debugInfo")
    assert info["stoppedThreads"] == [kernel.thread]
    assert info["breakpoints"] == [{"source": defines, "breakpoints": [{"line": 5}]}]
    assert (await kernel.ask("source", source={"path": calls}))["content"] == CALLS
    await kernel.go("stepOut")
    assert await kernel.halt() == (calls, 3)
    await kernel.go("next")
    assert await kernel.halt() == (calls, 4)
    # It ends with the cell, and does not stop when that is run again.
    await kernel.go("next")
    await cell.end()
    assert "answer 42\n" in cell.output

    listed = {each["name"]: each for each in (await kernel.ask("inspectVariables"))["variables"]}
    assert (listed["answer"]["value"], listed["kept"]["value"]) == ("42", "6")
    inner = await kernel.ask(
        "variables", variablesReference=listed["numbers"]["variablesReference"]
    )
    assert "3" in [each["value"] for each in inner["variables"]]
    assert "json" in [each["name"] for each in (await kernel.ask("modules"))["modules"]]

    # Interrupt ends the cell, and leaves the breakpoint working.
    cell = kernel.start(CALLS)
    assert await kernel.halt() == (defines, 5)
    await kernel.manager.interrupt_kernel()
    assert (await cell.end())["ename"] == "KeyboardInterrupt"
    edited = "# Edited.\n" + DEFINES.replace("total * factor", "total + factor")
    path = await kernel.break_in_python(edited, "scaled")
    await kernel.run(edited)
    cell = kernel.start(CALLS)
    assert await kernel.halt() == (path, 6)

    await kernel.ask("disconnect", restart=False, terminateDebuggee=False)
    await cell.end()
    assert "answer 13\n" in cell.output
    assert is_free(kernel.pid)
    assert await kernel.run(IS_TRACED) == "False\n"
    assert not (await kernel.ask("debugInfo"))["isStarted"]

    # As VS Code's Debug Cell does it, which deletes the files after each debug session.
    for _ in range(2):
        await kernel.run(f"import os\nfor each in {[path, calls]}: os.remove(each)", silent=True)
        await kernel.debug("vscode", justMyCode=True)
        await kernel.ask("setExceptionBreakpoints", filters=["uncaught"])
        await kernel.run("import debugpy\ndebugpy.debug_this_thread()", silent=True)
        await kernel.run(DEFINES)
        assert (await kernel.ask("dumpCell", code=DEFINES))["sourcePath"] == defines
        # It leaves out the blank lines that a cell begins with.
        (breakpoint,) = await kernel.break_at(defines, 3)
        await kernel.verified([breakpoint])
        assert breakpoint["line"] == 3
        await kernel.ask("configurationDone")
        cell = kernel.start(CALLS)
        await kernel.halt()
        assert kernel.places() == [(defines, 3), (calls, 3)]
        await kernel.go()
        await cell.end()
        await kernel.ask("disconnect", restart=False)
        await kernel.event("terminated")
    links = "[os.path.realpath(each) for each in os.scandir('/proc/self/fd')]"
    assert "/gate" not in await kernel.run(f"print({links})")


async def test_the_front_end_is_served_while_the_kernel_is_frozen(kernel, library):
    code = NATIVE.format(library)
    await kernel.run(code)
    await kernel.debug()
    variables = await kernel.ask("inspectVariables")
    await kernel.break_at(LIBRARY.path, LIBRARY.twice)
    cell = kernel.start(code)
    await kernel.halt()
    path = (await kernel.ask("dumpCell", code=code))["sourcePath"]
    assert kernel.places()[0] == (LIBRARY.path, LIBRARY.twice)
    assert kernel.places()[-1] == (path, line_of(code, "call"))
    assert await kernel.values() == {"value": "20"}
    shown = await kernel.values(frame=-1)
    assert shown["number"] == "0"
    assert not {"In", "Out", "_oh"} & shown.keys()
    rich = await kernel.ask(
        "richInspectVariables", variableName="value", frameId=kernel.stack[0]["id"]
    )
    assert rich["data"] == {"text/plain": "20"}
    assert "2 * value" in (await kernel.ask("source", source={"path": LIBRARY.path}))["content"]

    # What a page asks as it is loaded again.
    for channel in ("shell", "control"):
        info = await kernel.send(channel, "kernel_info_request", {}).end()
        assert info["language_info"]["name"] == "python"
    assert await kernel.ask("inspectVariables") == variables
    assert (await kernel.ask("debugInfo"))["stoppedThreads"] == [kernel.thread]
    assert kernel.heart_beats()

    await kernel.go("stepOut")
    assert (await kernel.halt())[0] == path
    await kernel.go()
    await kernel.halt()
    assert await kernel.values() == {"value": "21"}
    await kernel.manager.interrupt_kernel()
    assert (await cell.end())["ename"] == "KeyboardInterrupt"
    await kernel.event("continued")
    cell = kernel.start(SLEEPS)
    await cell.printed("asleep")
    await kernel.manager.interrupt_kernel()
    assert (await cell.end())["ename"] == "KeyboardInterrupt"

    cell = kernel.start(code)
    assert await kernel.halt() == (LIBRARY.path, LIBRARY.twice)
    await kernel.ask("disconnect")
    await cell.end()
    assert cell.output == "40\n42\n44\n"

    # Restart, and then the end of the test, each come at a stop.
    for is_last in (False, True):
        await kernel.debug()
        await kernel.break_at(LIBRARY.path, LIBRARY.twice)
        kernel.start(code)
        await kernel.halt()
        if not is_last:
            before = kernel.pid
            await kernel.restart()
            assert has_ended(before)
            assert await kernel.run("print('library' in globals())") == "False\n"


async def test_interrupt_at_a_stop_outlasts_bad_requests_and_a_disconnect(kernel, library):
    code = SAVES.format(library)
    await kernel.debug()
    # Neither ipykernel nor the adapter would answer these.
    kernel.send("shell", "execute_request", {})
    assert not (await kernel.response("variables", variablesReference=12345))["success"]
    assert not (await kernel.response(5))["success"]
    await kernel.break_in_python(code, "call")
    for is_last in (False, True):
        cell = kernel.start(code)
        await kernel.halt()
        await kernel.manager.interrupt_kernel()
        if is_last:
            await kernel.ask("disconnect")
        assert (await cell.end())["ename"] == "KeyboardInterrupt"


@pytest.mark.parametrize("order", [1, -1])
async def test_an_interrupt_is_not_lost_as_the_debugger_is_turned_off(kernel, order):
    await kernel.debug()
    await (cell := kernel.start(SLEEPS)).printed("asleep")
    requests = [("interrupt_request", {}), ("debug_request", {"command": "disconnect"})]
    for sent in [kernel.send("control", *each) for each in requests[::order]]:
        await sent.end()
    assert (await cell.end())["ename"] == "KeyboardInterrupt"


@pytest.mark.parametrize("is_frozen", [False, True])
async def test_a_shutdown_at_a_stop_runs_no_more_of_the_cell(kernel, library, tmp_path, is_frozen):
    code, process = SAVES.format(library), kernel.manager.provisioner.process
    await kernel.debug()
    if is_frozen:
        await kernel.break_at(LIBRARY.path, LIBRARY.twice)
    else:
        await kernel.break_in_python(code, "call")
    kernel.start(code)
    await kernel.halt()
    # Jupyter's manager sends an Interrupt first, and a client does not.
    if is_frozen:
        await kernel.manager.interrupt_kernel()
    kernel.client.shutdown()
    await eventually(lambda: process.poll() is not None, SECONDS)
    assert (process.returncode, (tmp_path / "saved").exists()) == (0, False)


async def test_a_frozen_kernel_ends_with_jupyter(start_kernel, prefix, library, tmp_path):
    (file,) = shutil.copytree(prefix, tmp_path / "prefix").glob("**/kernel.json")
    spec = json.loads(file.read_text())
    # The shell stands in for Jupyter, as the kernel's parent.
    file.write_text(json.dumps(spec | {"argv": ["sh", "-c", '"$@"; :', "sh", *spec["argv"]]}))
    async with start_kernel(tmp_path / "prefix") as kernel:
        pid = int(await kernel.run("import os; print(os.getpid())"))
        await kernel.debug()
        await kernel.break_at(LIBRARY.path, LIBRARY.twice)
        kernel.start(SAVES.format(library))
        await kernel.halt()
        kernel.manager.provisioner.process.kill()
        await eventually(lambda: has_ended(pid), SECONDS)
        assert not (tmp_path / "saved").exists()


async def test_a_debugger_that_fails_says_so_and_leaves_the_kernel_running(start_kernel, tmp_path):
    link = tmp_path / "cuda-gdb"
    async with start_kernel(env={"DAP_CUDA_GDB": str(link)}) as kernel:
        for command, arguments in [("attach", {}), ("stackTrace", {}), ("dumpCell", {"code": 1})]:
            assert not (await kernel.response(command, **arguments))["success"]
        await kernel.ask("initialize", clientID="jupyterlab")
        assert str(link) in (await kernel.response("attach"))["message"]
        assert "The debugger did not start" in await kernel.run("kept = 1")

        # It waits for the cell that is running, and can be given up meanwhile.
        link.symlink_to(find_debugger())
        cell = kernel.start(SLEEPS)
        await cell.printed("asleep")
        await kernel.ask("initialize")
        attach = kernel.send("control", "debug_request", {"seq": 1, "command": "attach"})
        await kernel.ask("disconnect")
        assert not (await attach.end())["success"]
        await kernel.manager.interrupt_kernel()
        await cell.end()

        await kernel.debug()
        await kernel.break_in_python(DEFINES, "scaled")
        await kernel.run(DEFINES)
        cell = kernel.start(CALLS)
        await kernel.halt()
        tracer = re.search(r"TracerPid:\t(\d+)", Path(f"/proc/{kernel.pid}/status").read_text())
        psutil.Process(int(tracer[1])).parent().kill()
        await kernel.event("terminated")
        await cell.end()
        assert "answer 42" in cell.output
        assert "The debugger has ended" in cell.output + await kernel.run("assert kept")

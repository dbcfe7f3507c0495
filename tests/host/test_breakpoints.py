import os
import shutil
import subprocess

import pytest

from tests.support import HOST, Marked, eventually


async def launch(dap, host, *lines, args=(), **config):
    return await dap.start({"program": host, "args": list(args), **config}, {HOST.path: lines})


async def test_line_breakpoint_stops_each_time(dap, host):
    (made,) = await launch(dap, host, HOST.loop)
    assert made == {"id": made["id"], "verified": True, "line": HOST.loop}
    assert (await dap.halt(), dap.stop["hitBreakpointIds"]) == (HOST.loop, [made["id"]])
    assert (dap.stop["reason"], dap.stop["allThreadsStopped"]) == ("breakpoint", True)
    await dap.go()
    assert await dap.value("i") == "1"
    await dap.set_breakpoints(HOST.path)
    assert await dap.finish() == 0
    assert dap.named("continued") == [{"threadId": dap.thread, "allThreadsContinued": True}] * 2


async def test_breakpoint_on_a_comment_moves_and_says_where(dap, host):
    (made,) = await launch(dap, host, HOST.comment)
    assert made["line"] == await dap.halt() == HOST.comment + 1


async def test_breakpoints_may_come_before_launch(dap, host):
    await dap.request("initialize", {"adapterID": "x", "linesStartAt1": False})
    (made,) = await dap.set_breakpoints(HOST.path, HOST.loop - 1)
    await dap.request("configurationDone")
    await dap.request("launch", {"program": host})
    assert await dap.halt() == HOST.loop - 1
    assert dap.latest(made) == {"id": made["id"], "verified": True, "line": HOST.loop - 1}


@pytest.mark.parametrize(
    ("wish", "expected"),
    [
        ({"condition": "i == 3 ||\ni == 7"}, [3, 7]),
        ({"condition": "square(i) == 16"}, [4]),
        ({"hitCondition": "3"}, [2]),
        ({"hitCondition": ">= 9"}, [8, 9]),
        ({"hitCondition": "%4"}, [3, 7]),
        ({"hitCondition": "2", "condition": "i % 2"}, [3]),
    ],
)
async def test_conditions_and_hit_counts(dap, host, wish, expected):
    await launch(dap, host, {"line": HOST.loop, **wish})
    await dap.halt()
    seen = [int(await dap.value("i"))]
    for _ in expected[1:]:
        await dap.go()
        seen.append(int(await dap.value("i")))
    assert seen == expected
    assert await dap.finish() == 0


async def test_hit_count_survives_editing_another_breakpoint(dap, host):
    counted = {"line": HOST.loop, "hitCondition": "%3"}
    await launch(dap, host, counted, {"line": HOST.square, "condition": "value == 0"})
    await dap.halt()
    await dap.set_breakpoints(HOST.path, counted)
    await dap.go()
    assert await dap.value("i") == "2"


async def test_logpoint(dap, host):
    message = 'i={i} {{é}} "{square(i)}" {nope}'
    await launch(dap, host, {"line": HOST.loop, "logMessage": message, "condition": "i > 7"})
    assert await dap.exit_code() == 0
    problem = '<nope: No symbol "nope" in current context.>'
    assert dap.output("console") == f'i=8 {{é}} "64" {problem}\ni=9 {{é}} "81" {problem}\n'


async def test_logpoint_expression_may_hold_braces(dap, host):
    message = "{ {int} &i } {sizeof({1, 2, 3})} { open"
    await launch(dap, host, {"line": HOST.loop, "logMessage": message, "condition": "i == 9"})
    assert await dap.exit_code() == 0
    assert dap.output("console") == "9 12 { open\n"


async def test_logpoint_does_not_hide_a_breakpoint_at_the_same_address(dap, host):
    await launch(dap, host, {"line": HOST.square, "logMessage": "in {value}"}, stopOnEntry=True)
    await dap.halt()
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "square"}]})
    assert (await dap.go(), dap.stop["reason"]) == (HOST.square, "function breakpoint")
    assert dap.output("console") == "in 0\n"


async def test_breakpoint_set_and_removed_while_running(dap, host):
    await launch(dap, host, args=["spin"])
    await dap.printed("spinning")
    (made,) = await dap.set_breakpoints(HOST.path, HOST.spin)
    assert (await dap.halt(), dap.stop["reason"]) == (HOST.spin, "breakpoint")
    assert dap.latest(made)["verified"]
    await dap.set_breakpoints(HOST.path, {"line": HOST.spin, "logMessage": "turn"})
    await dap.request("continue", {"threadId": dap.thread})
    # These interrupts race with the logpoint's stops, and none may show as a stop.
    for index in range(30):
        await dap.set_breakpoints(HOST.path, {"line": HOST.spin, "logMessage": f"turn {index}"})
    await eventually(lambda: "turn 29" in dap.output("console"))
    assert len(dap.named("stopped")) == 1


@pytest.mark.parametrize(
    ("wish", "cause"),
    [
        ({"line": HOST.loop, "condition": "nope == 1"}, "`nope == 1` is not valid"),
        ({"line": HOST.loop, "condition": "i =="}, "is not valid"),
        ({"line": HOST.loop, "condition": "i\0"}, "NUL"),
        ({"line": HOST.loop, "hitCondition": "often"}, "hit count 'often'"),
        ({"line": HOST.loop, "hitCondition": "%0"}, "hit count"),
        ({"line": HOST.loop, "hitCondition": "0"}, "hit count"),
        ({"line": 0}, "no line 0"),
        ({"line": HOST.past_the_end}, "no code on that line"),
    ],
)
async def test_breakpoint_that_cannot_work_says_why(dap, host, wish, cause):
    (made,) = await launch(dap, host, wish)
    assert await dap.exit_code() == 0
    assert not dap.latest(made)["verified"]
    assert cause in dap.latest(made)["message"]
    assert cause in dap.output("console")


async def test_missing_debug_information_and_unknown_function_are_explained(dap, build):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "-no 'such\" one"}]})
    await launch(dap, build("cc", "host.c", "-pthread"), HOST.loop)
    await dap.set_breakpoints("/elsewhere/page.js", 3)
    assert await dap.exit_code() == 0
    assert "debug information for host.c. Build it with -g" in dap.output("console")
    assert "Breakpoint -no 'such\" one never bound" in dap.output("console")
    assert "page.js" not in dap.output("console")


async def test_device_line_does_not_bind_to_a_host_stub(dap, build):
    stubs = Marked("stubs.cu")
    program = build("cc", "stubs.cu", "-g", "-x", "c")
    (made,) = await dap.start({"program": program}, {stubs.path: [stubs.device_line]})
    assert await dap.exit_code() == 0
    assert not dap.latest(made)["verified"]
    assert f"stubs.cu:{stubs.device_line} never bound" in dap.output("console")


@pytest.mark.parametrize("name", ["with space", 'it\'s "quoted"', "é:ü\\-$x", "new\nline"])
async def test_awkward_paths(dap, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    source, program = str(folder / f"{name}.c"), str(folder / name)
    shutil.copy(HOST.path, source)
    subprocess.run(["cc", "-g", "-pthread", source, "-o", program], check=True)
    await dap.start({"program": program}, {source: [HOST.loop_done]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (HOST.loop_done, source)
    assert await dap.finish() == 0


@pytest.mark.parametrize("how", ["sourceMap", "cwd"])
async def test_program_built_elsewhere(dap, build, tmp_path, how):
    folder = HOST.path.rpartition("/")[0]
    program = build("cc", "host.c", "-g", "-pthread", f"-fdebug-prefix-map={folder}=/built/here")
    config = {"sourceMap": {"/built/here": folder}} if how == "sourceMap" else {"cwd": folder}
    await launch(dap, program, HOST.loop, **config)
    assert (await dap.halt(), dap.top["source"]["path"]) == (HOST.loop, HOST.path)


async def test_frames_use_the_path_that_the_editor_opened(dap, host, tmp_path):
    (tmp_path / "link").symlink_to(HOST.path.rpartition("/")[0])
    path = str(tmp_path / "link" / "host.c")
    await dap.start({"program": host}, {path: [HOST.loop]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (HOST.loop, path)


async def test_condition_in_a_library_that_is_not_loaded_yet(dap, build):
    library = build("cc", "host.c", "-g", "-shared", "-fPIC", "-pthread")
    program = os.path.join(os.path.dirname(library), "linked")
    subprocess.run(["cc", library, "-o", program], check=True)
    await launch(dap, program, {"line": HOST.square, "condition": "value == 7"})
    assert (await dap.halt(), await dap.value("value")) == (HOST.square, "7")
    assert await dap.finish() == 0
    assert dap.output("console") == ""


async def test_condition_that_fails_stops_and_says_why(dap, host):
    await launch(dap, host, {"line": HOST.loop, "condition": "*(int*)0 == 1"})
    assert await dap.halt() == HOST.loop
    assert "cannot be evaluated: Cannot access memory at address 0x0" in dap.output("console")


async def test_raw_commands_cannot_remove_the_editors_breakpoints(dap, host):
    await launch(dap, host, HOST.loop)
    await dap.halt()
    for command in ("delete", "d 1", "disable 1-99", "clear"):
        assert "use the editor" in await dap.refused("evaluate", {"expression": f"-exec {command}"})
    number = (await dap.console("-exec break square")).split()[1]
    await dap.console(f"-exec delete {number}")
    assert await dap.go() == HOST.loop


async def test_a_fork_past_a_breakpoint_is_mentioned_once(dap, host):
    await launch(dap, host, HOST.square, args=["forks"])
    assert await dap.halt() == HOST.square
    assert dap.output("console").count("The program has forked") == 1

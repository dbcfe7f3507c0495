import pytest

from tests.support import HOST, Marked


@pytest.fixture
async def data(dap, host):
    await dap.start(
        {"program": host, "args": ["data"]}, {HOST.path: [HOST.data]}, supportsInvalidatedEvent=True
    )
    await dap.halt()
    return await dap.children(await dap.scope(dap.top))


async def test_nested_values(dap, data):
    assert data["head"]["type"] == "struct shape"
    head = await dap.children(data["head"])
    assert head["label"]["value"] == r'"hé \"q\""'
    corner = (await dap.children(head["corners"]))["[1]"]
    assert corner["value"] == "{x = 3, y = 4.5}"
    assert await dap.value((await dap.children(corner))["y"]["evaluateName"]) == "4.5"
    tail = await dap.children(head["next"])
    assert (tail["label"]["value"], tail["next"]["variablesReference"]) == ('"tail"', 0)
    wild = await dap.children(data["wild"])
    assert wild["[0]"]["value"] == "<error: Cannot access memory at address 0x10>"


async def test_shadowed_variable_keeps_its_own_value(data):
    assert (data["shadow"]["value"], data["shadow (outer)"]["value"]) == ("2", "1")


async def test_large_arrays_are_paged_or_grouped(dap, data):
    big = await dap.request("evaluate", {"expression": "big", "context": "watch"})
    assert big["indexedVariables"] == 100000
    page = await dap.children(big, filter="indexed", start=99998, count=100)
    assert {name: each["value"] for name, each in page.items()} == {
        "[99998]": "199996",
        "[99999]": "199998",
    }
    assert await dap.children(big, filter="named") == {}
    groups = await dap.children(big)
    assert len(groups) == 10
    leaves = await dap.children((await dap.children(groups["[10000..19999]"]))["[10100..10199]"])
    assert leaves["[10101]"]["value"] == "20202"
    assert await dap.set_variable(big, "[77777]", "5") == "5"
    assert await dap.value("big[77777]") == "5"


async def test_writes_reach_the_program_and_old_handles_see_them(dap, data):
    corner = (await dap.children((await dap.children(data["head"]))["corners"]))["[1]"]
    await dap.children(corner)
    assert await dap.set_variable(corner, "x", "40 + 2") == "42"
    await dap.console("head.corners[1].y = 9")
    assert [each["value"] for each in (await dap.children(corner)).values()] == ["42", "9"]
    body = await dap.request("setExpression", {"expression": "shadow", "value": "7"})
    assert body["value"] == "7"
    assert dap.named("invalidated")
    assert await dap.finish() == 0
    assert dap.output("stdout") == "7 42 0x10\n"


async def test_side_effects_happen_once_and_never_on_hover(dap, data):
    assert await dap.console("shadow++") == "2"
    assert await dap.console("square(shadow)") == "9"
    for expression in ("shadow = 0", "square(2)"):
        await dap.refused("evaluate", {"expression": expression, "context": "hover"})
    assert await dap.value("-shadow", context="hover") == "-3"


async def test_call_ignores_breakpoints_and_cannot_hang(dap, data):
    await dap.set_breakpoints(HOST.path, HOST.square)
    assert await dap.console("square(5)") == "25"
    assert "undone" in await dap.refused("evaluate", {"expression": "forever()"})
    assert await dap.value("shadow") == "2"
    assert len(dap.named("stopped")) == 1
    assert await dap.finish() == 0


async def test_call_that_ends_the_program(dap, data):
    await dap.send("evaluate", {"expression": "(void)_exit(3)"})
    assert await dap.exit_code() == 3


async def test_bad_input_is_one_error_and_the_stop_goes_on(dap, data):
    for expression, cause in [
        ("nope", 'No symbol "nope"'),
        ("1 +", "syntax error"),
        ("*wild", "Cannot access memory"),
        ("1\n-gdb-exit", "No symbol"),
        ('"\\', "string"),
        ("é", "é"),
        ("\ud800", ""),
        ("", "empty"),
        ("-exec shell cat", "cannot be used"),
        ("-exec def x", "cannot be used"),
        ("-exec nonsense", "Undefined command"),
    ]:
        assert cause in await dap.refused("evaluate", {"expression": expression})
    scope = await dap.scope(dap.top)
    for name, value, cause in [("shadow", "nope", "nope"), ("ghost", "1", "no variable named")]:
        arguments = {"variablesReference": scope["variablesReference"], "name": name}
        assert cause in await dap.refused("setVariable", arguments | {"value": value})
    assert "No kernel is on the GPU" in await dap.refused("cuda/focus", {"block": [0]})
    assert await dap.request("cuda/focus") == {"focus": None, "threadId": dap.thread}
    for word in ("kernels", "threads", "lanes", "blocks", "sms", "warps", "launchTrace"):
        assert await dap.request(f"cuda/{word}") == {word: [], "total": 0}
    assert await dap.value("shadow") == "2"


async def test_handles_die_on_resume(dap, data):
    frame = dap.top
    await dap.go("next")
    assert "stale" in await dap.refused("scopes", {"frameId": frame["id"]})
    assert "stale" in await dap.refused("variables", data["head"])
    assert "no thread 999" in await dap.refused("stackTrace", {"threadId": 999})


async def test_completion(dap, data):
    async def targets(text):
        body = await dap.request("completions", {"text": text, "column": len(text) + 1})
        return [(each["label"], each["length"]) for each in body["targets"]]

    assert await targets("2 * head.next->la") == [("label", 2)]
    assert ("shadow", 5) in await targets("shado")
    assert await targets("-ex") == [("exec", 2)]
    assert await targets("-exec backtr") == [("backtrace", 6)]


async def test_every_frame_of_a_deep_stack(dap, host):
    wish = {"line": HOST.descend, "condition": "depth == 0"}
    await dap.start({"program": host, "args": ["deep", "500"]}, {HOST.path: [wish]})
    await dap.halt()
    assert len(dap.stack) == 502
    page = await dap.request("stackTrace", {"threadId": dap.thread, "startFrame": 300, "levels": 2})
    assert page["stackFrames"] == dap.stack[300:302]
    for depth in (0, 300, 1, 500):
        assert await dap.values(dap.stack[depth]) == {"depth": str(depth), "mine": str(depth * 10)}


async def test_every_host_thread(dap, host):
    await dap.start({"program": host, "args": ["threads"]}, {HOST.path: [HOST.threads_ready]})
    await dap.halt()
    ids = []
    for thread in (await dap.threads())[1:]:
        frame = next(each for each in await dap.frames(thread["id"]) if each["name"] == "worker")
        ids.append(await dap.value("id", frame))
    assert ids == ["100", "101", "102"]


async def test_cpp_classes(dap, build):
    source = Marked("classes.cpp")
    await dap.start({"program": build("c++", "classes.cpp", "-g")}, {source.path: [source.classes]})
    await dap.halt()
    members = await dap.children((await dap.children(await dap.scope(dap.top)))["alias"])
    base = await dap.children(members["Base"])
    assert (members["shared"]["value"], base["shared"]["value"]) == ("3", "2")
    assert base["hidden"]["value"] == "1"
    assert (await dap.children(members["<anonymous union>"]))["letter"]["value"] == "65 'A'"
    assert await dap.value("object[6]") == "42"


async def test_values_can_be_set_as_they_are_shown(dap, data):
    head = data["head"]
    members = await dap.children(head)
    corner = (await dap.children(members["corners"]))["[0]"]
    assert "nan" in await dap.set_variable(corner, "y", "nan")
    assert await dap.set_variable(corner, "y", "-inf") == "-inf"
    assert await dap.set_variable(head, "label", '"new"') == '"new"'
    assert await dap.set_variable(members["label"], "[0]", "78 'N'") == "78 'N'"
    assert (
        await dap.set_variable(members["corners"], "[1]", "tail.corners[0]") == "{x = 5, y = 0.5}"
    )


@pytest.mark.parametrize("habit", ["bt", "p i", "info locals"])
async def test_a_command_of_cuda_gdbs_gets_a_hint(dap, host, habit):
    await dap.start({"program": host}, {HOST.path: [HOST.loop]})
    await dap.halt()
    assert "-exec" in await dap.refused("evaluate", {"expression": habit, "context": "repl"})


async def test_maths_functions_in_c_take_doubles(dap, host):
    wanted = {"line": HOST.square, "condition": "!isnan(value) && sqrt(value) > 1.4"}
    await dap.start({"program": host}, {HOST.path: [wanted]})
    await dap.halt()
    expressions = ("value", "isinf(1.f / 0)", "sqrt(2.f)", "sqrtf(value)")
    answers = ["2", "1", "1.4142135623730951", "1.41421354"]
    assert [await dap.value(each, context="hover") for each in expressions] == answers

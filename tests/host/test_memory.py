"""Bytes, machine code and data breakpoints on the host."""

import pytest

from tests.data.programs import evaluated, read_array, read_memory, shown, write_memory
from tests.data.test_machine_code import disassemble
from tests.support import HOST, Marked

SOURCE = Marked("inspect/memory.c")


@pytest.fixture(scope="session")
def program(build):
    return build("cc", SOURCE.path, "-g", "-O0")


@pytest.fixture
async def ready(dap, program):
    await dap.start({"program": program}, {SOURCE.path: [SOURCE.ready]})
    await dap.halt()
    await dap.set_breakpoints(SOURCE.path)
    return dap


async def watch(dap, *wishes, **where):
    """Each wish is an expression, and what to add to its breakpoint."""
    wanted = []
    for name, more in wishes:
        info = await dap.request("dataBreakpointInfo", {"name": name, **where})
        wanted.append({"dataId": info["dataId"], **more})
    return (await dap.request("setDataBreakpoints", {"breakpoints": wanted}))["breakpoints"]


async def test_reserved_memory_is_unreadable_and_not_zeros(ready):
    page = (await evaluated(ready, "page"))["memoryReference"]
    assert await read_memory(ready, page, 10_000, 4094) == (b"\xfe\xff", 9998)
    data, skipped = await read_memory(ready, page, 5 << 20, 4096)
    assert (data, skipped) == (b"", (4 << 20) - 4096)
    assert await read_memory(ready, page, 4, 4096 + skipped) == (bytes(4), 0)
    assert await read_memory(ready, "0x0", 4, -8) == (b"", 4)
    assert await read_memory(ready, page, 0) == (b"", 0)
    for expression in ("*reserved + 1", "*reserved = 1"):
        assert "Cannot access memory" in await ready.refused("evaluate", {"expression": expression})
    rows = await shown(ready, await evaluated(ready, "page + 4094"))
    assert [text[:7] for text in rows.values()] == ["254 '\\3", "255 '\\3", "<error:"]
    assert "after 4,096 of 5,000" in await ready.refused(
        "cuda/readArray", {"expression": "page@5000"}
    )
    assert (await read_array(ready, "page[250:260]")).tolist() == [*range(250, 256), 0, 1, 2, 3]
    assert await ready.finish() == 0


async def test_writes_are_whole_or_refused(ready):
    page = await ready.value("(void*)page")
    past_the_end = {"memoryReference": page, "offset": 4095, "data": "CQk="}
    assert "Nothing was written" in await ready.refused("writeMemory", past_the_end)
    assert await write_memory(ready, page, bytes(range(256))[::-1] * 12) == 3072
    assert await write_memory(ready, page, b"\x07\x07", 4095, allowPartial=True) == 1
    for data, cause in [("!", "base64"), ("A" * 90_000, "limit of 64 KiB")]:
        assert cause in await ready.refused("writeMemory", {"memoryReference": page, "data": data})
    assert (await ready.finish(), ready.output("stdout")) == (0, "10 254 7\n")


async def test_instruction_steps_breakpoints_and_registers(ready):
    page = await disassemble(ready, -3, 40)
    assert (page[3]["address"], page[3]["line"]) == (
        ready.top["instructionPointerReference"],
        SOURCE.ready,
    )
    await ready.request("next", {"threadId": ready.thread, "granularity": "instruction"})
    await ready.halt()
    assert ready.top["instructionPointerReference"] == page[4]["address"]
    call = next(each for each in page if each["instruction"].endswith("<add>"))
    wishes = [
        {"instructionReference": call["address"], "condition": "i >= 2"},
        {"instructionReference": call["address"], "offset": 1},
        {"instructionReference": "0x10"},
    ]
    made = (await ready.request("setInstructionBreakpoints", {"breakpoints": wishes}))[
        "breakpoints"
    ]
    assert [each["verified"] for each in made] == [True, False, False]
    await ready.go()
    assert (ready.stop["reason"], await ready.value("i")) == ("instruction breakpoint", "2")
    await ready.request("next", {"threadId": ready.thread, "granularity": "instruction"})
    assert (await ready.halt(), await ready.value("total")) == (SOURCE.ready, "3")
    await ready.go()
    await ready.request("stepIn", {"threadId": ready.thread, "granularity": "instruction"})
    await ready.halt()
    assert ready.top["name"] == "add"
    registers = await ready.scope(ready.top, "Registers")
    argument = "rdi" if "rdi" in await ready.children(registers) else "x0"
    assert await ready.set_variable(registers, argument, "100") == "0x64"
    await ready.request("setInstructionBreakpoints", {"breakpoints": []})
    assert (await ready.finish(), ready.output("stdout")) == (0, "107 1 255\n")


async def test_data_breakpoint_with_a_condition(ready):
    (made,) = await watch(ready, ("total", {"condition": "total > 1"}))
    await ready.go()
    assert (ready.stop["reason"], ready.stop["hitBreakpointIds"]) == (
        "data breakpoint",
        [made["id"]],
    )
    assert (ready.top["name"], ready.stop["description"]) == ("add", "total changed from 1 to 3")
    await watch(ready, ("page[4095]", {"accessType": "read"}), frameId=ready.stack[1]["id"])
    assert await ready.go() == SOURCE.report
    assert await ready.finish() == 0


async def test_data_breakpoint_on_a_local_ends_with_its_function(ready):
    await ready.set_breakpoints(SOURCE.path, {"line": SOURCE.scratch, "condition": "amount == 2"})
    await ready.go()
    scope = await ready.scope(ready.top)
    (made,) = await watch(ready, ("scratch", {}), variablesReference=scope["variablesReference"])
    assert (await ready.go(), ready.stop["description"]) == (
        SOURCE.add,
        "scratch changed from 0 to 2",
    )
    assert await ready.finish() == 0
    assert "has returned" in ready.latest(made)["message"]


async def test_data_breakpoint_on_a_local_of_main_does_not_fire_at_exit(ready):
    await watch(ready, ("far", {}))
    assert await ready.finish() == 0


async def test_two_data_breakpoints_at_one_instruction(ready):
    made = await watch(ready, ("record.first", {}), ("record.second", {}))
    await ready.go()
    assert ready.stop["hitBreakpointIds"] == [each["id"] for each in made]
    assert (
        "first changed from 0 to 1; record.second changed from 0 to 2" in ready.stop["description"]
    )
    assert await ready.finish() == 0


async def test_disassembly_goes_back_through_earlier_functions(ready):
    page = await disassemble(ready, -70, 70)
    assert {"add", "at_exit", "main"} <= {each.get("symbol") for each in page}
    assert await disassemble(ready, 0, 70, page[0]["address"]) == page


async def test_data_breakpoints_that_cannot_work_say_why(ready):
    for name, cause in [
        ("record", "32 at most"),
        ("total + 1", "not in memory"),
        ("*reserved", "access memory"),
        ("total = 1", "assignment"),
        ("nope", "nope"),
    ]:
        info = await ready.request("dataBreakpointInfo", {"name": name})
        assert (info["dataId"], cause in info["description"]) == (None, True), info
    made = await watch(ready, *((f"record.rest[{8 * n}]", {}) for n in range(5)))
    assert [each["verified"] for each in made] == [True] * 4 + [False]
    assert "debug registers" in made[4]["message"]
    await ready.request("restart")
    assert await ready.exit_code() == 0
    assert "earlier run" in ready.latest(made[0])["message"]


async def test_across_needs_the_gpu(ready):
    assert "frame on the GPU" in await ready.refused("evaluate", {"expression": "across total"})


async def test_looking_at_an_array_never_assigns(dap, host):
    await dap.start({"program": host, "args": ["data"]}, {HOST.path: [HOST.data]})
    await dap.halt()
    for expression in ("big[1] = 99", "big + big[1]++"):
        for command in ("cuda/arrayView", "cuda/readArray"):
            refusal = await dap.refused(command, {"expression": expression, "shape": [4]})
            assert "does not change the program" in refusal
        summary = {"expression": f"-summary ({expression})@4", "context": "repl"}
        assert "does not change the program" in await dap.refused("evaluate", summary)
    assert await dap.value("big[1]") == "2"

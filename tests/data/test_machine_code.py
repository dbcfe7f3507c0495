import re

import pytest

from tests.data.fault_cases import CASES
from tests.data.programs import ARRAYS, FAULTS, FOLDER, STATE, shown
from tests.support import needs, python_config

MARK = "<-- faulted here"


async def disassemble(dap, first, count, reference=None):
    arguments = {
        "memoryReference": reference or dap.top["instructionPointerReference"],
        "instructionOffset": first,
        "instructionCount": count,
    }
    instructions = (await dap.request("disassemble", arguments))["instructions"]
    assert len(instructions) == count
    return instructions


async def test_disassembly_has_source_lines_and_marks_the_fault(dap, is_live, nvcc):
    (case,) = (each for each in CASES if each.id == "load")
    live = {"program": nvcc(FAULTS), "args": ["load"]} if is_live else None
    await dap.start(live or {"coreFile": str(case.dump), "cwd": FOLDER})
    await dap.halt()
    page = await disassemble(dap, -200, 500)
    here = page[200]
    assert [each for each in page if MARK in each["instruction"]] == [here]
    assert here["instruction"].startswith("LD.E ")
    assert (here["location"]["path"], here["line"]) == (FAULTS.path, FAULTS.load)
    start = int(dap.top["instructionPointerReference"], 16) - 200 * 16
    assert [int(each["address"], 16) for each in page] == list(range(start, start + 8000, 16))
    assert page[0]["presentationHint"] == page[-1]["presentationHint"] == "invalid"
    assert {each["instruction"] for each in await disassemble(dap, 0, 2, "0x50000000")} == {"??"}
    too_many = {"memoryReference": here["address"], "instructionCount": 10_001}
    assert "limit of 10,000" in await dap.refused("disassemble", too_many)


async def test_registers_are_those_in_use_and_the_threads_own(stop_in):
    dap = await stop_in("lanes")
    await dap.focus(thread=[2, 1])
    groups = await dap.children(await dap.scope(dap.top, "Registers"))
    assert groups["pc"]["memoryReference"] == groups["pc"]["value"]
    general = await shown(dap, groups["General"])
    assert list(general) == [f"R{n}" for n in range(len(general))]
    assert len(general) <= 64
    assert hex(3 * 777) in general.values()
    code = " ".join(each["instruction"] for each in await disassemble(dap, -500, 1000))
    assert set(await shown(dap, groups["Predicates"])) == set(re.findall(r"\bP\d", code))
    assert set(await shown(dap, groups["Uniform"])) == set(re.findall(r"\bUR\d+", code))


@pytest.mark.gpu
async def test_instruction_steps_and_breakpoints(dap, nvcc):
    await dap.start({"program": nvcc(STATE), "args": ["lanes"]}, {STATE.path: [STATE.meet]})
    await dap.halt()
    await dap.focus(thread=[3])
    page = await disassemble(dap, 0, 60)
    for command, expected in [("stepIn", page[1]), ("next", page[2])]:
        await dap.request(command, {"threadId": dap.thread, "granularity": "instruction"})
        await dap.halt()
        assert dap.top["instructionPointerReference"] == expected["address"]
        assert await dap.where() == (1, 3)
    general = (await dap.children(await dap.scope(dap.top, "Registers")))["General"]
    holder = next(
        name for name, text in (await shown(dap, general)).items() if text == hex(3 * 771)
    )
    refusal = await dap.request("dataBreakpointInfo", {"name": "id", "frameId": dap.top["id"]})
    assert (refusal["dataId"], "Only global memory" in refusal["description"]) == (None, True)

    target = next(each for each in page if each.get("line") == STATE.release)["address"]
    wishes = [
        {"instructionReference": target, "condition": "id == 777"},
        {"instructionReference": target, "offset": 4},
    ]
    made = (await dap.request("setInstructionBreakpoints", {"breakpoints": wishes}))["breakpoints"]
    assert [each["verified"] for each in made] == [True, False]
    assert await dap.set_variable(general, holder, "0x1234") == "0x1234"
    assert await dap.value(f"${holder}") == str(0x1234)
    assert await dap.go() == STATE.release
    assert (dap.stop["reason"], await dap.value("id")) == ("instruction breakpoint", "777")
    host = next(each for each in await dap.threads() if each["name"].startswith("Host"))
    main = (await dap.frames(host["id"]))[-1]
    call = (await disassemble(dap, -1, 1, main["instructionPointerReference"]))[0]
    assert re.match(r"call|bl", call["instruction"])
    assert await dap.finish() == 0


@pytest.mark.gpu
async def test_data_breakpoint_on_the_host_of_a_gpu_program(dap, nvcc):
    await dap.start({"program": nvcc(STATE), "args": ["memory"]}, {STATE.path: [STATE.launch]})
    await dap.halt()
    info = await dap.request("dataBreakpointInfo", {"name": "seen[1]", "frameId": dap.top["id"]})
    wish = {"dataId": info["dataId"]}
    (made,) = (await dap.request("setDataBreakpoints", {"breakpoints": [wish]}))["breakpoints"]
    assert made["verified"]
    await dap.go()
    assert dap.stop["reason"] == "data breakpoint"
    assert dap.stop["description"].endswith(" to 301")
    assert await dap.finish() == 0


@pytest.mark.gpu
@needs("cupy")
async def test_machine_code_of_a_kernel_string(dap):
    await dap.start(python_config(ARRAYS, "cupy"), {ARRAYS.path: [ARRAYS.cupy]})
    await dap.halt()
    here, after = await disassemble(dap, 0, 2)
    assert (here["location"]["path"], here["line"]) == (ARRAYS.path, ARRAYS.cupy)
    await dap.request("stepIn", {"threadId": dap.thread, "granularity": "instruction"})
    await dap.halt()
    assert dap.top["instructionPointerReference"] == after["address"]
    assert await dap.console("across view[i / 4, 0]") == (
        "1 in lanes 0-3; 17 in lanes 4-7; 33 in lanes 8-11"
    )

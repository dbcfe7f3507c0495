"""The parts of run control that need no GPU."""

import re
import signal

import pytest

from dap_cuda.control.run_state import TRANSITIONS
from dap_cuda.gdb.breakpoints import at_symbol
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.locate import find_debugger
from tests.support import ROOT, Marked, eventually

CALLS = Marked("library_calls.cpp")


@pytest.fixture(scope="module")
def calls(build):
    return build("c++", "library_calls.cpp", "-g", "-O0")


def test_the_diagram_is_the_table():
    text = (ROOT / "docs" / "architecture.md").read_text()
    drawn = set(re.findall(r"^ +(\w+) --> (\w+): (\w+)", text, re.MULTILINE))
    moves = {(old.name, new.name, event.name) for (old, event), new in TRANSITIONS.items()}
    assert drawn == {each for each in moves if each[0] != each[1]}


async def test_a_breakpoint_stays_off_until_all_who_disabled_it_are_done(calls, tmp_path):
    async def enabled():
        table = (await gdb.send("-break-list")).results["BreakpointTable"]
        return "".join(row["enabled"] for row in table["body"])

    gdb = Gdb(lambda channel, text: None)
    await gdb.start(find_debugger(), [calls], str(tmp_path), {"TMPDIR": str(tmp_path)})
    try:
        first = await gdb.breakpoints.internal(at_symbol("main"))
        await gdb.breakpoints.insert(at_symbol("twice"))
        await gdb.breakpoints.disable("step", [first])
        await gdb.breakpoints.disable("call")
        assert await enabled() == "nn"
        await gdb.breakpoints.enable("call")
        assert await enabled() == "ny"
        await gdb.breakpoints.enable("step")
        assert await enabled() == "yy"
    finally:
        await gdb.close()


async def test_step_in_passes_over_the_standard_library(dap, calls):
    await dap.start({"program": calls}, {CALLS.path: [CALLS.mixed]})
    await dap.halt()
    assert (await dap.go("stepIn"), await dap.value("value")) == (CALLS.twice, "3")
    await dap.go("stepOut")
    assert [await dap.go("stepIn") for _ in range(2)] == [CALLS.library, CALLS.last]


async def test_without_just_my_code_it_goes_in(dap, calls):
    await dap.start({"program": calls, "justMyCode": False}, {CALLS.path: [CALLS.library]})
    await dap.halt()
    await dap.go("stepIn")
    assert "push_back" in dap.top["name"]


async def test_a_pause_says_that_cuda_gdb_is_stuck_and_one_stop_ends_it(dap):
    await dap.start({"program": "/bin/sleep", "args": ["100"], "killAfter": 100})
    await dap.event("process")
    dap.debugger().send_signal(signal.SIGSTOP)
    await dap.request("pause", {"threadId": 1})
    await eventually(lambda: "cuda-gdb does not answer" in dap.output("console"))
    await dap.request("terminate")
    assert await dap.exit_code() == 137

"""Late builds and launch numbers, with real NVRTC and a stand-in for the driver."""

import re
from ctypes import sizeof
from pathlib import Path
from subprocess import check_output

import pytest

from dap_cuda.launches import shim_format
from dap_cuda.launches.variables import variables_in
from dap_cuda.shim.loader import FOLLOWING_IMAGE
from dap_cuda.sources.compiled_lines import MARKER
from tests.host.test_shim import driver, pytestmark  # noqa: F401
from tests.support import Marked, python_config

SCRIPT = Marked("launches/stand_in.py")


def asks(dap):
    return len(re.findall(r'\*stopped.*func="\w*l64a"', dap.log.read_text()))


@pytest.mark.parametrize("form", ["CUBIN", "PTX"])
async def test_a_late_condition_is_compiled_in_at_the_next_launch(dap, driver, form, tmp_path):  # noqa: F811
    second = {"line": SCRIPT.launched, "condition": "number == 2"}
    await dap.start(python_config(SCRIPT, driver, form, str(tmp_path)), {SCRIPT.path: [second]})
    await dap.halt()
    assert asks(dap) == 0
    await dap.set_breakpoints(SCRIPT.path, {"line": SCRIPT.store, "condition": "i == 7"})
    assert await dap.finish() == 0, dap.output("stderr")
    assert dap.output("stdout").split() == ["own"] * 2 + ["build-1.cubin"] * 4, dap.output(
        "console"
    )
    cubin = (tmp_path / "3.cubin").read_bytes()
    assert b"_Z5scaleIfEvPT_" in cubin
    # NVRTC has put the id of its process into the name, by which the shim copies the variable.
    (step,) = variables_in((tmp_path / "own").read_bytes())
    assert "_GLOBAL__N__" in step
    assert list(variables_in(cubin)) == [step]
    # The first build keeps its breakpoint on the statement, and the new one has it on the marker.
    inserted = re.findall(
        r'-break-insert -f --source "(dapcuda1\S+)" --line (\d+)', dap.log.read_text()
    )
    (own, line), (twin, marker) = inserted
    assert (int(line), int(marker)) == (5, MARKER + 5)
    assert twin.encode() in cubin
    assert own.encode() not in cubin
    assert asks(dap) <= 2


async def test_a_condition_that_was_set_in_time_needs_no_other_build(dap, driver, tmp_path):  # noqa: F811
    early = {"line": SCRIPT.store, "condition": "i == 7"}
    await dap.start(python_config(SCRIPT, driver, "CUBIN", str(tmp_path)), {SCRIPT.path: [early]})
    assert await dap.exit_code() == 0
    assert dap.output("stdout").split() == ["own"] * 6


async def test_a_breakpoint_is_off_until_its_launch(dap, driver, tmp_path):  # noqa: F811
    fifth = {"line": SCRIPT.store, "condition": "$launch == 5"}
    config = python_config(SCRIPT, driver, "CUBIN", str(tmp_path), debugPython=False)
    await dap.start(config, {SCRIPT.path: [fifth]})
    assert await dap.exit_code() == 0
    log = dap.log.read_text()
    assert re.findall(r"-break-(disable|enable)", log) == ["disable", "enable", "disable"]
    # At the first launch, once more as that has changed the breakpoints, and at the last two.
    assert asks(dap) == 4


async def test_launch_is_refused_outside_a_kernel(dap, driver, tmp_path):  # noqa: F811
    wrong = {"line": SCRIPT.launched, "condition": "$launch == 5"}
    config = python_config(SCRIPT, driver, "CUBIN", str(tmp_path))
    (made,) = await dap.start(config, {SCRIPT.path: [wrong]})
    assert await dap.exit_code() == 0
    assert "$launch counts a kernel's launches" in dap.latest(made)["message"]


async def test_a_python_stop_cannot_go_back(dap, driver, tmp_path):  # noqa: F811
    config = python_config(SCRIPT, driver, "CUBIN", str(tmp_path))
    await dap.start(config, {SCRIPT.path: [SCRIPT.launched]})
    await dap.halt()
    for command in ("stepBack", "reverseContinue", "restartFrame"):
        arguments = {"threadId": dap.thread, "frameId": dap.top["id"]}
        assert "Only a kernel's launch" in await dap.refused(command, arguments)


async def test_a_data_breakpoint_from_a_python_stop(dap, driver, tmp_path):  # noqa: F811
    async def info(name):
        return await dap.request("dataBreakpointInfo", {"name": name, "frameId": dap.top["id"]})

    second = {"line": SCRIPT.launched, "condition": "number == 2"}
    await dap.start(python_config(SCRIPT, driver, "CUBIN", str(tmp_path)), {SCRIPT.path: [second]})
    await dap.halt()
    for name, why in {
        "on_host[1]": "only an array on the GPU",
        "out[4, 0]": "no element 4",
    }.items():
        assert why in (await info(name))["description"]
    offered = await info("out[number, -1]")
    assert f" at {(1 << 40) + 4 * (2 * 8 + 7):#x} " in offered["dataId"]
    wishes = [{"dataId": offered["dataId"], "accessType": each} for each in ("write", "read")]
    made = (await dap.request("setDataBreakpoints", {"breakpoints": wishes}))["breakpoints"]
    assert "next write" in await dap.value("-break-write out[5] shape=32", context="repl")
    assert await dap.finish() == 0
    assert [dap.latest(each)["verified"] for each in made] == [True, False]
    assert dap.output("stdout").split() == ["own"] * 2 + ["build-1.cubin"] * 4
    assert b"dapcuda_old" in (tmp_path / "3.cubin").read_bytes()
    assert "on out[5] was never hit. No kernel has written there." in dap.output("console")


def test_the_layouts_are_those_of_the_shim(tmp_path):
    names = "Module", "Name", "Handle", "Config", "Buffer", "Launch", "Watch", "Question", "Running"
    layouts = {name: getattr(shim_format, name) for name in names}
    fields = [(name, each[0]) for name, layout in layouts.items() for each in layout._fields_]
    terms = [*(f"sizeof({each})" for each in names), *(f"offsetof({a}, {b})" for a, b in fields)]
    lines = "".join(f'__builtin_printf("%zu ", {each});' for each in terms)
    header = FOLLOWING_IMAGE.with_suffix(".h")
    program = Path(tmp_path, "sizes")
    source = f'#include "{header}"\nint main(void) {{ {lines} }}'
    check_output(["cc", "-xc", "-", "-o", program], input=source, text=True)
    expected = [*map(sizeof, layouts.values()), *(getattr(layouts[a], b).offset for a, b in fields)]
    assert [*map(int, check_output([program]).split())] == expected

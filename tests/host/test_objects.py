"""References, inheritance, and the user's types that are named like a library's."""

import pytest

from tests.data.programs import read_array, shown
from tests.support import Marked

SOURCE = Marked("inspect/objects.cpp")


@pytest.fixture(scope="session")
def program(build):
    return build("c++", SOURCE.path, "-g")


@pytest.fixture
async def variables(dap, program):
    await dap.start({"program": program}, {SOURCE.path: [SOURCE.look]})
    await dap.halt()
    return await dap.children(await dap.scope(dap.top))


async def test_namesakes_and_bytes(variables):
    assert variables["half"]["value"] == "{left = 15360, right = 7}"
    assert variables["lists"]["value"] == "{cache = size=1 {9}, items = size=3 {1, 2, 3}}"
    assert variables["bytes"]["value"] == "{1, 2, 200, 0}"


async def test_every_row_evaluates_to_what_it_shows(dap, variables):
    async def check(rows, depth):
        for name, row in rows.items():
            if "evaluateName" in row and name != "[raw]":
                assert await dap.value(row["evaluateName"]) == row["value"], row
            if row["variablesReference"] and depth and not name.startswith(("[0..", "_vptr")):
                await check(await dap.children(row, start=0, count=6), depth - 1)

    await check({name: row for name, row in variables.items() if name != "numbers"}, 2)
    for name in ("shape", "pointer"):
        assert (await shown(dap, variables[name])).items() >= {"x": "2", "radius": "3"}.items()


async def test_references_and_elements_inside_expressions(dap, variables):
    assert (await dap.children(variables["points"]))["[1]"]["evaluateName"] == "points[1]"
    assert await dap.value("points[1].y * 10 + rows[1, 2]", context="hover") == "46"
    assert (await read_array(dap, "numbers@3")).tolist() == [5, 6, 7]
    assert "subscripts" in await dap.refused("evaluate", {"expression": "bytes[1, 2] = 5"})


async def test_setting_and_watching_members(dap, variables):
    base = (await dap.children(variables["own"]))["Named"]
    assert (await dap.set_variable(base, "id", "8"), await dap.value("own.id")) == ("8", "8")
    row = {"variablesReference": base["variablesReference"], "name": "id"}
    assert (await dap.request("dataBreakpointInfo", row))["dataId"]
    assert await dap.set_variable(await dap.scope(dap.top), "pointer", "0") == "0x0"
    whole = {"expression": "half", "value": "7L"}
    assert "has members" in await dap.refused("setExpression", whole)
    field = await dap.request("dataBreakpointInfo", {"name": "points[0].flag"})
    assert "bit field" in field["description"]

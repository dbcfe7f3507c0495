"""What the guards against false values must let through."""

import pytest

from tests.support import Marked

EVERYDAY = Marked("inspect/everyday.cpp")
VALUES = {
    "(int)colour": "5",
    "(Colour)0": "Colour::red",
    "static_cast<Colour>(5)": "Colour::green",
    "whole < whole ? 1 : 2": "2",
    "$kept = tag": "{weight = 9}",
    "tag = whole": "{weight = 4}",
    "$kept.weight": "9",
}


@pytest.fixture(scope="module")
def config(build):
    return {"program": build("c++", EVERYDAY.path, "-g")}


async def test_expressions_that_convert_no_class(dap, config):
    await dap.start(config, {EVERYDAY.path: [EVERYDAY.in_macro]})
    await dap.halt()
    assert {each: await dap.value(each, context="repl") for each in VALUES} == VALUES


async def test_a_value_that_is_set_is_not_hidden(dap, config):
    lines = [EVERYDAY.filled, EVERYDAY.in_macro, EVERYDAY.in_lambda]
    await dap.start(config, {EVERYDAY.path: lines})
    await dap.halt()
    assert await dap.value("out", dap.stack[1]) == "7"
    assert await dap.go() == EVERYDAY.in_macro
    assert await dap.value("late") == "0"
    assert [await dap.go(), await dap.go()] == [EVERYDAY.in_lambda] * 2
    assert await dap.value("late") == "21"

"""The standard library's containers, which are read and never called."""

import re

import pytest

from tests.data.programs import answer, evaluated, shown
from tests.support import Marked

CONTAINERS = Marked("inspect/containers.cpp")
SHOWN = {
    "map": "size=3 {[-1] = 2, [3] = 1.5, [7] = 0}",
    "no_map": "size=0 {}",
    "named": 'size=2 {["a"] = size=0 {}, ["b"] = size=2 {1, 2}}',
    "repeated": "size=2 {(107 'k', 1), (107 'k', 2)}",
    "points": "size=1 {[5] = {x = 1, y = 2.5}}",
    "set": "size=3 {4, 6, 9}",
    "words": 'size=1 {"one"}',
    "list": "size=2 {0.5, 1.5}",
    "aligned": "size=2 {{n = 1}, {n = 2}}",
    "deque": "size=300 {-149, -148, -147, -146, -145, -144, -143, -142, ...}",
    "unique": "@ {x = 3, y = 4}",
    "null": "nullptr",
    "closed": "@ 8",
    "shorts": "@",
    "shared": "@ use_count=2 size=3 {7, 7, 7}",
    "expired": "expired",
    "some": "{x = 5, y = 6}",
    "none": "nullopt",
    "pair": '(1, "two")',
    "tuple": '(1, (true, 2.5), "three")',
    "view": '"longer"',
    "span": "size=2 {20, 30}",
    "atomic": "4",
}
VALUES = {
    "map[3] * 2": "3",
    "map.at(turn - 1)": "2",
    "map.size() + no_map.size()": "3",
    "no_map.empty()": "true",
    'named["b"][1] + named["b"].size()': "4",
    "repeated.size()": "2",
    "points[5].y": "2.5",
    "deque[299] + deque[0]": "0",
    "unique->y + (*unique).x": "7",
    "*closed": "8",
    "shorts[2]": "7",
    "null.get() == 0": "true",
    "chain->next->n": "2",
    "shared->size() + shared.use_count()": "5",
    "(*shared)[1]": "7",
    "some->x + some.value().x": "10",
    "none.has_value()": "false",
    "pair.second.size() + view.length()": "9",
    "numbers[numbers.size() - 1] + numbers.front() + span.back()": "80",
    "numbers.data()[1]": "20",
    "max(numbers[0], span[0])": "20",
    "4 < numbers.size() && numbers[4] > 0 || turn && map[4]": "false",
    "unique && !null && null == nullptr && chain->next != NULL": "true",
    "named[pair.second]": 'There is no element ["two"].',
    "1 + numbers[4]": "There is no element 4: the length is 4.",
    "atomic.load()": "4",
}


@pytest.fixture(scope="module")
def program(build):
    return build("c++", CONTAINERS.path, "-g", "-std=c++20")


async def test_containers(dap, program):
    await dap.start({"program": program}, {CONTAINERS.path: [CONTAINERS.turn]})
    await dap.halt()
    variables = await dap.values(dap.top)
    assert {name: re.sub(r"0x\w+", "@", variables[name]) for name in SHOWN} == SHOWN
    assert {each: await answer(dap, each) for each in VALUES} == VALUES
    assert await answer(dap, "map[4]") == "There is no element [4]."
    assert "nested" in await answer(dap, "1 + " + "span[" * 2000 + "0" + "]" * 2000)
    assert await dap.value("map") == SHOWN["map"]
    assert (await dap.value("deque")).endswith("147, 148, 149}")
    listed = await dap.children(await dap.scope(dap.top))
    rows = await shown(dap, listed["long_map"])
    assert (len(rows), rows["[999]"], rows["[...]"]) == (1002, "499.5", "200 more")
    assert len(await shown(dap, listed["repeated"])) == 3
    assert await dap.set_variable(listed["map"], "[7]", "4") == "4"
    assert await dap.set_variable(await evaluated(dap, "closed"), "*", "9") == "9"
    await dap.value("unique->x = numbers[2] = 1", context="repl")
    assert await dap.value("map[7] + *closed + unique->x + span[1]") == "15"


async def test_a_condition_on_containers(dap, program):
    wanted = {"line": CONTAINERS.turn, "condition": "numbers[turn] == 10 * map.size()"}
    await dap.start({"program": program}, {CONTAINERS.path: [wanted]})
    await dap.halt()
    assert await dap.value("turn") == "2"
    assert await dap.finish() == 0


async def test_containers_that_are_not_constructed_yet_do_no_harm(dap, program):
    await dap.start({"program": program, "stopOnEntry": True})
    await dap.halt()
    variables = await dap.children(await dap.scope(dap.top))
    for each in variables.values():
        assert not each["variablesReference"] or len(await dap.children(each)) <= 1002
    assert variables.keys() >= SHOWN.keys()

"""In `lanes`, block 1 has 7 x 5 x 2 threads with ids from 768, and lane 30 of each warp has exited.

Lanes 0 to 27 of its first warp are in meet(), and all others are in park().
"""

import pytest

from tests.data.programs import evaluated, shown

MARKS = "lanes 28-29, 31: diverged; lane 30: exited"


@pytest.fixture
async def lanes(stop_in):
    return await stop_in("lanes")


async def across(dap, expression, scope, frame):
    arguments = {"expression": expression, "scope": scope, "frameId": frame["id"]}
    return (await dap.request("cuda/evaluateAcross", arguments))["values"]


async def test_block_in_thread_order_and_the_focus_stays(lanes):
    before, events = await lanes.request("cuda/focus"), len(lanes.events)
    values = await across(lanes, "id", "block", lanes.stack[1])
    order = [[x, y, z] for z in range(2) for y in range(5) for x in range(7)]
    assert [each["thread"] for each in values] == order
    for rank, each in enumerate(values):
        state = "exited" if rank % 32 == 30 else "diverged" if rank in (28, 29, 31) else "active"
        assert (each["block"], each["lane"], each["state"]) == ([1, 0, 0], rank % 32, state)
        assert each.get("value") == (None if state == "exited" else str(768 + rank))
    assert (await lanes.request("cuda/focus"), len(lanes.events)) == (before, events)
    assert await lanes.value("tripled") == str(3 * 768)


async def test_lane_in_another_function_does_not_answer_with_its_own_variable(lanes):
    values = await across(lanes, "id", "warp", lanes.top)
    assert [each.get("value") for each in values[:28]] == [str(768 + n) for n in range(28)]
    assert [each["error"] for each in values[28:]] == [
        *["not in meet"] * 2,
        "exited",
        "not in meet",
    ]


async def test_partial_warp(lanes):
    await lanes.focus(thread=[3, 4, 1])
    assert await lanes.value("across id", lanes.stack[-1]) == "832…837"
    assert await lanes.value("across odd", lanes.stack[-1]) == "7 in all 6"


async def test_warp_scope_folds_each_local(lanes):
    scope = await lanes.scope(lanes.stack[1], "Warp")
    rows = await lanes.children(scope)
    assert scope["expensive"]
    assert rows["id"]["value"] == f"768…799; {MARKS}"
    assert rows["odd"]["value"] == f"7 in 30; lane 9: -1; {MARKS}"
    assert rows["ratio"]["value"].startswith("0…15.5 step 0.5; lane 3: nan")
    assert rows["inner"]["value"] == "1768…1795; lanes 28-29, 31: out of scope; lane 30: exited"
    assert rows["same"]["value"] == "5 in 31; lanes 28-29, 31: diverged; lane 30: exited"
    pairs = list((await shown(lanes, rows["pair"])).items())
    assert pairs[9] == ("lane 9, thread (2,1,0)", "{index = 777, weight = 0.25}")
    assert [text for _, text in pairs[30:]] == [
        "<exited>",
        "{index = 799, weight = 0.25} (diverged)",
    ]
    assert await lanes.value(rows["odd"]["evaluateName"], lanes.stack[1]) == rows["odd"]["value"]


async def test_console_and_watch(lanes):
    assert (await lanes.console("across tripled")).startswith("2304…2385 step 3; ")
    block = await evaluated(lanes, "across block: rank < 10", lanes.stack[1])
    assert block["result"].startswith("true in threads (0,0,0)-(2,1,0); false in threads (3,1,0)-")
    assert len(await lanes.children(block)) == 70


async def test_formatters_and_subscripts_apply_in_each_lane(stop_in):
    dap = await stop_in("memory")
    assert await dap.console("across block: tile[threadIdx.y, threadIdx.x]") == "3000…3039"
    assert await dap.console("across block: mine[2]") == "200…239"
    values = await across(dap, "narrow.e4m3[rank % 6]", "warp", dap.top)
    assert [each["value"] for each in values[:6]] == ["0", "1.5", "-2", "0.015625", "448", "nan"]
    values = await across(dap, "rows[rank % 3][2]", "warp", dap.top)
    assert [each.get("value") for each in values[:3]] == ["1", None, "51"]
    assert values[1]["error"].startswith("Cannot access memory at address 0x18")


async def test_bad_input(lanes):
    for expression, cause in [
        ("across nope", 'No symbol "nope"'),
        ("across id +", "syntax error"),
        ("across id = 3", "cannot assign"),
        ("across + 1", 'No symbol "across"'),
    ]:
        assert cause in await lanes.refused("evaluate", {"expression": expression})
    assert "scope" in await lanes.refused(
        "cuda/evaluateAcross", {"expression": "id", "scope": "sm"}
    )
    assert "empty" in await lanes.refused("cuda/evaluateAcross", {"expression": " "})
    assert await lanes.value("id") == "768"

"""The requests behind an editor's views. `lanes` is described in test_across.py."""

import numpy

from tests.data.programs import ARRAYS, PORTABLE, STATE


async def view(dap, expression, **more):
    return await dap.request("cuda/arrayView", {"expression": expression, **more})


async def inline(dap, frame):
    body = await dap.request("cuda/inlineValues", {"frameId": frame["id"]})
    assert body["source"]["path"] == frame["source"]["path"]
    return {each["name"]: (each["line"], each["value"]) for each in body["values"]}


async def test_block_map(stop_in, is_live):
    dap = await stop_in("lanes")
    found = (await dap.request("cuda/blockMap"))["map"]
    assert (found["kernel"]["name"], found["block"], found["label"]) == ("lanes", [1, 0, 0], "1")
    first, second, last = found["warps"]
    met = {each["state"] for each in first[:28]}
    assert met == ({"breakpoint"} if is_live else {"warpFaulted"})
    assert [each["state"] for each in first[28:]] == ["diverged", "diverged", "exited", "diverged"]
    assert [each["state"] for each in second] == ["active"] * 30 + ["exited", "active"]
    assert (len(last), last[-1]["thread"], last[-1]["label"]) == (6, [6, 4, 1], "6,4,1")
    meet = found["places"][first[0]["place"]]
    assert (meet["function"], meet["line"], meet["count"]) == ("meet", STATE.meet, 28)
    assert (meet["threads"], meet["source"]["path"]) == ("threads (0,0,0)-(6,3,0)", STATE.path)
    assert sum(each["count"] for each in found["places"]) == 68
    for lane in (first[5], first[29], second[0], last[-1]):
        line = await dap.focus(thread=lane["thread"])
        assert found["places"][lane["place"]]["line"] == line


async def test_locate_names_a_thread_without_moving_the_focus(stop_in):
    dap = await stop_in("lanes")
    earlier = dap.thread
    await dap.focus(thread=[3, 4, 1])
    assert (await dap.request("cuda/locate"))["label"] == "block 1 thread 3,4,1"
    located = await dap.request("cuda/locate", {"threadId": earlier})
    assert (located["label"], located["kernel"]["name"]) == ("block 1 thread 0,0,0", "lanes")
    assert (await dap.request("cuda/focus"))["threadId"] == dap.thread
    arguments = {
        "expression": located["condition"],
        "scope": "block",
        "frameId": dap.stack[1]["id"],
    }
    values = (await dap.request("cuda/evaluateAcross", arguments))["values"]
    assert [each["thread"] for each in values if each.get("value") in ("true", "1")] == [[0, 0, 0]]
    assert "no thread 9999" in await dap.refused("cuda/locate", {"threadId": 9999})


async def test_odd_lanes_are_marked(stop_in):
    dap = await stop_in("lanes")
    for expression, marks in {"id": {}, "odd": {9: "outlier"}, "ratio": {3: "nan"}}.items():
        arguments = {"expression": expression, "frameId": dap.stack[1]["id"]}
        body = await dap.request("cuda/evaluateAcross", arguments)
        assert {each["lane"]: each["mark"] for each in body["values"] if "mark" in each} == marks
        assert body["summary"] == await dap.value(f"across {expression}", dap.stack[1])


async def test_array_view(stop_in):
    dap = await stop_in("memory")
    guessed = await view(dap, "x")
    assert (guessed["shape"], guessed["isLengthGuessed"]) == ([64], True)
    corner = await view(dap, "x", shape=[64, 64], slice="62, 31:36")
    assert (corner["start"], corner["window"]) == ([62, 31], [1, 5])
    assert corner["texts"] == ["1999.5", "nan", "inf", "-inf", "2001.5"]
    assert corner["numbers"] == [1999.5, None, None, None, 2001.5]
    assert "1 NaN (first at [62, 32])" in corner["summary"]
    cube = await view(dap, "x", shape=[4, 8, 2], slice=":, 3")
    assert (cube["slice"], "isLengthGuessed" in cube) == ("0:4, 3, 0:2", False)
    assert cube["numbers"] == (numpy.arange(64) / 2).reshape(4, 8, 2)[:, 3].ravel().tolist()
    tile = await view(dap, "tile", shape=[10, 4], slice="-1")
    assert (tile["dtype"], tile["texts"]) == ("int32", ["3036", "3037", "3038", "3039"])
    assert (await view(dap, "narrow.e4m3@6"))["texts"][3:] == ["0.015625", "448.0", "nan"]
    for arguments, why in [
        ({"expression": "tile", "shape": [41]}, "40 elements"),
        ({"expression": "tile", "slice": "5"}, "the length is 5"),
        ({"expression": "x", "shape": [0]}, "empty"),
        ({"expression": "x", "shape": [1 << 40, 1 << 40]}, "larger than any memory"),
        ({"expression": "x", "slice": "100:110"}, "give a shape"),
        ({"expression": "pairs"}, "not a number"),
        ({"expression": "wild"}, "0x10000000010"),
    ]:
        assert why in await dap.refused("cuda/arrayView", arguments)


async def test_array_view_of_vectors_and_of_a_strided_array(stop_in):
    dap = await stop_in("types")
    assert PORTABLE["points"] == "size=2 {(1, 2), (3, 4)}"
    seconds = await view(dap, "points", slice=":, 1")
    assert (seconds["shape"], seconds["numbers"]) == ([2, 2], [2, 4])
    assert "gaps" in await dap.refused("cuda/arrayView", {"expression": "strided", "shape": [6]})


async def test_only_arrays_and_pointers_offer_the_view(stop_in):
    dap = await stop_in("memory")
    rows = await dap.children(await dap.scope(dap.top, "Locals"))
    offered = {name for name, row in rows.items() if row.get("__vscodeVariableMenuContext")}
    assert {"x", "tile", "mine"} <= offered
    assert not offered & {"rank", "narrow", "pairs"}


async def test_inline_values_stand_at_their_last_mention(stop_in):
    dap = await stop_in("lanes")
    assert (await inline(dap, dap.top))["tripled"] == (STATE.meet - 3, "2304")
    caller = await inline(dap, dap.stack[1])
    assert caller["id"] == (STATE.call_meet, "768")
    assert caller["inner"] == (STATE.call_meet - 1, "1768")
    assert "out" not in caller


async def test_inline_values_in_a_numba_kernel(stop_in):
    dap = await stop_in("numba")
    found = await inline(dap, dap.top)
    assert found["i"] == (ARRAYS.numba, "0")
